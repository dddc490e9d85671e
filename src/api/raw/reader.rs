//! A read transaction that can let go of its snapshot and take another.

use crate::admin::{self, Freelist};
use crate::api::txn::State;
use crate::api::{Env, Txn};
use crate::error::{ErrorKind, Result};
use crate::txn::Snapshot;

/// A snapshot that is either held or released.
#[derive(Debug)]
pub struct Reader {
    txn: Txn,
    is_held: bool,
}

impl Reader {
    /// Holds the last commit.
    pub fn new(env: &Env) -> Result<Reader> {
        let snapshot = env.with_snapshot(|session| Snapshot::new(&session.connection))?;
        Ok(Reader { txn: Txn(State::Read(snapshot.into())), is_held: true })
    }

    #[inline]
    fn snapshot(&self) -> &Snapshot {
        match &self.txn.0 {
            State::Read(snapshot) => snapshot,
            State::Write(_) => unreachable!("a Reader is made from a snapshot"),
        }
    }

    /// The transaction, unless the snapshot is released.
    #[inline]
    pub fn txn(&self) -> Option<&Txn> {
        self.is_held.then_some(&self.txn)
    }

    /// Whether it cannot be renewed, and a new reader is needed: it was made before this process was forked, or the
    /// data file has been changed by a writer that its connection cannot see.
    #[inline]
    pub fn is_outdated(&self) -> bool {
        self.snapshot().connection().is_outdated()
    }

    /// Returns up the snapshot and its reader slot.
    #[inline]
    pub fn release(&mut self) {
        if std::mem::take(&mut self.is_held) {
            self.snapshot().remove_holder();
        }
    }

    /// Holds the last commit. Returns `true` if its pages may differ from the previous snapshot's, which is possible
    /// even if the commit id is the same.
    #[inline]
    pub fn renew(&mut self) -> Result<bool> {
        let before = self.snapshot().head_version();
        self.release();
        if let State::Read(snapshot) = &mut self.txn.0 {
            if snapshot.connection().is_inherited() {
                return Err(ErrorKind::Forked.into());
            }
            snapshot.renew()?;
            self.is_held = true;
        }
        Ok(self.snapshot().head_version() != before)
    }

    /// The stored quota, and the bytes that count against it.
    #[inline]
    pub fn quota_and_use(&self) -> (Option<u64>, u64) {
        let meta = self.snapshot().meta();
        (meta.quota, meta.identity.page_size.span(meta.used_pages()))
    }

    /// The free pages, unless the snapshot is released.
    pub fn freelist(&self) -> Option<Result<Freelist>> {
        self.is_held.then(|| admin::freelist(self.snapshot().meta(), self.snapshot().pages()))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.release();
    }
}
