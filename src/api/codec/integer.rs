//! Integer codecs: one that sorts as bytes, and two for the bytes that other programs write.

use std::marker::PhantomData;

use super::part::split_fixed;
use super::{Codec, CodecName, Part, Scratch};
use crate::error::Result;

// XOR with `MIN` flips the sign bit of a signed integer, and leaves an unsigned one as it is.
macro_rules! ordered {
    ($($int:ty)*) => {$(
        /// Big-endian, with any sign bit flipped, so that the bytes sort like the numbers.
        impl Codec for $int {
            const CODEC_NAME: CodecName = CodecName::new(stringify!($int));

            type In<'a> = $int;
            type Out<'a> = $int;

            #[inline]
            fn encode<'a>(item: &'a $int, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
                Ok(scratch.push(&(item ^ <$int>::MIN).to_be_bytes()))
            }

            #[inline]
            fn decode(bytes: &[u8]) -> Result<$int> {
                Ok(<$int>::from_be_bytes(*<[u8; _]>::decode(bytes)?) ^ <$int>::MIN)
            }
        }

        impl Part for $int {
            type Leading<'a> = $int;

            #[inline]
            fn encode_leading(item: &$int, scratch: &mut Scratch) -> Result<()> {
                Self::encode(item, scratch).map(drop)
            }

            #[inline]
            fn decode_leading(bytes: &[u8]) -> Result<($int, &[u8])> {
                let (part, rest) = split_fixed::<{ size_of::<$int>() }>(bytes)?;
                Ok((Self::decode(part)?, rest))
            }
        }
    )*};
}

ordered!(u8 u16 u32 u64 u128 i8 i16 i32 i64 i128);

/// An integer as it lies in memory on every supported platform: little-endian, in two's complement.
///
/// `Native<u32>` and `Native<u64>` are for tables in [`Order::INTEGER`](crate::Order::INTEGER), which is what
/// LMDB's `INTEGERKEY` and `INTEGERDUP` become. Otherwise the bytes do not sort like the numbers, as those of
/// the plain integer types do. It reads and writes what heed's `I64<LittleEndian>` and its kin do.
#[derive(Clone, Copy, Debug)]
pub struct Native<T>(PhantomData<T>);

/// A signed integer in big-endian two's complement, as heed's `I8` and `I16<BigEndian>` to `I128<BigEndian>`
/// store it. Negative numbers sort after the others, so for a new table use the plain integer type.
///
/// ```
/// use mdbx_store::codec::{BigEndian, Codec};
///
/// assert_eq!(BigEndian::<i16>::decode(&[0xff, 0xfe])?, -2);
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct BigEndian<T>(PhantomData<T>);

macro_rules! unordered {
    ($codec:ident, $suffix:literal, $to_bytes:ident, $from_bytes:ident: $($int:ty)*) => {$(
        impl Codec for $codec<$int> {
            const CODEC_NAME: CodecName = CodecName::new(concat!(stringify!($int), $suffix));

            type In<'a> = $int;
            type Out<'a> = $int;

            #[inline]
            fn encode<'a>(item: &'a $int, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
                Ok(scratch.push(&item.$to_bytes()))
            }

            #[inline]
            fn decode(bytes: &[u8]) -> Result<$int> {
                Ok(<$int>::$from_bytes(*<[u8; _]>::decode(bytes)?))
            }
        }
    )*};
}

unordered!(Native, "le", to_le_bytes, from_le_bytes: u16 u32 u64 u128 i16 i32 i64 i128);
unordered!(BigEndian, "be", to_be_bytes, from_be_bytes: i8 i16 i32 i64 i128);
