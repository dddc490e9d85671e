//! A write transaction with those nested in it, and the cursors that it keeps in place.

mod common;
mod cursor_access;
mod cursors;
mod delete;
mod flush;
mod lane;
mod lifecycle;
mod loans;
mod open_tables;
mod put;
mod state;
mod sweep;
mod tables;

pub use common::Common;
pub use cursors::CursorId;
pub use open_tables::writer_of;
pub use put::{Data, Stored};
pub use state::Writing;
