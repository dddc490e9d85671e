//! What a write transaction holds, and how it begins, nests and ends.

use std::ffi::c_uint;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mdbx_store::Durability;
use mdbx_store::raw::Writer;

use super::Common;
use super::cursors::Cursors;
use super::flush::Loans;
use super::lane::Lane;
use super::open_tables::OpenTables;
use super::sweep::Sweep;
use crate::abi::*;
use crate::code::{BAD_TXN, Code, NOT_FOUND, Result, require};
use crate::env::Environment;
use crate::handles::{MAIN, Owner};
use crate::listing;
use crate::table::Traits;

/// Every call acts on the innermost transaction. Once that has ended, all this serves the next.
pub struct Writing<'e> {
    env: &'e Environment,
    pub(super) tables: OpenTables<'e>,
    pub(super) cursors: Cursors,
    stored_quota: Option<u64>,
    is_deferred: bool,
    has_failed: bool,
    /// A pointer into a changed page may have been given out, and so may come back as an argument.
    pub has_lent: bool,
    pub(super) loans: Loans,
    /// Counts calls that have changed entries, so that a child which made none can commit without a flush.
    pub(super) changes: u64,
    /// The value of `changes` when each nested transaction began.
    changes_before: Vec<u64>,
    /// Room for copies of such arguments.
    pub scratch: Vec<u8>,
    pub(super) deleted_key: Vec<u8>,
    pub(super) lane: Option<Lane>,
    /// There is none while the transaction has failed, or has readers.
    pub(super) sweep: Option<Sweep>,
    /// A copy of the entry that a sweep has come to.
    pub(super) swept_to: Vec<u8>,
}

/// The most bytes of room for copies to keep between transactions.
const KEPT_SCRATCH: usize = 64 << 10;

impl<'e> Writing<'e> {
    pub fn new(env: &'e Environment) -> Result<Writing<'e>> {
        Ok(Writing {
            env,
            tables: OpenTables::new(env.database()?),
            cursors: Cursors::default(),
            stored_quota: None,
            is_deferred: false,
            has_failed: false,
            has_lent: false,
            loans: Loans::default(),
            changes: 0,
            changes_before: Vec::new(),
            scratch: Vec::new(),
            deleted_key: Vec::new(),
            lane: None,
            sweep: None,
            swept_to: Vec::new(),
        })
    }

    /// Waits for the writer lock.
    pub fn begin(&mut self, flags: c_uint) -> Result {
        let (env, mut writer) = (self.env, Writer::new(&self.tables.database.engine)?);
        let (stored_quota, used) = writer.quota_and_use();
        env.map_size.check(writer.txn().id() - 1, (stored_quota, used))?;
        writer.set_quota(env.map_size.get().or(stored_quota))?;
        env.is_writing.store(true, Relaxed);
        self.tables.begin(writer);
        (self.stored_quota, self.is_deferred) = (stored_quota, env.dialect.defers(flags));
        (self.has_failed, self.has_lent) = (false, false);
        Ok(())
    }

    pub fn common(&self) -> &Arc<Common> {
        &self.tables.common
    }

    /// Whether a change may be followed by a flush, even if it adds no dirty page.
    #[inline]
    pub fn may_flush(&self) -> bool {
        self.tables.writer().may_flush()
    }

    pub fn owner(&self) -> Owner {
        self.tables.owner()
    }

    pub fn txn(&self) -> &mdbx_store::Txn {
        self.tables.writer().txn()
    }

    /// Like [`txn`](Self::txn), for a caller that has not [checked](Self::check) the transaction.
    pub fn txn_unless_abandoned(&self) -> Result<&mdbx_store::Txn> {
        require(self.tables.is_running(), BAD_TXN).map(|()| self.txn())
    }

    /// Returns whether another writer waits for this one to end.
    pub fn is_in_the_way(&self) -> bool {
        self.tables.writer().is_in_the_way()
    }

    /// Aborts all levels behind their owner's back. They give `MDB_BAD_TXN` until the owner ends them.
    pub fn abandon(&mut self) {
        let _ = self.end(false);
        self.fail();
    }

    /// Comes before every call that reads or changes a table.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn check(&mut self) -> Result {
        require(!self.has_failed && !self.tables.common.has_readers(), BAD_TXN)?;
        self.lane = None;
        if self.sweep.is_some() { self.end_sweep() } else { Ok(()) }
    }

    pub(super) fn fail(&mut self) {
        (self.has_failed, self.sweep) = (true, None);
    }

    /// Runs work that the caller was told is done already.
    pub(super) fn fail_unless(&mut self, work: impl FnOnce(&mut Self) -> Result) -> Result {
        self.has_failed = true;
        work(self).map(|()| self.has_failed = false)
    }

    /// Runs a change.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.check()?;
        self.change_after_check(change)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn change_after_check<T>(&mut self, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // It stays set if the change panics.
        self.has_failed = true;
        let result = change(self);
        self.has_failed = matches!(result, Err(code) if code.fails_transaction());
        result
    }

    #[inline]
    pub fn traits(&mut self, dbi: MDB_dbi) -> Result<Traits> {
        Ok(self.tables.bound(dbi)?.traits)
    }

    #[inline]
    pub fn get(&mut self, dbi: MDB_dbi, key: &[u8]) -> Result<MDB_val> {
        self.has_lent = true;
        let (table, traits) = self.tables.read(dbi)?;
        traits.check_search(key)?;
        if let Some(value) = table.get(key)? {
            self.loans.note(value);
            return Ok(MDB_val::of(value));
        }
        require(self.tables.is_name(dbi, key)?, NOT_FOUND)?;
        listing::value_of(self.tables.lend(MAIN)?.1, key).map(MDB_val::of)
    }

    pub fn begin_nested(&mut self) -> Result {
        self.check()?;
        self.park_all()?;
        self.tables.writer_mut().begin_nested(!self.has_lent)?;
        self.changes_before.push(self.changes);
        self.cursors.save();
        Ok(())
    }

    /// Aborts it if that fails. A failed child takes its parent with it.
    pub fn commit_nested(&mut self) -> Result {
        require(self.tables.is_running(), BAD_TXN)?;
        let result = match self.check() {
            Ok(()) => self.tables.writer_mut().commit_nested().map_err(Code::from),
            Err(code) => {
                self.tables.writer_mut().abort_nested();
                Err(code)
            }
        };
        let has_changed = self.end_nested(result.is_ok());
        let result = if has_changed { self.flush_if_due() } else { result };
        self.has_failed = result.is_err();
        result
    }

    pub fn abort_nested(&mut self) {
        if !self.tables.is_running() {
            return;
        }
        (self.lane, self.sweep) = (None, None);
        self.tables.writer_mut().abort_nested();
        self.end_nested(false);
        self.has_failed = false;
    }

    /// Returns whether the child has left changes to its parent.
    fn end_nested(&mut self, is_committed: bool) -> bool {
        let before = self.changes_before.pop().expect("a nested transaction is open");
        self.cursors.restore(is_committed);
        if !is_committed {
            self.tables.forget();
            self.changes = before;
        }
        self.changes != before
    }

    /// Ends the outermost transaction. Its cursors are closed.
    pub fn end(&mut self, commit: bool) -> Result {
        let (env, mut stored_quota) = (self.env, self.stored_quota);
        let checked = if commit { self.check() } else { Ok(()) };
        (self.lane, self.sweep) = (None, None);
        let mut writer = self.tables.end().ok_or(BAD_TXN)?;
        self.loans.end();
        self.changes_before.clear();
        // Lowered before the next writer can raise it.
        env.is_writing.store(false, Relaxed);
        if self.scratch.capacity() > KEPT_SCRATCH {
            self.scratch = Vec::new();
        }
        if !commit {
            return Ok(());
        }
        checked?;
        if writer.has_changed_tables() {
            stored_quota = stored_quota.map(|stored| stored.max(env.map_size.get().unwrap_or(0)));
            env.map_size.note_own_commit(writer.txn().id());
        }
        writer.set_quota(stored_quota)?;
        Ok(writer.commit(if self.is_deferred { Durability::Deferred } else { env.durability() })?)
    }
}
