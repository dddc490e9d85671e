//! [`ReadTxn`], the public read transaction.

use std::ops::Deref;
use std::sync::Arc;

use super::Txn;
use super::txn::State;
use crate::admin::{self, CheckReport, Freelist, TreeStats};
use crate::error::Result;
use crate::txn::Snapshot;

/// A snapshot of one commit. It never changes, and never holds up a writer.
///
/// Clones share it, and may go to other threads. While it lives, the pages that it can see are not reused,
/// so holding it costs at most one more copy of the data.
///
/// ```
/// # use mdbx_store::{TableDef, codec::Str};
/// # let dir = tempfile::tempdir()?;
/// # let env = mdbx_store::Env::open(&dir)?;
/// # const USERS: TableDef<u64, Str> = TableDef::new("users");
/// env.batch(|txn| txn.table_mut(USERS)?.put(7, "Ada"))?;
/// let before = env.read()?;
/// env.batch(|txn| txn.table_mut(USERS)?.delete(7))?;
///
/// assert_eq!(before.table(USERS)?.get(7)?, Some("Ada"));
/// assert_eq!(env.read()?.table(USERS)?.get(7)?, None);
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[derive(Debug)]
pub struct ReadTxn(pub(super) Arc<Txn>);

impl ReadTxn {
    #[inline]
    pub(crate) fn snapshot(&self) -> &Snapshot {
        match &self.0.0 {
            State::Read(snapshot) => snapshot,
            State::Write(_) => unreachable!("a ReadTxn is made from a snapshot"),
        }
    }

    /// Reads the whole snapshot, and verifies every checksum, order, count and page owner.
    ///
    /// Damage is listed in the report, not returned as an error. A custom order is not verified.
    pub fn check(&self) -> Result<CheckReport> {
        self.context(None).run(|| admin::check(self.snapshot()))
    }

    /// The pages of the file that this snapshot does not use.
    pub fn freelist(&self) -> Result<Freelist> {
        self.context(None).run(|| admin::freelist(self.snapshot().meta(), self.snapshot().pages()))
    }

    /// The size of the tree that lists the named tables.
    pub fn catalog_stats(&self) -> TreeStats {
        TreeStats(self.snapshot().meta().catalog)
    }

    /// The bytes of a table's pages that are not padding, which is about what a compacting copy needs for
    /// it. `None` is the main table. This reads all of its branches and leaves.
    pub fn used_bytes(&self, name: Option<&[u8]>) -> Result<u64> {
        self.context(name).run(|| admin::used_bytes(self.find(name)?.tree))
    }
}

impl Deref for ReadTxn {
    type Target = Txn;

    #[inline]
    fn deref(&self) -> &Txn {
        &self.0
    }
}

impl Clone for ReadTxn {
    fn clone(&self) -> ReadTxn {
        self.snapshot().add_holder();
        ReadTxn(self.0.clone())
    }
}

impl Drop for ReadTxn {
    #[inline]
    fn drop(&mut self) {
        self.snapshot().remove_holder();
    }
}
