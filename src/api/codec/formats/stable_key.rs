//! Refusing a key whose bytes vary, since a search would miss it and a put would store it twice.
//!
//! A sorted duplicate is found by its bytes too, and so counts as a key here.

use std::any::type_name;
use std::fmt::Display;

use super::format::Format;
use super::read_back::{self, Stored};
use super::survey::Survey;
use crate::api::codec::Scratch;
use crate::error::{Error, Result};

/// The copies to try of a key that may hide a hash table. Two entries come in the same order half of the time, so
/// all the copies agree by chance once in 2^32 calls.
const COPIES: usize = 32;

/// Fails unless every key that is equal to `key` gives these `bytes`, as far as can be found out.
pub fn check<F: Format, S: Stored>(key: &S::For<'_>, bytes: &[u8]) -> Result<()> {
    let survey = Survey::of(key).map_err(Error::codec)?;
    if let Some(collection) = survey.unordered {
        return Err(unstable::<S>(format_args!("it holds a `{collection}`, whose order varies")));
    }
    for _ in 0..if survey.has_custom_order { COPIES } else { 1 } {
        // A write has already refused a key that does not decode, and a search for one can find no other key.
        let Ok(copy) = F::read::<S::For<'_>>(bytes) else { return Ok(()) };
        let mut again = Scratch::new();
        let has_same_bytes = F::write(&copy, &mut again).is_ok() && again.as_bytes() == bytes;
        match (read_back::compare::<F, S>(key, &copy), has_same_bytes) {
            (Ok(()), true) => {}
            (Ok(()), false) => return Err(unstable::<S>("an equal key gives other bytes")),
            // The bytes are those of another key, whose entry a search would find or delete.
            (Err(error), true) => return Err(error),
            (Err(_), false) => {
                again.clear();
                F::write(key, &mut again)?;
                if again.as_bytes() != bytes {
                    return Err(unstable::<S>("it gives other bytes each time"));
                }
            }
        }
    }
    Ok(())
}

#[cold]
fn unstable<S: Stored>(problem: impl Display) -> Error {
    Error::codec(format!(
        "this `{}` has no stable encoding, so it cannot be a key or a sorted duplicate: {problem}; \
         use an ordered type such as `BTreeMap` or `BTreeSet`, or `Unchecked` to go without this check",
        type_name::<S::For<'_>>()
    ))
}
