//! The object behind `MDB_txn`.

use std::ptr::{self, NonNull};

use crate::abi::*;
use crate::code::{BAD_TXN, INVALID_ARGUMENT, READ_ONLY, Result, require};
use crate::cursor::Cursor;
use crate::env::{Database, Environment};
use crate::handles::{Claim, Handle, Owner};
use crate::read::Reading;
use crate::write::Writing;

/// `MDB_txn`.
pub struct Txn {
    /// These really last until the environment is closed, which ends the use of its transactions.
    pub(crate) env: &'static Environment,
    pub(crate) database: &'static Database,
    pub(crate) owner: Owner,
    pub(crate) claims: Vec<Claim>,
    pub(crate) kind: Kind,
}

pub enum Kind {
    Read(Reading),
    Write(Level),
}

/// A write transaction's place among those nested in one another.
pub struct Level {
    /// A box that the outermost owns.
    writing: NonNull<Writing<'static>>,
    parent: *mut Txn,
    pub child: *mut Txn,
    /// Those that were opened in it and are not closed. They are freed with it.
    pub cursors: Vec<*mut Cursor>,
}

impl Level {
    /// The state that all levels share.
    #[inline]
    pub fn shared(&mut self) -> &mut Writing<'static> {
        // SAFETY: the outermost level outlives the others, and one call at a time uses any of them.
        unsafe { self.writing.as_mut() }
    }

    /// The same, unless this level has a child or has failed.
    #[inline]
    pub fn innermost(&mut self) -> Result<&mut Writing<'static>> {
        require(self.child.is_null(), BAD_TXN)?;
        self.shared().check()?;
        Ok(self.shared())
    }
}

impl Txn {
    fn new(env: &'static Environment, mut kind: Kind) -> Result<Box<Txn>> {
        let owner = match &mut kind {
            Kind::Read(reading) => reading.owner(),
            Kind::Write(level) => level.shared().owner(),
        };
        Ok(Box::new(Txn { env, database: env.database()?, owner, claims: Vec::new(), kind }))
    }

    #[inline]
    pub(crate) fn begin_read(env: &'static Environment) -> Result<Box<Txn>> {
        match env.database()?.spares.take() {
            Some(mut spare) => spare.renew().map(|()| spare),
            None => Txn::new(env, Kind::Read(Reading::new(env)?)),
        }
    }

    pub(crate) fn begin_write(env: &'static Environment) -> Result<Box<Txn>> {
        let writing = NonNull::from(Box::leak(Box::new(Writing::new(env)?)));
        let (parent, child) = (ptr::null_mut(), ptr::null_mut());
        Txn::new(env, Kind::Write(Level { writing, parent, child, cursors: Vec::new() }))
    }

    /// # Safety
    /// `parent` is a live transaction.
    pub(crate) unsafe fn begin_nested(parent: *mut Txn, is_read_only: bool) -> Result<*mut Txn> {
        // SAFETY: as the caller promised.
        let Txn { env, kind: Kind::Write(level), .. } = (unsafe { &mut *parent }) else {
            return Err(INVALID_ARGUMENT);
        };
        require(!is_read_only, BAD_TXN)?;
        level.innermost()?.begin_nested()?;
        let nested = Level { writing: level.writing, parent, child: ptr::null_mut(), cursors: Vec::new() };
        level.child = Box::into_raw(Txn::new(env, Kind::Write(nested))?);
        Ok(level.child)
    }

    /// Ends a transaction and those nested in it, and frees them whatever the result.
    ///
    /// # Safety
    /// `txn` is a live transaction, and is not used again.
    #[inline]
    pub(crate) unsafe fn end(txn: *mut Txn, commit: bool) -> Result {
        let (mut innermost, mut result) = (txn, Ok(()));
        // SAFETY: `txn` is a live box, and so is each of its descendants. Each is taken once, the innermost first.
        unsafe {
            while let Kind::Write(Level { child, .. }) = (*innermost).kind
                && !child.is_null()
            {
                innermost = child;
            }
            loop {
                let parent =
                    if let Kind::Write(level) = &(*innermost).kind { level.parent } else { ptr::null_mut() };
                result = result.and(Box::from_raw(innermost).finish(commit && result.is_ok()));
                if innermost == txn {
                    return result;
                }
                innermost = parent;
            }
        }
    }

    /// It has no child.
    #[inline]
    fn finish(mut self: Box<Txn>, commit: bool) -> Result {
        let result = match &mut self.kind {
            Kind::Read(reading) => reading.txn().map(drop).inspect(|()| reading.reset()),
            Kind::Write(level) => finish_write(level, commit, &mut self.claims),
        };
        self.settle_claims(commit && result.is_ok());
        if matches!(self.kind, Kind::Read(_)) {
            self.database.spares.put(self);
        }
        result
    }

    #[inline]
    fn settle_claims(&mut self, is_committed: bool) {
        while let Some(claim) = self.claims.pop() {
            self.database.handles.settle(claim, is_committed);
        }
    }

    #[inline]
    pub(crate) fn reset(&mut self) {
        if let Kind::Read(reading) = &mut self.kind {
            reading.reset();
            self.settle_claims(false);
        }
    }

    #[inline]
    pub(crate) fn renew(&mut self) -> Result {
        let Kind::Read(reading) = &mut self.kind else { return Err(INVALID_ARGUMENT) };
        require(reading.txn().is_err(), INVALID_ARGUMENT)?;
        reading.renew(self.env)
    }

    pub(crate) fn id(&mut self) -> u64 {
        match &mut self.kind {
            Kind::Read(reading) => reading.id,
            Kind::Write(level) => level.shared().txn().id(),
        }
    }

    pub(crate) fn handle(&self, dbi: MDB_dbi) -> Result<Handle> {
        self.database.handles.get(dbi, self.owner)
    }

    /// The engine's transaction, for a call on a handle. A reset transaction has no handles.
    pub(crate) fn engine(&mut self) -> Result<&mdbx_store::Txn> {
        match &mut self.kind {
            Kind::Read(reading) => reading.txn().or(Err(INVALID_ARGUMENT)),
            Kind::Write(level) => Ok(level.innermost()?.txn()),
        }
    }

    #[inline]
    pub(crate) fn writing(&mut self) -> Result<&mut Writing<'static>> {
        match &mut self.kind {
            Kind::Read(reading) => Err(if reading.txn().is_ok() { READ_ONLY } else { INVALID_ARGUMENT }),
            Kind::Write(level) => level.innermost(),
        }
    }

    #[inline]
    pub(crate) fn get(&mut self, dbi: MDB_dbi, key: &[u8]) -> Result<MDB_val> {
        match &mut self.kind {
            Kind::Read(reading) if reading.txn().is_err() => Err(INVALID_ARGUMENT),
            Kind::Read(reading) => reading.get(self.database, dbi, key).map(MDB_val::of),
            Kind::Write(level) => level.innermost()?.get(dbi, key),
        }
    }
}

/// A child that commits hands its claims to its parent.
fn finish_write(level: &mut Level, commit: bool, claims: &mut Vec<Claim>) -> Result {
    for cursor in std::mem::take(&mut level.cursors) {
        // SAFETY: a listed cursor is a live box, which the caller may not use after the transaction.
        unsafe { Box::from_raw(cursor) }.untrack(level.shared());
    }
    // SAFETY: a parent outlives its child.
    let Some(Txn { kind: Kind::Write(parent), claims: inherited, .. }) = (unsafe { level.parent.as_mut() })
    else {
        // SAFETY: this is the outermost level, which owns the box, and the last to use it.
        let writing = unsafe { Box::from_raw(level.writing.as_ptr()) };
        return if commit { writing.commit() } else { Ok(()) };
    };
    parent.child = ptr::null_mut();
    if !commit {
        level.shared().abort_nested();
        return Ok(());
    }
    level.shared().commit_nested().map(|()| inherited.append(claims))
}
