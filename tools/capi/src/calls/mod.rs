//! The exported functions.

mod arguments;
mod cursor;
mod entry;
mod env;
mod report;
mod table;
mod txn;

pub use cursor::*;
pub use entry::*;
pub use env::*;
pub use report::*;
pub use table::*;
pub use txn::*;
