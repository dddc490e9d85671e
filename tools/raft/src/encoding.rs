//! How openraft's types become bytes.
//!
//! It is MessagePack with field names. A log outlives the program that wrote it, so a stored type must be able to
//! gain a field, and a format that does not describe itself cannot read back every type that it writes.

use std::io;

use mdbx_store::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn encode(item: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(item).map_err(Error::codec)
}

/// `what` names the item in an error.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], what: impl std::fmt::Display) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| invalid(format!("{what} cannot be decoded: {error}")).into())
}

pub fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}
