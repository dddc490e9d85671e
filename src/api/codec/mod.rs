//! How Rust values become the bytes of keys and values.

mod contract;
mod plain;

pub use contract::{Codec, Scratch};
pub use plain::{Bytes, Str};
