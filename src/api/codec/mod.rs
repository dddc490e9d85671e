//! How Rust values become the bytes of keys and values.
//!
//! | Codec | Takes | Gives | Bytes sort like the values |
//! |---|---|---|---|
//! | [`Bytes`] | `&[u8]` | `&[u8]` | yes |
//! | [`Str`] | `&str` | `&str` | yes |
//! | `[u8; N]` | `&[u8; N]` | `&[u8; N]` | yes |
//! | `()` | `()` | `()` | yes |
//! | `u8` to `u128`, `i8` to `i128` | the integer | the integer | yes |
//! | tuples of 2 to 6 codecs | a tuple | a tuple; see [`Part`] | if the last part's do |
//! | [`Native<u32>`], [`Native<u64>`] | the integer | the integer | in a table of integer order |
//! | `Serde<T>`, with the `serde` feature | `&T` | `T` | no |
//!
//! These encodings are part of the file format and never change. Implement [`Codec`] for any other.

mod contract;
#[cfg(feature = "serde")]
mod fingerprint;
mod integer;
mod option;
mod part;
mod plain;
#[cfg(feature = "serde")]
mod read_back;
mod scalar;
#[cfg(feature = "serde")]
mod serde;
mod tuple;

#[cfg(feature = "serde")]
pub use self::serde::Serde;
pub use contract::{Codec, Scratch};
pub use integer::{BigEndian, Native};
pub use part::Part;
pub use plain::{Bytes, Str};
pub use tuple::Prefix;
