//! Tuples, and the bytes that their leading parts make.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use super::{Codec, CodecName, Part, Scratch};
use crate::error::Result;

/// The bytes that begin every tuple with given leading parts, for searching by prefix.
///
/// It dereferences to those bytes. `Rest` is the codec of the parts that have not been given yet.
///
/// ```
/// use mdbx_store::codec::{Prefix, Str};
///
/// type Visit = (Str, u16, Str);
///
/// // Matches the visits of "ada" and not those of "adam".
/// let by_user = Prefix::<Visit>::new().part("ada")?;
/// assert_eq!(&*by_user, b"ada\0");
/// assert_eq!(&*by_user.part(7)?, b"ada\0\0\x07");
/// # Ok::<(), mdbx_store::Error>(())
/// ```
pub struct Prefix<Rest> {
    bytes: Scratch,
    rest: PhantomData<fn() -> Rest>,
}

impl<Rest> Prefix<Rest> {
    /// The empty prefix, which matches everything.
    pub const fn new() -> Self {
        Prefix { bytes: Scratch::new(), rest: PhantomData }
    }
}

impl<Rest> Default for Prefix<Rest> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Rest> Clone for Prefix<Rest> {
    fn clone(&self) -> Self {
        Prefix { bytes: self.bytes.clone(), rest: PhantomData }
    }
}

impl<Rest> Deref for Prefix<Rest> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes.as_bytes()
    }
}

impl<Rest> AsRef<[u8]> for Prefix<Rest> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<Rest> fmt::Debug for Prefix<Rest> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Prefix").field(&self.bytes.as_bytes()).finish()
    }
}

macro_rules! tuple {
    ($($Part:ident $part:ident),+ => $Rest:ty) => {
        /// The parts one after another, so that the bytes sort like the tuples. See [`Part`].
        impl<$($Part: Part,)+ Z: Codec> Codec for ($($Part,)+ Z) {
            const CODEC_NAME: CodecName = CodecName::NONE.of(&[$($Part::CODEC_NAME,)+ Z::CODEC_NAME]);

            type In<'a> = ($($Part::In<'a>,)+ Z::In<'a>);
            type Out<'a> = ($($Part::Leading<'a>,)+ Z::Out<'a>);

            #[inline]
            fn encode<'a>(item: &'a Self::In<'_>, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
                let ($($part,)+ last) = item;
                $($Part::encode_leading($part, scratch)?;)+
                Ok(scratch.push(Z::encode(last, &mut scratch.for_part())?))
            }

            #[inline]
            fn decode(bytes: &[u8]) -> Result<Self::Out<'_>> {
                $(let ($part, bytes) = $Part::decode_leading(bytes)?;)+
                Ok(($($part,)+ Z::decode(bytes)?))
            }
        }

        impl<$($Part: Part,)+ Z> Prefix<($($Part,)+ Z)> {
            /// Adds the next part, whole.
            #[inline]
            pub fn part(mut self, item: A::In<'_>) -> Result<Prefix<$Rest>> {
                A::encode_leading(&item, &mut self.bytes)?;
                Ok(Prefix { bytes: self.bytes, rest: PhantomData })
            }
        }
    };
}

tuple!(A a => Z);
tuple!(A a, B b => (B, Z));
tuple!(A a, B b, C c => (B, C, Z));
tuple!(A a, B b, C c, D d => (B, C, D, Z));
tuple!(A a, B b, C c, D d, E e => (B, C, D, E, Z));
