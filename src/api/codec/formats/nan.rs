//! Comparing items that hold a NaN.
//!
//! `PartialEq` stops at a NaN, and says nothing about the rest of the item. So such items are compared by all that
//! they show to serde. An item that may differ in a way that serde does not show is refused.

use super::read_back::Stored;
use super::survey::Survey;

/// Why two items do not count as equal.
pub enum Difference {
    Certain,
    /// They show the same, but have a part that serde does not show. The text names that part.
    Possible(String),
}

/// Takes an item and its decoded copy, which `PartialEq` has found to differ. Succeeds if only a NaN made them so.
#[cold]
pub fn compare<S: Stored>(item: &S::For<'_>, decoded: &S::For<'_>) -> Result<(), Difference> {
    if S::equal(item, item) || S::equal(decoded, decoded) {
        return Err(Difference::Certain);
    }
    let (Ok(before), Ok(after)) = (Survey::with_outline(item), Survey::with_outline(decoded)) else {
        return Err(Difference::Certain);
    };
    if before.outline != after.outline {
        Err(Difference::Certain)
    } else if let Some(owner) = before.hides_field {
        Err(Difference::Possible(format!("a field of `{owner}` that serde skips")))
    } else if let Some((field, owner)) = before.absent_field {
        Err(Difference::Possible(format!(
            "the field `{field}` of `{owner}` that `skip_serializing_if` leaves out"
        )))
    } else if may_hide_variant::<S>(item) {
        Err(Difference::Possible(
            "a part whose type is guessed from its content, as in an untagged enum".into(),
        ))
    } else {
        Ok(())
    }
}

/// Whether decoding the item guesses a type from the content. Postcard refuses to do that, and so serves as the test.
fn may_hide_variant<S: Stored>(item: &S::For<'_>) -> bool {
    !postcard::to_stdvec(item).is_ok_and(|bytes| postcard::from_bytes::<S::For<'_>>(&bytes).is_ok())
}
