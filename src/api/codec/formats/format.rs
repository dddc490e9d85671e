//! What a format must do, and the codecs that follow from it.

use std::any::type_name;
use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::read_back;
use crate::api::codec::Scratch;
use crate::error::{Error, ErrorKind, Result};

/// The further looks at an item before it is refused.
const LOOKS: usize = 4;

pub trait Format {
    fn write<T: Serialize>(item: &T, scratch: &mut Scratch) -> Result<()>;

    fn read<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T>;

    /// Fails unless the bytes of `item`, read as an `R`, give the same item.
    fn check<'a, T: Serialize, R: Serialize + Deserialize<'a>>(item: &T, bytes: &'a [u8]) -> Result<()> {
        let problem = match Self::read::<R>(bytes) {
            Ok(decoded) => Self::difference(item, bytes, &decoded),
            Err(error) => match error.kind() {
                ErrorKind::Codec(cause) => Some(format!("decoding would fail ({cause})")),
                _ => return Err(error),
            },
        };
        problem.map_or(Ok(()), |problem| Err(refusal::<T>(problem)))
    }

    /// How `decoded`, which was read from `bytes`, differs from the item that gave them.
    ///
    /// Another thread may change the item through an atomic or a lock, and even change it back. So a difference
    /// counts only if it shows at every look, and the item gives the same bytes in between.
    #[inline]
    fn difference<T: Serialize>(item: &T, bytes: &[u8], decoded: &impl Serialize) -> Option<String> {
        let problem = read_back::difference(item, decoded)?;
        let holds = |_| {
            let mut again = Scratch::new();
            let has_changed = Self::write(item, &mut again).is_ok() && again.as_bytes() != bytes;
            !has_changed && read_back::difference(item, decoded).is_some()
        };
        (0..LOOKS).all(holds).then_some(problem)
    }

    #[inline]
    fn write_checked<'a, T: Serialize, R: Serialize + Deserialize<'a>>(
        item: &T,
        scratch: &'a mut Scratch,
    ) -> Result<&'a [u8]> {
        Self::write(item, scratch)?;
        if !scratch.is_for_search() {
            Self::check::<T, R>(item, scratch.as_bytes())?;
        }
        Ok(scratch.as_bytes())
    }
}

#[cold]
pub fn refusal<T>(cause: impl Display) -> Error {
    Error::codec(format!("this `{}` would not read back: {cause}", type_name::<T>()))
}

/// Makes a format a codec for types that own their content, and for those that borrow it.
macro_rules! codecs {
    ($Format:ident) => {
        const _: () = {
            use serde::de::DeserializeOwned;
            use $crate::api::codec::{Borrowed, Borrowing, Codec};

            impl<T: Serialize + DeserializeOwned + 'static> Codec for $Format<T> {
                type In<'a> = &'a T;
                type Out<'a> = T;

                fn encode<'a>(item: &'a &T, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
                    Self::write_checked::<T, T>(item, scratch)
                }

                fn decode(bytes: &[u8]) -> Result<T> {
                    Self::read(bytes)
                }
            }

            impl<T: Borrowing> Codec for $Format<Borrowed<T>> {
                type In<'a> = &'a T::For<'a>;
                type Out<'a> = T::For<'a>;

                fn encode<'a>(item: &'a Self::In<'_>, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
                    Self::write_checked::<_, T::For<'a>>(*item, scratch)
                }

                fn decode(bytes: &[u8]) -> Result<T::For<'_>> {
                    Self::read(bytes)
                }
            }
        };
    };
}
pub(super) use codecs;
