//! JSON.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::format::{Format, codecs};
use crate::api::codec::Scratch;
use crate::error::{Error, Result};

/// Any type that serde can serialise, stored as JSON. It needs the feature `json`.
///
/// Fields are stored by name, so `T` may lose fields, and gain those that are an `Option` or have
/// `#[serde(default)]`. It reads and writes what heed's `SerdeJson` does.
///
/// As with [`Serde`](super::Serde), a write refuses an item that would not read back as itself. The usual causes are
/// a float that is not finite, `Some(None)`, a map whose keys are not strings or numbers, nesting over 127 deep, and a
/// variant of an untagged enum whose content also fits an earlier one.
///
/// ```
/// use mdbx_store::codec::{Codec, Json};
///
/// #[derive(PartialEq, serde::Serialize, serde::Deserialize)]
/// struct User {
///     name: String,
///     email: Option<String>, // added later
/// }
///
/// assert_eq!(Json::<User>::decode(br#"{"name":"Ada"}"#)?.email, None);
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[derive(Debug)]
pub struct Json<T>(PhantomData<fn() -> T>);

impl<U> Format for Json<U> {
    fn write<T: Serialize>(item: &T, scratch: &mut Scratch) -> Result<()> {
        serde_json::to_writer(scratch, item).map_err(Error::codec)
    }

    fn read<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
        serde_json::from_slice(bytes).map_err(Error::codec)
    }
}

codecs!(Json, "json");
