//! A number that stands for what a value shows to serde, so that values compare without `PartialEq`.
//!
//! It covers the names of fields and variants, which a compact format does not store, and the types of numbers,
//! which may be all that tells the variants of an untagged enum apart. It ignores the order within sequences, maps and
//! strings: serde cannot tell a list from a hash set, whose order varies, nor plain text from such a set joined with
//! commas. Tuples and arrays keep their order.

use std::fmt;

use serde::ser::{self, Serialize, Serializer};
use twox_hash::XxHash3_64;

/// A named part of a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Landmark {
    Variant {
        owner: &'static str,
        name: &'static str,
    },
    Field {
        owner: &'static str,
        name: &'static str,
        fingerprint: u64,
    },
    /// A field that `skip_serializing_if` left out.
    Absent {
        owner: &'static str,
        name: &'static str,
    },
}

pub fn fingerprint(item: &(impl Serialize + ?Sized)) -> Result<u64, Refusal> {
    item.serialize(&mut Survey(None))
}

/// The named parts of a value, inner ones first, as far as it can be serialised.
pub fn landmarks(item: &(impl Serialize + ?Sized)) -> Vec<Landmark> {
    let mut survey = Survey(Some(Vec::new()));
    let _ = item.serialize(&mut survey);
    survey.0.unwrap_or_default()
}

/// The message of a `Serialize` that failed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

impl ser::Error for Refusal {
    fn custom<T: fmt::Display>(message: T) -> Refusal {
        Refusal(message.to_string())
    }
}

#[derive(Clone, Copy)]
enum Tag {
    Text = 1,
    Bytes,
    None,
    Some,
    Unit,
    Ordered,
    Unordered,
}

/// Adds a number to a fingerprint, with the output function of SplitMix64.
#[inline]
const fn mix(state: u64, number: u64) -> u64 {
    let x = state.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(number);
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

static OF_BYTE: [u64; 256] = {
    let (mut table, mut byte) = ([0; 256], 0);
    while byte < 256 {
        table[byte] = mix(Tag::Text as u64, byte as u64);
        byte += 1;
    }
    table
};

#[inline]
fn of_bytes(tag: Tag, bytes: &[u8]) -> u64 {
    mix(tag as u64, bytes.iter().fold(0u64, |sum, &byte| sum.wrapping_add(OF_BYTE[usize::from(byte)])))
}

const fn of_type(name: &str) -> u64 {
    let (mut state, mut at) = (0, 0);
    while at < name.len() {
        state = mix(state, name.as_bytes()[at] as u64);
        at += 1;
    }
    state
}

#[inline]
fn of_name(name: &str) -> u64 {
    XxHash3_64::oneshot(name.as_bytes())
}

/// A serialiser that gives fingerprints, and collects landmarks if it has a list for them.
struct Survey(Option<Vec<Landmark>>);

impl Survey {
    #[inline]
    fn note(&mut self, landmark: Landmark) {
        if let Some(landmarks) = &mut self.0 {
            landmarks.push(landmark);
        }
    }

    #[inline]
    fn variant(&mut self, owner: &'static str, index: u32, name: &'static str) -> u64 {
        self.note(Landmark::Variant { owner, name });
        mix(of_name(name), index.into())
    }

    #[inline]
    fn parts(&mut self, owner: &'static str, state: u64) -> Result<Parts<'_>, Refusal> {
        Ok(Parts { survey: self, owner, state, key: 0 })
    }
}

macro_rules! numbers {
    ($($method:ident($number:ident: $Type:ty) => $bits:expr;)*) => {$(
        #[inline]
        fn $method(self, $number: $Type) -> Result<u64, Refusal> {
            Ok(mix(const { of_type(stringify!($Type)) }, $bits))
        }
    )*};
}

impl<'s> Serializer for &'s mut Survey {
    type Ok = u64;
    type Error = Refusal;
    type SerializeSeq = Parts<'s>;
    type SerializeTuple = Parts<'s>;
    type SerializeTupleStruct = Parts<'s>;
    type SerializeTupleVariant = Parts<'s>;
    type SerializeMap = Parts<'s>;
    type SerializeStruct = Parts<'s>;
    type SerializeStructVariant = Parts<'s>;

    numbers! {
        serialize_bool(n: bool) => n.into();
        serialize_char(n: char) => n.into();
        serialize_u8(n: u8) => n.into();
        serialize_u16(n: u16) => n.into();
        serialize_u32(n: u32) => n.into();
        serialize_u64(n: u64) => n;
        serialize_u128(n: u128) => mix((n >> 64) as u64, 0) ^ n as u64;
        serialize_i8(n: i8) => n as u64;
        serialize_i16(n: i16) => n as u64;
        serialize_i32(n: i32) => n as u64;
        serialize_i64(n: i64) => n as u64;
        serialize_i128(n: i128) => mix((n >> 64) as u64, 0) ^ n as u64;
        serialize_f32(n: f32) => if n.is_nan() { u64::MAX } else { n.to_bits().into() };
        serialize_f64(n: f64) => if n.is_nan() { u64::MAX } else { n.to_bits() };
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<u64, Refusal> {
        Ok(of_bytes(Tag::Text, text.as_bytes()))
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Result<u64, Refusal> {
        Ok(of_bytes(Tag::Bytes, bytes))
    }

    fn serialize_none(self) -> Result<u64, Refusal> {
        Ok(mix(Tag::None as u64, 0))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, item: &T) -> Result<u64, Refusal> {
        Ok(mix(Tag::Some as u64, item.serialize(self)?))
    }

    fn serialize_unit(self) -> Result<u64, Refusal> {
        Ok(mix(Tag::Unit as u64, 0))
    }

    fn serialize_unit_struct(self, name: &'static str) -> Result<u64, Refusal> {
        Ok(of_name(name))
    }

    fn serialize_unit_variant(
        self,
        owner: &'static str,
        index: u32,
        name: &'static str,
    ) -> Result<u64, Refusal> {
        Ok(self.variant(owner, index, name))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        item: &T,
    ) -> Result<u64, Refusal> {
        Ok(mix(of_name(name), item.serialize(self)?))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        owner: &'static str,
        index: u32,
        name: &'static str,
        item: &T,
    ) -> Result<u64, Refusal> {
        Ok(mix(self.variant(owner, index, name), item.serialize(self)?))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Parts<'s>, Refusal> {
        self.parts("", Tag::Unordered as u64)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Parts<'s>, Refusal> {
        self.parts("", Tag::Unordered as u64)
    }

    fn serialize_tuple(self, _: usize) -> Result<Parts<'s>, Refusal> {
        self.parts("", Tag::Ordered as u64)
    }

    fn serialize_tuple_struct(self, name: &'static str, _: usize) -> Result<Parts<'s>, Refusal> {
        self.parts(name, of_name(name))
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Parts<'s>, Refusal> {
        self.parts(name, of_name(name))
    }

    fn serialize_tuple_variant(
        self,
        owner: &'static str,
        index: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Parts<'s>, Refusal> {
        let state = self.variant(owner, index, name);
        self.parts(name, state)
    }

    fn serialize_struct_variant(
        self,
        owner: &'static str,
        index: u32,
        name: &'static str,
        len: usize,
    ) -> Result<Parts<'s>, Refusal> {
        self.serialize_tuple_variant(owner, index, name, len)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// A compound value whose parts are being added.
struct Parts<'s> {
    survey: &'s mut Survey,
    owner: &'static str,
    state: u64,
    /// Of the map entry whose value comes next.
    key: u64,
}

/// Implements a trait of serde for [`Parts`], with these methods beside `end`.
macro_rules! parts {
    ($($Trait:ident),+ => $methods:tt) => {
        $(parts!(@one $Trait $methods);)+
    };
    (@one $Trait:ident { $($methods:item)* }) => {
        impl ser::$Trait for Parts<'_> {
            type Ok = u64;
            type Error = Refusal;

            $($methods)*

            #[inline]
            fn end(self) -> Result<u64, Refusal> {
                Ok(mix(Tag::Ordered as u64, self.state))
            }
        }
    };
}

parts!(SerializeSeq => {
    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<(), Refusal> {
        self.state = self.state.wrapping_add(item.serialize(&mut *self.survey)?);
        Ok(())
    }
});

parts!(SerializeMap => {
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Refusal> {
        self.key = key.serialize(&mut *self.survey)?;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Refusal> {
        self.state = self.state.wrapping_add(mix(self.key, value.serialize(&mut *self.survey)?));
        Ok(())
    }
});

parts!(SerializeTuple => {
    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<(), Refusal> {
        self.state = mix(self.state, item.serialize(&mut *self.survey)?);
        Ok(())
    }
});

parts!(SerializeTupleStruct, SerializeTupleVariant => {
    fn serialize_field<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<(), Refusal> {
        ser::SerializeTuple::serialize_element(self, item)
    }
});

parts!(SerializeStruct, SerializeStructVariant => {
    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, item: &T) -> Result<(), Refusal> {
        let fingerprint = item.serialize(&mut *self.survey)?;
        self.survey.note(Landmark::Field { owner: self.owner, name, fingerprint });
        self.state = mix(self.state ^ of_name(name), fingerprint);
        Ok(())
    }

    fn skip_field(&mut self, name: &'static str) -> Result<(), Refusal> {
        self.survey.note(Landmark::Absent { owner: self.owner, name });
        Ok(())
    }
});
