//! MessagePack.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::format::{Format, codecs};
use crate::api::codec::Scratch;
use crate::error::{Error, Result};

/// Any type that serde can serialise, stored as MessagePack. It needs the feature `msgpack`.
///
/// Fields are stored by name, so `T` may lose fields, and gain those that are an `Option` or have
/// `#[serde(default)]`. It also reads structs that are stored as arrays, as heed's `SerdeRmp` writes them. Like
/// that, it ignores any bytes after the value.
///
/// As with [`Serde`](super::Serde), a write refuses an item that would not read back as itself, such as `Some(None)`.
///
/// ```
/// use mdbx_store::codec::{Codec, MessagePack};
///
/// #[derive(PartialEq, serde::Serialize, serde::Deserialize)]
/// struct User {
///     name: String,
///     #[serde(default)]
///     visits: u32, // added later
/// }
///
/// assert_eq!(MessagePack::<User>::decode(b"\x81\xa4name\xa3Ada")?.visits, 0);
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[derive(Debug)]
pub struct MessagePack<T>(PhantomData<fn() -> T>);

impl<U> Format for MessagePack<U> {
    fn write<T: Serialize>(item: &T, scratch: &mut Scratch) -> Result<()> {
        rmp_serde::encode::write_named(scratch, item).map_err(Error::codec)
    }

    fn read<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
        rmp_serde::from_slice(bytes).map_err(Error::codec)
    }
}

codecs!(MessagePack, "msgpack");
