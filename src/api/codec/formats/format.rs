//! What a format must do, and the codecs that follow from it.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::read_back::{self, Stored};
use super::stable_key;
use crate::api::codec::{Purpose, Scratch};
use crate::error::Result;

pub trait Format {
    fn write<T: Serialize>(item: &T, scratch: &mut Scratch) -> Result<()>;

    fn read<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T>;

    /// Returns advice for the error about an item that would not read back.
    fn likely_cause<T: Serialize>(_item: &T) -> String {
        "look for a field with `#[serde(skip)]`, an untagged variant that an earlier one would take, or what the \
         format cannot hold, such as `Some(None)`"
            .to_owned()
    }
}

/// Encodes `item`, and makes the checks that the purpose of `scratch` calls for.
#[inline]
pub fn write_checked<'a, F: Format, S: Stored>(
    item: &S::For<'_>,
    scratch: &'a mut Scratch,
) -> Result<&'a [u8]> {
    F::write(item, scratch)?;
    let (purpose, bytes) = (scratch.purpose(), scratch.as_bytes());
    if purpose != Purpose::Value {
        stable_key::check::<F, S>(item, bytes)?;
    }
    if purpose != Purpose::Search {
        read_back::check::<F, S>(item, bytes)?;
    }
    Ok(bytes)
}

/// The counterpart of [`Borrowed`](super::Borrowed) for a type that owns its content.
pub struct Owned<T>(PhantomData<fn() -> T>);

impl<T: Serialize + DeserializeOwned + PartialEq + 'static> Stored for Owned<T> {
    type For<'a> = T;

    #[inline]
    fn equal(a: &T, b: &T) -> bool {
        a == b
    }
}

/// Makes a format a codec for types that own their content and for those that borrow it, checked and unchecked.
macro_rules! codecs {
    ($Format:ident, $name:literal) => {
        const _: () = {
            use serde::de::DeserializeOwned;
            use $crate::api::codec::formats::format::{Owned, write_checked};
            use $crate::api::codec::formats::read_back::PartialEqOrUnchecked;
            use $crate::api::codec::{Borrowed, Borrowing, Codec, CodecName, Unchecked};

            impl<T: Serialize + DeserializeOwned + PartialEqOrUnchecked + 'static> Codec for $Format<T> {
                const CODEC_NAME: CodecName = CodecName::new($name);

                type In<'a> = &'a T;
                type Out<'a> = T;

                fn encode<'a>(item: &'a &T, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
                    write_checked::<$Format<()>, Owned<T>>(item, scratch)
                }

                fn decode(bytes: &[u8]) -> Result<T> {
                    <$Format<()>>::read(bytes)
                }
            }

            impl<T: Borrowing> Codec for $Format<Borrowed<T>>
            where
                for<'a> T::For<'a>: PartialEqOrUnchecked,
            {
                const CODEC_NAME: CodecName = CodecName::new($name);

                type In<'a> = &'a T::For<'a>;
                type Out<'a> = T::For<'a>;

                fn encode<'a>(item: &'a Self::In<'_>, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
                    write_checked::<$Format<()>, Borrowed<T>>(*item, scratch)
                }

                fn decode(bytes: &[u8]) -> Result<T::For<'_>> {
                    <$Format<()>>::read(bytes)
                }
            }

            impl<T: Serialize + DeserializeOwned + 'static> Codec for Unchecked<$Format<T>> {
                const CODEC_NAME: CodecName = CodecName::new($name);

                type In<'a> = &'a T;
                type Out<'a> = T;

                fn encode<'a>(item: &'a &T, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
                    <$Format<()>>::write(*item, scratch).map(|()| scratch.as_bytes())
                }

                fn decode(bytes: &[u8]) -> Result<T> {
                    <$Format<()>>::read(bytes)
                }
            }

            impl<T: Borrowing> Codec for Unchecked<$Format<Borrowed<T>>> {
                const CODEC_NAME: CodecName = CodecName::new($name);

                type In<'a> = &'a T::For<'a>;
                type Out<'a> = T::For<'a>;

                fn encode<'a>(item: &'a Self::In<'_>, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
                    <$Format<()>>::write(*item, scratch).map(|()| scratch.as_bytes())
                }

                fn decode(bytes: &[u8]) -> Result<T::For<'_>> {
                    <$Format<()>>::read(bytes)
                }
            }
        };
    };
}
pub(super) use codecs;
