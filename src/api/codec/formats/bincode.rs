//! The format of bincode 1.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::format::{Format, codecs};
use crate::api::codec::Scratch;
use crate::error::{Error, Result};

/// Reads and writes what heed's `SerdeBincode` does, for imported databases. It needs the feature `bincode`.
///
/// Like heed's, it ignores any bytes after the value. It stores no field names, and a write refuses what
/// [`Serde`](super::Serde) does.
///
/// ```
/// use mdbx_store::codec::{Bincode, Codec};
///
/// assert_eq!(Bincode::<(u16, String)>::decode(b"\x07\0\x02\0\0\0\0\0\0\0hi")?, (7, "hi".into()));
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[derive(Debug)]
pub struct Bincode<T>(PhantomData<fn() -> T>);

impl<U> Format for Bincode<U> {
    fn write<T: Serialize>(item: &T, scratch: &mut Scratch) -> Result<()> {
        bincode::serialize_into(scratch, item).map_err(Error::codec)
    }

    fn read<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
        bincode::deserialize(bytes).map_err(Error::codec)
    }
}

codecs!(Bincode, "bincode");
