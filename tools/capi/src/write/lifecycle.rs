//! Beginning, nesting and ending a write transaction.

use std::ffi::c_uint;
use std::sync::atomic::Ordering::Relaxed;

use mdbx_store::Durability;
use mdbx_store::raw::Writer;

use super::state::WriteState;
use crate::code::{BAD_TXN, Code, Result, require};

/// The most bytes of room for copies to keep between transactions.
const KEPT_SCRATCH: usize = 64 << 10;

impl WriteState<'_> {
    /// Waits for the writer lock.
    pub fn begin(&mut self, flags: c_uint) -> Result {
        let (env, mut writer) = (self.env, Writer::new(&self.tables.database.engine)?);
        let (stored_quota, used) = writer.quota_and_use();
        env.map_size.check(writer.txn().id() - 1, (stored_quota, used))?;
        writer.set_quota(env.map_size.get().or(stored_quota))?;
        env.is_writing.store(true, Relaxed);
        self.tables.begin(writer);
        (self.stored_quota, self.is_deferred) = (stored_quota, env.variant.defers(flags));
        (self.has_failed, self.has_lent) = (false, false);
        Ok(())
    }

    /// Aborts all levels behind their owner's back. They give `MDB_BAD_TXN` until the owner ends them.
    pub fn abandon(&mut self) {
        let _ = self.end(false);
        self.fail();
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
        (self.fast_put, self.range_delete) = (None, None);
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
        (self.fast_put, self.range_delete) = (None, None);
        let mut writer = self.tables.end().ok_or(BAD_TXN)?;
        self.returned.end();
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
