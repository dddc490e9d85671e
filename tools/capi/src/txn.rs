//! The object behind `MDB_txn`.

use std::ffi::{c_uint, c_void};
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mdbx_store::raw::ThreadSlots;

use crate::abi::*;
use crate::code::{BAD_TXN, INVALID_ARGUMENT, READ_ONLY, Result, require};
use crate::custody::{self, Custody};
use crate::dialect::Dialect;
use crate::env::{Database, EnvState};
use crate::handles::{Claim, Handle, Owner};
use crate::read::Reading;
use crate::spares::Shelf;
use crate::tenancy::{self, Releasable, Tenancy};
use crate::threads::{self, Notice};
use crate::tickets::Ticket;
use crate::write::{Common, Writing};

/// `MDB_env`. It keeps finished transactions for reuse, and each transaction points back at it.
pub struct Environment {
    /// The pools come first, so that no snapshot is left when the engine closes.
    spares: ThreadSlots<Shelf<Txn>>,
    spare_writer: Shelf<Txn>,
    state: EnvState,
    _notice: Notice,
}

impl Environment {
    pub(crate) fn new(dialect: Dialect) -> Environment {
        let (state, _notice) = (EnvState::new(dialect), Notice::new(thread_ends));
        Environment { spares: ThreadSlots::default(), spare_writer: Shelf::default(), state, _notice }
    }
}

impl Deref for Environment {
    type Target = EnvState;

    #[inline]
    fn deref(&self) -> &EnvState {
        &self.state
    }
}

unsafe extern "C" fn thread_ends(_value: *mut c_void) {
    tenancy::thread_ends(threads::current());
    custody::thread_ends(threads::current());
}

/// `MDB_txn`.
pub struct Txn {
    /// These really last until the environment is closed, which ends the use of its transactions.
    pub(crate) env: &'static Environment,
    pub(crate) database: &'static Database,
    /// Only a read transaction that is not nested has one. It is dropped before the snapshot.
    tenancy: Option<Tenancy>,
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
    pub writing: NonNull<Writing<'static>>,
    /// That part of it which any thread may use.
    common: NonNull<Common>,
    custody: Arc<Custody>,
    parent: *mut Txn,
    child: *mut Txn,
    /// Those that were opened in it and are not closed. They end with it.
    pub cursors: Vec<Ticket>,
}

impl Drop for Level {
    fn drop(&mut self) {
        if self.parent.is_null() {
            custody::forget(self.writing);
            // SAFETY: this is the outermost level, which owns the box, and the last to use it.
            drop(unsafe { Box::from_raw(self.writing.as_ptr()) });
        }
    }
}

impl Level {
    #[inline]
    pub fn custody(&self) -> &Custody {
        &self.custody
    }

    /// The state that all levels share.
    #[inline]
    pub fn shared(&mut self) -> &mut Writing<'static> {
        self.custody().enter();
        // SAFETY: the outermost level outlives the others, and one call at a time uses any of them.
        unsafe { self.writing.as_mut() }
    }

    /// The same, unless this level has a child or has failed.
    #[inline]
    pub fn innermost(&mut self) -> Result<&mut Writing<'static>> {
        require(self.child.is_null(), BAD_TXN)?;
        let writing = self.shared();
        writing.check().map(|()| writing)
    }
}

impl Txn {
    fn new(env: &'static Environment, mut kind: Kind) -> Result<Box<Txn>> {
        let owner = match &mut kind {
            Kind::Read(reading) => reading.owner(),
            Kind::Write(level) => level.shared().owner(),
        };
        Ok(Box::new(Txn { env, database: env.database()?, tenancy: None, owner, claims: Vec::new(), kind }))
    }

    #[inline]
    pub(crate) fn begin_read(env: &'static Environment) -> Result<Box<Txn>> {
        match env.spares.home().take() {
            Some(mut spare) => spare.renew().map(|()| spare),
            None => {
                let mut txn = Txn::new(env, Kind::Read(Reading::new(env)?))?;
                // SAFETY: the transaction never leaves its box.
                txn.tenancy = Some(unsafe { Tenancy::new(env, &raw mut *txn) });
                txn.tie_to_thread();
                Ok(txn)
            }
        }
    }

    /// LMDB ties a reader slot to a thread only if it has a lock file, and the caller has not asked otherwise.
    #[inline]
    fn tie_to_thread(&self) {
        if self.env.flags() & (MDB_NOTLS | MDB_NOLOCK) == 0 {
            self.tenancy.iter().for_each(Tenancy::tie);
        }
    }

    pub(crate) fn begin_write(env: &'static Environment, flags: c_uint) -> Result<Box<Txn>> {
        let mut txn = match env.spare_writer.take() {
            Some(spare) => spare,
            None => {
                let writing = Box::leak(Box::new(Writing::new(env)?));
                let (owned, writing) = (writing.common().clone(), NonNull::from(writing));
                let (common, custody) = (NonNull::from(&*owned), Arc::<Custody>::default());
                // SAFETY: the level takes it off the list before it frees the box, and enters before each use.
                unsafe { custody::register(env, writing, owned, custody.clone()) };
                let (parent, child) = (ptr::null_mut(), ptr::null_mut());
                Txn::new(
                    env,
                    Kind::Write(Level { writing, common, custody, parent, child, cursors: Vec::new() }),
                )?
            }
        };
        let Kind::Write(level) = &mut txn.kind else { unreachable!("a spare writer writes") };
        level.custody().begin();
        level.shared().begin(flags).inspect_err(|_| level.custody().end())?;
        if txn.database.main_order.load(Relaxed) != 0
            && let Err(code) = txn.take_main_order()
        {
            return txn.finish(false).and(Err(code));
        }
        Ok(txn)
    }

    /// # Safety
    /// `parent` is a live transaction.
    pub(crate) unsafe fn begin_nested_write(parent: *mut Txn) -> Result<*mut Txn> {
        // SAFETY: as the caller promised.
        let Txn { env, kind: Kind::Write(level), .. } = (unsafe { &mut *parent }) else {
            return Err(INVALID_ARGUMENT);
        };
        level.innermost()?.begin_nested()?;
        let (writing, common, custody) = (level.writing, level.common, level.custody.clone());
        let nested = Level { writing, common, custody, parent, child: ptr::null_mut(), cursors: Vec::new() };
        level.child = Box::into_raw(Txn::new(env, Kind::Write(nested))?);
        Ok(level.child)
    }

    /// # Safety
    /// `parent` is a live transaction. Other threads may be making this same call, and no other.
    pub(crate) unsafe fn begin_nested_read(parent: *const Txn) -> Result<*mut Txn> {
        // SAFETY: as the caller promised.
        let Txn { env, owner, kind: Kind::Write(level), .. } = (unsafe { &*parent }) else {
            return Err(INVALID_ARGUMENT);
        };
        require(level.child.is_null(), BAD_TXN)?;
        level.custody().enter();
        // SAFETY: both last as long as the outermost level, and `add_reader` lets in one thread at a time.
        unsafe { level.common.as_ref() }
            .add_reader(|is_first| {
                // SAFETY: as above.
                let writing = unsafe { &mut *level.writing.as_ptr() };
                if is_first {
                    writing.check()?;
                    writing.has_lent = true;
                }
                Txn::new(env, Kind::Read(Reading::nested(writing.common().clone(), *owner)))
                    .map(|txn| Box::into_raw(txn).cast())
            })
            .map(<*mut c_void>::cast)
    }

    /// The last of the write transactions that are nested in `txn`, or else itself.
    ///
    /// # Safety
    /// `txn` is a live transaction.
    #[inline]
    pub(crate) unsafe fn innermost(mut txn: *mut Txn) -> *mut Txn {
        // SAFETY: it is live, and so is each of its descendants.
        while let Kind::Write(level) = unsafe { &(*txn).kind }
            && !level.child.is_null()
        {
            txn = level.child;
        }
        txn
    }

    /// Ends a transaction and those nested in it. It frees them whatever the result, but for nested readers.
    ///
    /// # Safety
    /// `txn` is a live transaction, and is not used again.
    #[inline]
    pub(crate) unsafe fn end(txn: *mut Txn, commit: bool) -> Result {
        // SAFETY: `txn` is a live box, and so is each of its descendants. Each is taken once, the innermost first.
        unsafe {
            let (mut innermost, mut result) = (Txn::innermost(txn), Ok(()));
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

    /// It has no child that writes.
    #[inline]
    fn finish(mut self: Box<Txn>, commit: bool) -> Result {
        self.tenancy.iter().for_each(Tenancy::untie);
        let result = match &mut self.kind {
            Kind::Read(reading) if reading.is_closed() => return Ok(()),
            Kind::Read(reading) => {
                reading.reset();
                Ok(())
            }
            Kind::Write(level) => finish_write(level, commit, &mut self.claims),
        };
        self.settle_claims(commit && result.is_ok());
        match &self.kind {
            Kind::Read(reading) => match reading.parent() {
                None => self.env.spares.home().put(self),
                Some(parent) => parent.remove_reader(ptr::from_ref(&*self).cast()),
            },
            Kind::Write(level) if level.parent.is_null() => self.env.spare_writer.put(self),
            Kind::Write(_) => {}
        }
        result
    }

    #[inline]
    fn settle_claims(&mut self, is_committed: bool) {
        while let Some(claim) = self.claims.pop() {
            self.database.handles.settle(claim, is_committed);
        }
    }

    /// As in LMDB, this does nothing to a nested transaction.
    #[inline]
    pub(crate) fn reset(&mut self) {
        self.tenancy.iter().for_each(Tenancy::untie);
        self.release_snapshot();
    }

    #[inline]
    fn stop_reading(&mut self) {
        if let Kind::Read(reading) = &mut self.kind {
            reading.reset();
            self.settle_claims(false);
        }
    }

    #[inline]
    pub(crate) fn renew(&mut self) -> Result {
        let Kind::Read(reading) = &mut self.kind else { return Err(INVALID_ARGUMENT) };
        require(reading.txn().is_err(), INVALID_ARGUMENT)?;
        reading.renew(self.env).map(|()| self.tie_to_thread())
    }

    pub(crate) fn id(&mut self) -> u64 {
        match &mut self.kind {
            Kind::Read(reading) => reading.id,
            Kind::Write(level) => level.shared().txn_unless_abandoned().map_or(0, mdbx_store::Txn::id),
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
        let writing = self.unchecked_writing()?;
        writing.check().map(|()| writing)
    }

    /// The same, for a caller that will [check](Writing::check) it if need be.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn unchecked_writing(&mut self) -> Result<&mut Writing<'static>> {
        match &mut self.kind {
            Kind::Read(reading) => Err(if reading.txn().is_ok() { READ_ONLY } else { INVALID_ARGUMENT }),
            Kind::Write(level) => require(level.child.is_null(), BAD_TXN).map(|()| level.shared()),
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

impl Releasable for Txn {
    #[inline]
    fn release_snapshot(&mut self) {
        if let Kind::Read(reading) = &self.kind
            && reading.parent().is_none()
        {
            // SAFETY: the list is this transaction's own, and the snapshot is released only afterwards.
            unsafe { reading.cursors.save_places(reading.stamp, reading.id) };
            self.stop_reading();
        }
    }

    fn leave_environment(&mut self) {
        if let Kind::Read(reading) = &mut self.kind {
            self.claims.clear();
            reading.close();
        }
    }
}

/// A child that commits hands its claims to its parent.
fn finish_write(level: &mut Level, commit: bool, claims: &mut Vec<Claim>) -> Result {
    if level.shared().common().has_readers() {
        // They should have ended first. Now each refuses all calls, until its owner ends it.
        for reader in level.shared().common().take_readers() {
            // SAFETY: a listed reader is live, and nobody uses it while its parent ends.
            unsafe { &mut *reader.cast::<Txn>() }.stop_reading();
        }
    }
    while let Some(ticket) = level.cursors.pop() {
        ticket.redeem().into_iter().for_each(|cursor| level.shared().close_cursor(cursor.id));
    }
    // SAFETY: a parent outlives its child.
    let Some(Txn { kind: Kind::Write(parent), claims: inherited, .. }) = (unsafe { level.parent.as_mut() })
    else {
        let ended = level.shared().end(commit);
        level.custody().end();
        return ended;
    };
    parent.child = ptr::null_mut();
    if !commit {
        level.shared().abort_nested();
        return Ok(());
    }
    level.shared().commit_nested().map(|()| inherited.append(claims))
}
