//! Integer codecs: one that sorts as bytes, and one for tables in integer order.

use std::marker::PhantomData;

use super::part::split_fixed;
use super::{Codec, Part, Scratch};
use crate::error::Result;

// XOR with `MIN` flips the sign bit of a signed integer, and leaves an unsigned one as it is.
macro_rules! ordered {
    ($($int:ty)*) => {$(
        /// Big-endian, with any sign bit flipped, so that the bytes sort like the numbers.
        impl Codec for $int {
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

/// A `u32` or `u64` as it lies in memory on every supported platform: little-endian.
///
/// It is for tables in [`Order::INTEGER`](crate::Order::INTEGER), which is what LMDB's `INTEGERKEY` and
/// `INTEGERDUP` become. In any other order its bytes do not sort like the numbers; use plain `u32` or `u64`.
#[derive(Clone, Copy, Debug)]
pub struct Native<T>(PhantomData<T>);

macro_rules! native {
    ($($int:ty)*) => {$(
        impl Codec for Native<$int> {
            type In<'a> = $int;
            type Out<'a> = $int;

            #[inline]
            fn encode<'a>(item: &'a $int, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
                Ok(scratch.push(&item.to_le_bytes()))
            }

            #[inline]
            fn decode(bytes: &[u8]) -> Result<$int> {
                Ok(<$int>::from_le_bytes(*<[u8; _]>::decode(bytes)?))
            }
        }
    )*};
}

native!(u32 u64);
