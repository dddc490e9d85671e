//! Snapshots: a read transaction on the sender, a stream between nodes, and a file on the receiver.
//!
//! A stream is made of *parts*, in checksummed frames. The first part is its head, and each of the others is
//! a table. The file is the same without the head.

mod data;
mod frames;
mod tables;
mod transfer;

pub use data::SnapshotData;
pub(crate) use transfer::receive;
pub use transfer::send;
