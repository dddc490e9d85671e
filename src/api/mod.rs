//! The public types.

pub mod codec;
