//! What the fuzz targets share: edits to a well-formed file, and a place to put the result.

mod patch;
mod scratch;

pub use patch::{Patch, apply};
pub use scratch::Scratch;
