//! The text format of `mdb_dump` and `mdb_load`: a streaming writer and a streaming parser.

mod bare;
mod concise;
mod encoding;
mod header;
mod input;
mod parser;
mod writer;

pub use encoding::Encoding;
pub use encoding::escape_name;
pub(crate) use header::Header;
pub(crate) use parser::{ItemLimits, Parser};
pub(crate) use writer::Writer;
