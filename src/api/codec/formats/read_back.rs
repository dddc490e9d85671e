//! Refusing a value that would not read back as itself. Nothing here knows a format.

use std::collections::HashSet;

use serde::Serialize;

use super::fingerprint::{Landmark, fingerprint, landmarks};

/// How `decoded`, which was read from the bytes of `item`, differs from it. `None` if it does not.
#[inline]
pub fn difference(item: &(impl Serialize + ?Sized), decoded: &(impl Serialize + ?Sized)) -> Option<String> {
    // An item that can be serialised only once, or that differs each time, gives nothing to compare with.
    let expected = fingerprint(item).ok()?;
    if fingerprint(decoded).is_ok_and(|found| found == expected) || fingerprint(item).ok()? != expected {
        return None;
    }
    Some(describe(&landmarks(item), &landmarks(decoded)))
}

#[cold]
fn describe(before: &[Landmark], after: &[Landmark]) -> String {
    let swapped = before.iter().zip(after).find(|(old, new)| old != new);
    let after = HashSet::<&Landmark>::from_iter(after);
    match (before.iter().find(|landmark| !after.contains(landmark)), swapped) {
        (
            Some(lost @ Landmark::Variant { owner, name }),
            Some((old, Landmark::Variant { name: other, .. })),
        ) if lost == old => {
            format!("the variant `{owner}::{name}` would become `{other}`")
        }
        (Some(Landmark::Variant { owner, name }), _) => {
            format!("the variant `{owner}::{name}` would be lost")
        }
        (Some(Landmark::Field { owner, name, .. } | Landmark::Absent { owner, name }), _) => {
            format!("the field `{name}` of `{owner}` would change")
        }
        (None, _) => "it would become another value".to_owned(),
    }
}

/// The first field that `skip_serializing_if` leaves out of `item`, and what it belongs to.
#[cold]
pub fn absent_field(item: &(impl Serialize + ?Sized)) -> Option<(&'static str, &'static str)> {
    landmarks(item).into_iter().find_map(|landmark| match landmark {
        Landmark::Absent { owner, name } => Some((name, owner)),
        _ => None,
    })
}

/// The message with which `item` refuses to be serialised in any format, if it does.
#[cold]
pub fn own_refusal(item: &(impl Serialize + ?Sized)) -> Option<String> {
    fingerprint(item).err().map(|refusal| refusal.to_string())
}
