//! The state of a write transaction, which the transactions nested in it share.
//!
//! A file imports only those that are listed before it. The data comes first: `shared_writer`, `open_tables`,
//! `cursors`, `returned_values`, and `state`, whose [`WriteState`] holds them all. The rest are its operations:
//! `cursor_access`, `flush`, `lifecycle`, `tables`, `put`, `fast_put`, `delete` and `range_delete`.

mod cursor_access;
mod cursors;
mod delete;
mod fast_put;
mod flush;
mod lifecycle;
mod open_tables;
mod put;
mod range_delete;
mod returned_values;
mod shared_writer;
mod state;
mod tables;

pub use cursors::CursorId;
pub use open_tables::writer_of;
pub use put::{Data, Stored};
pub use shared_writer::SharedWriter;
pub use state::WriteState;
