//! Moving data in and out: dumps in LMDB's text format, loads of them, imports of LMDB's files, and salvage.

mod dump;
mod dump_lmdb;
mod dump_store;
mod gauge;
mod import;
mod key_range;
mod load;
mod named_orders;
mod report;
mod salvage;
mod sequence;
mod table_flags;
mod text;

pub(crate) use dump::{DumpPlan, Selection};
pub(crate) use dump_lmdb::dump_lmdb;
#[cfg(feature = "unstable")]
pub(crate) use dump_lmdb::dump_snapshot;
pub(crate) use dump_store::dump_store;
#[cfg(feature = "unstable")]
pub(crate) use import::import_to_memory;
pub(crate) use import::{import_to_path, import_to_stream};
pub(crate) use key_range::KeyRange;
pub(crate) use load::{LoadPlan, Loader};
pub(crate) use named_orders::NamedOrders;
pub use report::Report;
pub(crate) use salvage::salvage;
pub use text::{Encoding, escape_name};
#[cfg(feature = "unstable")]
pub(crate) use text::{ItemLimits, Parser, Writer};
