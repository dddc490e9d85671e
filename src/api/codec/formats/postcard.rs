//! The postcard wire format.

use std::any::type_name;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::format::{Format, codecs};
use super::survey::Survey;
use crate::api::codec::Scratch;
use crate::error::{Error, Result};

/// Any type that serde can serialise, stored in version 1 of the postcard wire format. It needs the feature
/// `serde`.
///
/// The bytes do not sort like the values, and hold no field names: changing the fields of `T` changes the
/// encoding.
///
/// # What is refused
///
/// A write fails with [`ErrorKind::Codec`](crate::ErrorKind::Codec), and changes nothing, if its key or value would
/// not read back as itself. These are the usual causes:
///
/// - untagged and internally tagged enums, and flattened fields, which need a self-describing format;
/// - a field that `skip_serializing_if` leaves out, or that has `#[serde(skip)]` and is not at its default;
/// - a variant that follows one with `#[serde(skip)]`;
/// - `skip_serializing` or `skip_deserializing` without the other.
///
/// To find out, each write decodes the bytes once and compares the copy with the item by `PartialEq`. A key must
/// also have a stable encoding. The [module's page](crate::codec#what-is-checked) has the details, and
/// [`Unchecked`](super::Unchecked) leaves the checks out.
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

impl<U> Format for Serde<U> {
    fn write<T: Serialize>(item: &T, scratch: &mut Scratch) -> Result<()> {
        postcard::to_io(item, scratch).map(drop).map_err(|error| unwritable(item, error))
    }

    fn read<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
        match postcard::take_from_bytes(bytes).map_err(unreadable::<T>)? {
            (item, []) => Ok(item),
            (_, rest) => Err(Error::codec(format!("{} bytes are left over after the value", rest.len()))),
        }
    }

    fn likely_cause<T: Serialize>(item: &T) -> String {
        match Survey::of(item).ok().and_then(|survey| survey.absent_field) {
            Some((field, owner)) => format!(
                "`skip_serializing_if` leaves out the field `{field}` of `{owner}`, and postcard needs every field"
            ),
            None => {
                "look for `#[serde(skip)]` on an earlier variant or on a field, or for what applies to only \
                     one of writing and reading, such as `skip_serializing` or `skip_deserializing`"
                    .to_owned()
            }
        }
    }
}

codecs!(Serde, "postcard");

#[cold]
fn unwritable<T: Serialize>(item: &T, error: postcard::Error) -> Error {
    match error {
        postcard::Error::SerializeSeqLengthUnknown => {
            needs_description::<T>("a flattened field or a sequence of unknown length")
        }
        // Postcard drops the message that the item gave.
        _ => Survey::of(item).map_or_else(Error::codec, |_| Error::codec(error)),
    }
}

#[cold]
fn needs_description<T>(example: &str) -> Error {
    let name = type_name::<T>();
    Error::codec(format!(
        "`{name}` needs a self-describing format, as {example} does, and postcard is not one"
    ))
}

#[cold]
fn unreadable<T>(error: postcard::Error) -> Error {
    match error {
        postcard::Error::WontImplement => needs_description::<T>("an untagged or internally tagged enum"),
        _ => Error::codec(error),
    }
}
