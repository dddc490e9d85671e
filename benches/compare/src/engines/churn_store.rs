//! What `churn` asks of an engine. Only mdbx-store and LMDB take part.

use std::collections::BTreeMap;

use anyhow::Result;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Values,
    Rows,
}

impl Table {
    pub const ALL: [Table; 2] = [Table::Values, Table::Rows];
}

/// A put of a value of `len` bytes, or without a length a delete. The key is stored big-endian.
pub struct Change {
    pub table: Table,
    pub key: u64,
    pub len: Option<usize>,
}

pub trait ChurnStore {
    /// Makes the changes in one transaction. Each value is the start of `filler`.
    fn apply(&self, changes: &[Change], filler: &[u8]) -> Result<()>;

    fn sync(&self) -> Result<()>;

    /// A read transaction, which lasts until it is dropped.
    fn snapshot(&self) -> Result<impl Sized>;

    /// The length of every value.
    fn lengths(&self) -> Result<BTreeMap<(Table, u64), usize>>;
}
