//! `bool`, `char` and floats, each stored as an unsigned integer that sorts like it.

use super::{Codec, CodecName, Part, Scratch};
use crate::error::{Error, Result};

macro_rules! as_integer {
    ($(#[$doc:meta])* $item:ty => $int:ty, $to_integer:expr, $from_integer:expr) => {
        $(#[$doc])*
        impl Codec for $item {
            const CODEC_NAME: CodecName = CodecName::new(stringify!($item));

            type In<'a> = $item;
            type Out<'a> = $item;

            #[inline]
            fn encode<'a>(item: &'a $item, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
                Self::encode_leading(item, scratch)?;
                Ok(scratch.as_bytes())
            }

            #[inline]
            fn decode(bytes: &[u8]) -> Result<$item> {
                <$int>::decode(bytes).and_then($from_integer)
            }
        }

        impl Part for $item {
            type Leading<'a> = $item;

            #[inline]
            fn encode_leading(item: &$item, scratch: &mut Scratch) -> Result<()> {
                <$int>::encode_leading(&$to_integer(*item), scratch)
            }

            #[inline]
            fn decode_leading(bytes: &[u8]) -> Result<($item, &[u8])> {
                let (integer, rest) = <$int>::decode_leading(bytes)?;
                Ok(($from_integer(integer)?, rest))
            }
        }
    };
}

as_integer!(
    /// One byte, 0 or 1.
    bool => u8,
    u8::from,
    |byte: u8| bool::try_from(byte).map_err(|_| Error::codec(format!("expected 0 or 1, found {byte}")))
);

as_integer!(
    /// The code point, as a `u32`.
    char => u32,
    u32::from,
    |code: u32| char::from_u32(code).ok_or_else(|| Error::codec(format!("{code:#x} is no character")))
);

macro_rules! float {
    ($float:ty => $int:ty) => {
        as_integer!(
            /// Every bit is kept, and the bytes sort as by `total_cmp`. So -0.0 is a key of its own, just below
            /// 0.0, and NaNs lie beyond the infinities.
            $float => $int,
            |float: $float| {
                if float.is_sign_negative() { !float.to_bits() } else { (-float).to_bits() }
            },
            |bits: $int| -> Result<$float> {
                Ok(if bits.leading_ones() == 0 { <$float>::from_bits(!bits) } else { -<$float>::from_bits(bits) })
            }
        );
    };
}

float!(f32 => u32);
float!(f64 => u64);
