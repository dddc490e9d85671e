//! A write transaction with those nested in it, and the cursors that it keeps in place.

mod cursors;
mod delete;
mod open_tables;
mod put;
mod state;
mod tables;

pub use cursors::CursorId;
pub use put::{Data, Stored};
pub use state::Writing;
