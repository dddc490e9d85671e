//! The write-ahead log: a ring of pages in the data file, with one record for each small commit.
//!
//! A logged commit writes its record, and leaves its scattered pages to the next checkpoint. Read transactions never look at
//! the WAL. Recovery reads it, to make the records' changes again on top of a meta page's commit, and the checker verifies it.
//!
//! | File | Job |
//! |---|---|
//! | `record_body` | the body of a record: each table's puts and removals |
//! | `redo_buffer` | collecting those changes while a transaction runs |
//! | `record` | a record's header and checksums, which records follow a commit, and the receipt for a sync |
//! | `wal_writer` | making a WAL, and writing records to it |
//! | `ring` | reading a WAL back |
//! | `policy` | how large it and the write cache may be |
//!
//! To add a kind of record, add a [`Change`], and a required feature bit in `page/meta.rs`. Note it in `txn::editor`, and apply
//! it in `txn::redo`. Which commits are logged is decided in `store::route`.

mod policy;
mod record;
mod record_body;
mod redo_buffer;
mod ring;
mod wal_writer;

pub use policy::WalPolicy;
pub use record::{RECORD_HEADER, Receipt, Records, Sequence};
pub use record_body::{Change, TableChanges};
pub use redo_buffer::{Mark, RedoBuffer, Room, Worth};
pub use ring::{Reach, Ring, has_next_record};
pub use wal_writer::WalWriter;
