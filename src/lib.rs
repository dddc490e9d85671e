//! An embedded, transactional key-value store.

mod api;
mod error;

pub use api::codec::{self, Codec};
pub use error::{Error, ErrorKind, Field, Result};
