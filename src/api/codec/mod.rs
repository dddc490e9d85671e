//! How Rust values become the bytes of keys and values.
//!
#![doc = include_str!("../../../docs/codecs.md")]

#[cfg(feature = "compression")]
mod compressed;
mod contract;
#[cfg(feature = "compression")]
mod deflate;
#[cfg(feature = "serde")]
mod formats;
mod integer;
mod option;
mod part;
mod plain;
mod scalar;
mod tuple;

pub use crate::page::CodecName;
#[cfg(feature = "compression")]
pub use compressed::{Compressed, Compression, Decompressed, NoDictionary};
pub(crate) use contract::Purpose;
pub use contract::{Codec, Scratch};
#[cfg(feature = "serde")]
pub use formats::*;
pub use integer::{BigEndian, Native};
pub use part::Part;
pub use plain::{Bytes, Str};
pub use tuple::Prefix;
