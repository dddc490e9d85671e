//! The codec for types that implement serde's traits.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Codec, Scratch};
use crate::error::{Error, Result};

/// Any type that serde can serialise, stored in version 1 of the postcard wire format.
///
/// The bytes do not sort like the values, and hold no field names: changing the fields of `T` changes the
/// encoding. Types that need a self-describing format, such as untagged enums and flattened fields, give an
/// error.
///
/// ```
/// use mdbx_store::codec::{Codec, Scratch, Serde};
///
/// type Scores = Serde<(String, Vec<u32>)>;
///
/// let item = ("ada".to_owned(), vec![3, 300]);
/// let bytes = Scores::encode(&&item, &mut Scratch::new())?.to_vec();
/// assert_eq!(Scores::decode(&bytes)?, item);
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[derive(Debug)]
pub struct Serde<T>(PhantomData<fn() -> T>);

impl<T: Serialize + DeserializeOwned + 'static> Codec for Serde<T> {
    type In<'a> = &'a T;
    type Out<'a> = T;

    fn encode<'a>(item: &'a &T, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
        postcard::to_io(item, &mut *scratch).map_err(Error::codec)?;
        Ok(scratch.as_bytes())
    }

    fn decode(bytes: &[u8]) -> Result<T> {
        match postcard::take_from_bytes(bytes).map_err(Error::codec)? {
            (item, []) => Ok(item),
            (_, rest) => Err(Error::codec(format!("{} bytes are left over after the value", rest.len()))),
        }
    }
}
