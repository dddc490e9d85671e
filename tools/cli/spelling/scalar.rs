//! The types of a fixed width: integers, floats, `bool` and `char`. The library's codecs make and read their bytes.

use mdbx_store::codec::{BigEndian, Codec, CodecName, Native, Scratch};

use super::parse::unquote;
use super::print::quoted;

#[derive(Clone, Copy)]
pub struct Scalar {
    pub name: CodecName,
    pub width: usize,
    /// What a spelling must be, for an error.
    pub expected: &'static str,
    pub print: fn(&[u8]) -> Option<String>,
    pub parse: fn(&str) -> Option<Vec<u8>>,
}

impl Scalar {
    pub fn named(name: &str) -> Option<Scalar> {
        macro_rules! first_of {
            ($($codec:ty),*) => { None$(.or_else(|| Scalar::of::<$codec, _>(name)))* };
        }
        first_of!(
            u8,
            u16,
            u32,
            u64,
            u128,
            i8,
            i16,
            i32,
            i64,
            i128,
            f32,
            f64,
            bool,
            char,
            Native<u16>,
            Native<u32>,
            Native<u64>,
            Native<u128>,
            Native<i16>,
            Native<i32>,
            Native<i64>,
            Native<i128>,
            BigEndian<i8>,
            BigEndian<i16>,
            BigEndian<i32>,
            BigEndian<i64>,
            BigEndian<i128>
        )
    }

    /// The scalar of the codec `C`, if that has this name.
    fn of<C: for<'a> Codec<In<'a> = T, Out<'a> = T>, T: Spelled>(name: &str) -> Option<Scalar> {
        (C::CODEC_NAME.as_str() == Some(name)).then_some(Scalar {
            name: C::CODEC_NAME,
            width: size_of::<T>(),
            expected: T::EXPECTED,
            print: |bytes| C::decode(bytes).ok().map(T::print),
            parse: |text| C::encode(&T::parse(text)?, &mut Scratch::new()).ok().map(<[u8]>::to_vec),
        })
    }
}

trait Spelled: Sized {
    const EXPECTED: &str;

    fn print(self) -> String;

    fn parse(text: &str) -> Option<Self>;
}

macro_rules! integers {
    ($($int:ty)*) => {$(
        impl Spelled for $int {
            const EXPECTED: &str = concat!("an integer that fits ", stringify!($int));

            fn print(self) -> String {
                self.to_string()
            }

            fn parse(text: &str) -> Option<$int> {
                match text.strip_prefix("0x") {
                    Some(digits) => <$int>::from_str_radix(digits, 16).ok(),
                    None => text.parse().ok(),
                }
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 u128 i8 i16 i32 i64 i128);

macro_rules! floats {
    ($($float:ty => $bits:ty),*) => {$(
        /// A NaN is spelled with its bits, since each is a key of its own.
        impl Spelled for $float {
            const EXPECTED: &str = concat!("a number that fits ", stringify!($float));

            fn print(self) -> String {
                if self.is_nan() { format!("NaN({:#x})", self.to_bits()) } else { format!("{self:?}") }
            }

            fn parse(text: &str) -> Option<$float> {
                match super::inside(text, "NaN(") {
                    Some(bits) => <$bits>::parse(bits).map(<$float>::from_bits).filter(|float| float.is_nan()),
                    // Digits that overflow would parse as an infinity.
                    None => text.parse().ok().filter(|float: &$float| float.is_finite() || !text.contains(char::is_numeric)),
                }
            }
        }
    )*};
}

floats!(f32 => u32, f64 => u64);

impl Spelled for bool {
    const EXPECTED: &str = "true or false";

    fn print(self) -> String {
        self.to_string()
    }

    fn parse(text: &str) -> Option<bool> {
        text.parse().ok()
    }
}

impl Spelled for char {
    const EXPECTED: &str = "one character";

    fn print(self) -> String {
        quoted(&self.to_string())
    }

    fn parse(text: &str) -> Option<char> {
        text.parse().ok().or_else(|| unquote(text).ok()?.parse().ok())
    }
}
