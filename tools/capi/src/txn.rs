//! `MDB_txn` and `MDB_env`, which point at each other: beginning, nesting, ending and reusing transactions.

use std::ffi::{c_uint, c_void};
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mdbx_store::raw::ThreadSlots;

use crate::abi::*;
use crate::code::{BAD_TXN, INVALID_ARGUMENT, READ_ONLY, Result, require};
use crate::cursor_handle::CursorHandle;
use crate::env::{Database, EnvState};
use crate::handles::{Claim, Handle, Handles, Owner};
use crate::orphans::{self, WriterThreads};
use crate::pool_slot::PoolSlot;
use crate::read::ReadState;
use crate::reader_registry::{self, ReaderRegistration, Releasable};
use crate::threads::{self, ExitHook};
use crate::variant::LmdbVariant;
use crate::write::{SharedWriter, WriteState};

/// `MDB_env`. It keeps finished transactions for reuse, and each transaction points back at it.
pub struct Environment {
    /// The pools come first, so that no snapshot is left when the engine closes.
    read_pool: ThreadSlots<PoolSlot<Txn>>,
    write_pool: PoolSlot<Txn>,
    state: EnvState,
    _exit_hook: ExitHook,
}

impl Environment {
    pub(crate) fn new(variant: LmdbVariant) -> Environment {
        let (state, _exit_hook) = (EnvState::new(variant), ExitHook::new(thread_ends));
        Environment { read_pool: ThreadSlots::default(), write_pool: PoolSlot::default(), state, _exit_hook }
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
    reader_registry::thread_ends(threads::current());
    orphans::thread_ends(threads::current());
}

/// `MDB_txn`.
pub struct Txn {
    /// These really last until the environment is closed, which ends the use of its transactions.
    pub(crate) env: &'static Environment,
    pub(crate) database: &'static Database,
    /// Only a read transaction that is not nested has one. It is dropped before the snapshot.
    registration: Option<ReaderRegistration>,
    pub(crate) owner: Owner,
    pub(crate) claims: Vec<Claim>,
    pub(crate) kind: Kind,
}

pub enum Kind {
    Read(ReadState),
    Write(Level),
}

/// A write transaction's place among those nested in one another.
pub struct Level {
    /// A box that the outermost owns.
    pub writing: NonNull<WriteState<'static>>,
    /// That part of it which any thread may use.
    shared_writer: NonNull<SharedWriter>,
    writer_threads: Arc<WriterThreads>,
    parent: *mut Txn,
    child: *mut Txn,
    /// Those that were opened in it and are not closed. They end with it.
    pub cursors: Vec<CursorHandle>,
}

impl Drop for Level {
    fn drop(&mut self) {
        if self.parent.is_null() {
            orphans::forget(self.writing);
            // SAFETY: this is the outermost level, which owns the box, and the last to use it.
            drop(unsafe { Box::from_raw(self.writing.as_ptr()) });
        }
    }
}

impl Level {
    #[inline]
    pub fn writer_threads(&self) -> &WriterThreads {
        &self.writer_threads
    }

    /// The state that all levels share.
    #[inline]
    pub fn shared(&mut self) -> &mut WriteState<'static> {
        self.writer_threads().enter();
        // SAFETY: the outermost level outlives the others, and one call at a time uses any of them.
        unsafe { self.writing.as_mut() }
    }

    /// Returns the shared state, unless this level has a child or has failed.
    #[inline]
    pub fn innermost(&mut self) -> Result<&mut WriteState<'static>> {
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
        Ok(Box::new(Txn {
            env,
            database: env.database()?,
            registration: None,
            owner,
            claims: Vec::new(),
            kind,
        }))
    }

    #[inline]
    pub(crate) fn begin_read(env: &'static Environment) -> Result<Box<Txn>> {
        match env.read_pool.home().take() {
            Some(mut pooled) => pooled.renew().map(|()| pooled),
            None => {
                let mut txn = Txn::new(env, Kind::Read(ReadState::new(env)?))?;
                // SAFETY: the transaction never leaves its box.
                txn.registration = Some(unsafe { ReaderRegistration::new(env, &raw mut *txn) });
                txn.tie_to_thread();
                Ok(txn)
            }
        }
    }

    /// LMDB ties a reader slot to a thread only if it has a lock file, and the caller has not asked otherwise.
    #[inline]
    fn tie_to_thread(&self) {
        if self.env.flags() & (MDB_NOTLS | MDB_NOLOCK) == 0 {
            self.registration.iter().for_each(ReaderRegistration::tie);
        }
    }

    pub(crate) fn begin_write(env: &'static Environment, flags: c_uint) -> Result<Box<Txn>> {
        let mut txn = match env.write_pool.take() {
            Some(pooled) => pooled,
            None => {
                let writing = Box::leak(Box::new(WriteState::new(env)?));
                let (owned, writing) = (writing.shared_writer().clone(), NonNull::from(writing));
                let (shared_writer, writer_threads) =
                    (NonNull::from(&*owned), Arc::<WriterThreads>::default());
                // SAFETY: the level takes it off the list before it frees the box, and enters before each use.
                unsafe { orphans::register(env, writing, owned, writer_threads.clone()) };
                let (parent, child) = (ptr::null_mut(), ptr::null_mut());
                Txn::new(
                    env,
                    Kind::Write(Level {
                        writing,
                        shared_writer,
                        writer_threads,
                        parent,
                        child,
                        cursors: Vec::new(),
                    }),
                )?
            }
        };
        let Kind::Write(level) = &mut txn.kind else {
            unreachable!("the write pool holds only write transactions")
        };
        level.writer_threads().begin();
        level.shared().begin(flags).inspect_err(|_| level.writer_threads().end())?;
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
        let (writing, shared_writer, writer_threads) =
            (level.writing, level.shared_writer, level.writer_threads.clone());
        let nested = Level {
            writing,
            shared_writer,
            writer_threads,
            parent,
            child: ptr::null_mut(),
            cursors: Vec::new(),
        };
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
        level.writer_threads().enter();
        // SAFETY: both last as long as the outermost level, and `add_reader` lets in one thread at a time.
        unsafe { level.shared_writer.as_ref() }
            .add_reader(|is_first| {
                // SAFETY: as above.
                let writing = unsafe { &mut *level.writing.as_ptr() };
                if is_first {
                    writing.check()?;
                    writing.has_lent = true;
                }
                Txn::new(env, Kind::Read(ReadState::nested(writing.shared_writer().clone(), *owner)))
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
        self.registration.iter().for_each(ReaderRegistration::untie);
        let result = match &mut self.kind {
            Kind::Read(reading) if reading.is_closed() => return Ok(()),
            Kind::Read(reading) => {
                reading.reset();
                Ok(())
            }
            Kind::Write(level) => finish_write(level, commit, &self.database.handles, &mut self.claims),
        };
        self.settle_claims(commit && result.is_ok());
        match &self.kind {
            Kind::Read(reading) => match reading.parent() {
                None => self.env.read_pool.home().put(self),
                Some(parent) => parent.remove_reader(ptr::from_ref(&*self).cast()),
            },
            Kind::Write(level) if level.parent.is_null() => self.env.write_pool.put(self),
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
        self.registration.iter().for_each(ReaderRegistration::untie);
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
    pub(crate) fn writing(&mut self) -> Result<&mut WriteState<'static>> {
        let writing = self.unchecked_writing()?;
        writing.check().map(|()| writing)
    }

    /// Like [`writing`](Self::writing), for a caller that will [check](WriteState::check) it if need be.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn unchecked_writing(&mut self) -> Result<&mut WriteState<'static>> {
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
            unsafe { reading.cursors.save_places(reading.generation, reading.id) };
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
fn finish_write(level: &mut Level, commit: bool, handles: &Handles, claims: &mut Vec<Claim>) -> Result {
    if level.shared().shared_writer().has_readers() {
        // They should have ended first. Now each refuses all calls, until its owner ends it.
        for reader in level.shared().shared_writer().take_readers() {
            // SAFETY: a listed reader is live, and nobody uses it while its parent ends.
            unsafe { &mut *reader.cast::<Txn>() }.stop_reading();
        }
    }
    while let Some(handle) = level.cursors.pop() {
        handle.release().into_iter().for_each(|cursor| level.shared().close_cursor(cursor.id));
    }
    // SAFETY: a parent outlives its child.
    let Some(Txn { kind: Kind::Write(parent), claims: inherited, .. }) = (unsafe { level.parent.as_mut() })
    else {
        claims.iter_mut().filter(|_| commit).for_each(|claim| handles.share(claim));
        let ended = level.shared().end(commit);
        level.writer_threads().end();
        return ended;
    };
    parent.child = ptr::null_mut();
    if !commit {
        level.shared().abort_nested();
        return Ok(());
    }
    level.shared().commit_nested().map(|()| inherited.append(claims))
}
