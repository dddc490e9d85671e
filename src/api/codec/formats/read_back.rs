//! Refusing an item that would not read back as itself.

use std::any::type_name;
use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::format::Format;
use super::nan;
use crate::error::{Error, ErrorKind, Result};

/// `PartialEq`, under a name for which the compiler explains what to do without it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no `PartialEq`, so a write cannot check that it reads back as itself",
    label = "needs `PartialEq`",
    note = "derive `PartialEq`, or wrap the codec in `codec::Unchecked`, as in `Unchecked<Json<T>>`"
)]
pub trait PartialEqOrUnchecked: PartialEq {}

#[diagnostic::do_not_recommend]
impl<T: PartialEq> PartialEqOrUnchecked for T {}

/// A type that a checked codec stores, as a family over the lifetime of the bytes that it is read from.
pub trait Stored {
    type For<'a>: Serialize + Deserialize<'a> + PartialEq + 'a;

    /// Compares two items that may borrow for different lifetimes.
    fn equal(a: &Self::For<'_>, b: &Self::For<'_>) -> bool;
}

/// Fails unless `bytes`, which were written for `item`, decode to an equal item.
#[inline]
pub fn check<F: Format, S: Stored>(item: &S::For<'_>, bytes: &[u8]) -> Result<()> {
    match F::read::<S::For<'_>>(bytes) {
        Ok(decoded) => compare::<F, S>(item, &decoded),
        Err(error) => Err(undecodable::<F, _>(item, &error)),
    }
}

/// Fails unless `decoded` is equal to `item`, where a NaN counts as equal to itself.
#[inline]
pub fn compare<F: Format, S: Stored>(item: &S::For<'_>, decoded: &S::For<'_>) -> Result<()> {
    if S::equal(item, decoded) {
        return Ok(());
    }
    nan::compare::<S>(item, decoded).map_err(|difference| match difference {
        nan::Difference::Certain => refusal::<F, _>(item, "it would become another value"),
        nan::Difference::Possible(reason) => Error::codec(format!(
            "this `{}` holds a NaN, which `PartialEq` cannot compare, and {reason}, which nothing else can; \
             {WAY_OUT}",
            type_name::<S::For<'_>>()
        )),
    })
}

const WAY_OUT: &str = "to store it without this check, use `Unchecked`";

#[cold]
fn undecodable<F: Format, T: Serialize>(item: &T, error: &Error) -> Error {
    match error.kind() {
        ErrorKind::Codec(cause) => refusal::<F, T>(item, format_args!("decoding would fail ({cause})")),
        _ => error.clone(),
    }
}

#[cold]
fn refusal<F: Format, T: Serialize>(item: &T, problem: impl Display) -> Error {
    let (name, cause) = (type_name::<T>(), F::likely_cause(item));
    Error::codec(format!("this `{name}` would not read back: {problem}; {cause}; {WAY_OUT}"))
}
