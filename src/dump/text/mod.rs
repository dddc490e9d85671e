//! The text format of `mdb_dump` and `mdb_load`: a streaming writer and a streaming parser.

mod bare;
mod concise;
mod encoding;
mod input;
mod parser;
mod section_header;
mod section_writer;

pub use encoding::Encoding;
pub use encoding::escape_name;
pub(crate) use encoding::spell_key;
pub(crate) use parser::{ItemLimits, Parser};
pub(crate) use section_header::Header;
pub(crate) use section_writer::Writer;
