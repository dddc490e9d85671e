//! Named snapshots: commits that are kept under a name, across restarts, to read and to return to.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::txn::State;
use super::{Env, ReadTxn, Txn, WriteTxn};
use crate::admin;
use crate::error::Result;
use crate::store::NamedSnapshot;
use crate::txn::Snapshot;

/// A named snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotInfo {
    name: String,
    commit_id: u64,
    created: SystemTime,
}

impl SnapshotInfo {
    fn of(NamedSnapshot { name, created, record }: NamedSnapshot) -> SnapshotInfo {
        SnapshotInfo {
            name,
            commit_id: record.id.0,
            created: SystemTime::UNIX_EPOCH + Duration::from_micros(created),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The commit that it shows.
    pub fn commit_id(&self) -> u64 {
        self.commit_id
    }

    /// When it was named.
    pub fn created(&self) -> SystemTime {
        self.created
    }
}

impl WriteTxn<'_> {
    /// Gives a name to the commit that this transaction began at. So the snapshot has none of this transaction's own changes.
    ///
    /// Once this transaction commits, the snapshot lasts until it is deleted, and survives whatever that commit survives.
    /// It keeps the pages that it can see from being reused. Copies and backups leave it out.
    ///
    /// The name has 1 to 255 bytes, and must not be in use. A database has at most 4,096 snapshots.
    ///
    /// ```
    /// # use mdbx_store::{TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # const USERS: TableDef<u64, Str> = TableDef::new("users");
    /// env.batch(|txn| txn.table_mut(USERS)?.put(7, "Ada"))?;
    ///
    /// let mut txn = env.write()?;
    /// txn.create_snapshot("before migration")?;
    /// txn.remove_table("users")?;
    /// txn.commit()?;
    /// assert_eq!(env.read_snapshot("before migration")?.table(USERS)?.get(7)?, Some("Ada"));
    ///
    /// let mut txn = env.write()?;
    /// txn.restore_snapshot("before migration")?;
    /// txn.delete_snapshot("before migration")?;
    /// txn.commit()?;
    /// assert_eq!(env.read()?.table(USERS)?.get(7)?, Some("Ada"));
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn create_snapshot(&mut self, name: &str) -> Result<SnapshotInfo> {
        let created = self.writer().create_snapshot(name);
        created.map(SnapshotInfo::of).map_err(|error| self.context(None).label(error))
    }

    /// Deletes a snapshot, and tells whether it existed. Whoever is reading it goes on undisturbed.
    pub fn delete_snapshot(&mut self, name: &str) -> Result<bool> {
        self.writer().delete_snapshot(name).map_err(|error| self.context(None).label(error))
    }

    /// Returns all tables to what they were in a snapshot. That undoes this transaction's earlier changes to them too, and
    /// removes the tables that were created since. It needs no comparators, and takes time only for what differs.
    ///
    /// It is a change like any other: more may follow, and nobody sees it before the commit. All snapshots stay, later ones
    /// too, and so does the quota. After an error nothing has changed.
    pub fn restore_snapshot(&mut self, name: &str) -> Result<()> {
        self.writer().restore_snapshot(name).map_err(|error| self.context(None).label(error))
    }
}

impl Txn {
    /// The named snapshots, oldest first. A transaction that [reads one of them](Env::read_snapshot) sees none.
    pub fn snapshots(&self) -> Result<Vec<SnapshotInfo>> {
        let list = self.context(None).run(|| match &self.0 {
            State::Read(snapshot) => snapshot.snapshot_tree().list(),
            State::Write(writer) => writer.snapshots(),
        })?;
        Ok(list.into_iter().map(SnapshotInfo::of).collect())
    }
}

impl ReadTxn {
    /// The [snapshots](Txn::snapshots), each with the bytes of the pages that it alone keeps. Deleting it frees those.
    /// This reads the whole freelist.
    pub fn snapshot_sizes(&self) -> Result<Vec<(SnapshotInfo, u64)>> {
        let snapshots = self.snapshots()?;
        if snapshots.is_empty() {
            return Ok(Vec::new());
        }
        let ids = Vec::from_iter(snapshots.iter().map(SnapshotInfo::commit_id));
        let pages = admin::pages_held_alone(&self.freelist()?, &ids);
        let size = self.connection().page_size();
        Ok(snapshots.into_iter().zip(pages.into_iter().map(|pages| size.span(pages))).collect())
    }
}

impl Env {
    /// Reads a [named snapshot](WriteTxn::create_snapshot). The transaction does all that one of [`read`](Self::read) does,
    /// and stays usable if the snapshot is deleted. While it lives, it also holds the pages of the last commit as of this call.
    pub fn read_snapshot(&self, name: &str) -> Result<ReadTxn> {
        let snapshot = self.with_snapshot(|session| Snapshot::named(&session.connection, name))?;
        Ok(ReadTxn(Arc::new(Txn(State::Read(snapshot.into())))))
    }
}
