//! Group commit: waiting, outside the writer lock, until the WAL has been synced past a commit.
//!
//! Whoever finds no sync under way leads one, and publishes all that it covers. The others, of any thread or process, sleep
//! in the sync queue. So there is no thread for the WAL, and a lone caller syncs at once.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;
use std::time::{Duration, Instant};

use super::commit_record::Recorder;
use super::syncer::Syncer;
use super::{Connection, abandoned, meta_pages, waiting};
use crate::error::{ErrorKind, Result};
use crate::lock::{Gate, Wait};
use crate::os;
use crate::page::{CommitId, Meta, Wal};

/// Nothing tells of a death. So whoever waits for a leader, or for a writer to finish its record, looks for one this often.
const LOOK_EVERY: Duration = Duration::from_millis(20);
/// A record takes a few microseconds to write, unless its writer has lost the processor.
const SPINS: u32 = 200;

/// The rest of a commit that has left the writer lock.
#[must_use = "the commit is not durable yet"]
pub struct Publication(pub(super) Option<(Arc<Connection>, Awaited)>);

#[derive(Clone, Copy)]
pub(super) enum Awaited {
    /// A commit that was pending.
    Pending(CommitId),
    /// That, if there is one, and a sync of all commits before it.
    Everything(CommitId),
}

impl Publication {
    /// Returns once the commit, and all that its transaction saw, is as durable as was asked and visible to readers.
    #[inline]
    pub fn wait(self) -> Result<()> {
        let Some((connection, awaited)) = self.0 else { return Ok(()) };
        let (Awaited::Pending(id) | Awaited::Everything(id)) = awaited;
        let finish = || {
            connection.await_publication(id, Wait::Forever)?;
            match awaited {
                Awaited::Pending(_) => connection.background.sync_receipt_soon(&connection),
                Awaited::Everything(_) => connection.sync()?,
            }
            Ok(())
        };
        finish().map_err(|error: crate::error::Error| error.at(connection.path()))
    }

    /// Like [`wait`](Self::wait), and records the time if there is anything to wait for.
    pub fn wait_recorded(self, recorder: &Recorder) -> Result<()> {
        if self.0.is_some() { recorder.sync_wait(|| self.wait()) } else { Ok(()) }
    }
}

impl Connection {
    /// Whether a replay from either synced meta page would lead through all the WAL's records (invariant 18).
    #[inline]
    pub(super) fn is_wal_anchored(&self) -> bool {
        self.table().write_back().last_paged() <= self.table().sync_state().fallback()
    }

    /// Returns once a commit has been published. The error is `Busy` if the wait runs out.
    pub(super) fn await_publication(&self, id: CommitId, wait: Wait) -> Result<()> {
        let is_published = self.sync_wal_until(id, wait, || self.head_id() >= id)?;
        debug_assert!(is_published, "a commit is pending only in an anchored WAL");
        Ok(())
    }

    /// Has the WAL synced past commit `id`, until `is_over`. Returns `false` if that cannot make the newest commit durable.
    pub(super) fn sync_wal_until(
        &self,
        id: CommitId,
        wait: Wait,
        is_over: impl Fn() -> bool,
    ) -> Result<bool> {
        if !self.may_lead.load(Acquire) {
            self.prepare_to_lead(wait, &is_over)?;
        }
        let mut called_at = None;
        let result = self.lead_or_sleep(id, wait, is_over, &mut called_at);
        // The last leader may have counted on this caller to lead next.
        if let Some(gate) = called_at.filter(|_| self.table().group_commit().leader().is_none()) {
            gate.open(os::wake_all);
        }
        result
    }

    /// A new description is not told of a failed write-back that another has been told of. If that was a holder of the sync
    /// lock, it has poisoned the database by the time that it lets go.
    #[cold]
    fn prepare_to_lead(&self, wait: Wait, is_over: impl Fn() -> bool) -> Result<()> {
        let (since, mut has_told) = (Instant::now(), false);
        while !is_over() {
            self.file.for_wal();
            self.refuse_stale()?;
            match Syncer::lock(self, Wait::Until(Instant::now() + wait.left().min(LOOK_EVERY))) {
                Ok(_) => {
                    self.may_lead.store(true, Release);
                    break;
                }
                Err(error) if matches!(error.kind(), ErrorKind::Busy(_)) && !wait.left().is_zero() => {
                    has_told = has_told || self.activity().tell_of_syncer(since.elapsed())?;
                }
                Err(error) => return if is_over() { Ok(()) } else { Err(error) },
            }
        }
        Ok(())
    }

    /// Leaves in `called_at` the gate at which it last slept, if it waited there for a later round and has not led since.
    fn lead_or_sleep<'c>(
        &'c self,
        id: CommitId,
        wait: Wait,
        is_over: impl Fn() -> bool,
        called_at: &mut Option<Gate<'c>>,
    ) -> Result<bool> {
        let (table, owner) = (self.table(), self.locks.owner());
        let (group, mut waiting_since, mut has_told) = (table.group_commit(), None, false);
        while !is_over() {
            if let Err(error) = self.check_writable() {
                // The commit may have been published between the two looks.
                return if is_over() { Ok(true) } else { Err(error) };
            }
            if group.try_lead(owner) {
                let led = if is_over() { Ok(true) } else { self.lead() };
                *called_at = None;
                self.end_round(owner);
                if !led? {
                    return Ok(false);
                }
                continue;
            }
            let waited = waiting_since.get_or_insert_with(Instant::now).elapsed();
            if let Some(leader) = group.leader().filter(|_| waited >= LOOK_EVERY || wait.left().is_zero()) {
                if self.locks.if_dead(leader, || group.stop_leading(leader))?.is_some() {
                    continue;
                }
                if wait.left().is_zero() {
                    return Err(ErrorKind::Busy("another connection is syncing".into()).into());
                }
                has_told = has_told || self.activity().tell_of_leader(waited)?;
            }
            let mut is_covered = false;
            let covers = || {
                is_covered = group.pinned() >= Some(id.0);
                is_covered
            };
            if let Some((gate, value)) =
                table.sync_queue().listen(covers, || is_over() || group.leader().is_none())
            {
                *called_at = (!is_covered).then_some(gate);
                os::sleep_on(gate.word(), value, wait.left().clamp(Duration::from_micros(1), LOOK_EVERY))?;
            }
        }
        Ok(true)
    }

    /// The next leader is woken first, so that the disk is not left idle.
    fn end_round(&self, owner: u16) {
        let (table, group) = (self.table(), self.table().group_commit());
        group.unpin();
        let [own, next] = table.sync_queue().end_round();
        group.stop_leading(owner);
        next.call_one(os::wake_one);
        own.open(os::wake_all);
        waiting::notify(table);
    }

    /// Syncs the WAL, and publishes the newest commit that this makes durable.
    fn lead(&self) -> Result<bool> {
        let (table, mut record) = (self.table(), Vec::new());
        self.activity().note_leader();
        self.refuse_stale()?;
        let sealed = self.seal(&mut record)?;
        let Some(wal) = sealed.wal.filter(|_| self.is_wal_anchored()) else { return Ok(false) };
        self.sync_wal(&wal)?;
        // Another sync may have failed meanwhile.
        self.check_writable()?;
        table.sync_state().note_logged(sealed.id.0);
        if sealed.id > self.head_id() {
            table.head().publish(table.head().version(), sealed.id.0, &record);
        }
        // This write also tells those who watch the file that there is a commit to read.
        self.or_poison(self.file().write(meta_pages::RECEIPT_OFFSET, &wal.receipt(sealed.id)))?;
        Ok(true)
    }

    /// Ends the WAL's last block, and returns the newest commit whose record lies before that.
    fn seal(&self, record: &mut Vec<u8>) -> Result<Meta> {
        let (table, mut tries, mut last_look) = (self.table(), 0, None);
        while !table.group_commit().try_seal(&table.head(), record) {
            self.check_writable()?;
            tries += 1;
            if tries < SPINS {
                std::hint::spin_loop();
            } else if tries < 2 * SPINS {
                thread::yield_now();
            } else if last_look.is_none_or(|last: Instant| last.elapsed() >= LOOK_EVERY) {
                last_look = Some(Instant::now());
                abandoned::with_writer_lock(self, Duration::ZERO, Wait::Forever, || Ok(()))?;
            } else {
                thread::sleep(Duration::from_micros(100));
            }
        }
        self.decode_published(record)
    }

    /// Syncs the WAL's range of the file, through a description that only leaders use. A process that may no longer open
    /// one shares that of the sync lock's holders.
    fn sync_wal(&self, wal: &Wal) -> Result<()> {
        let range = wal.bytes(self.page_size());
        match self.file.for_wal() {
            Some(file) => self.or_poison(self.activity().timing_sync(|| file.sync_range(range))),
            None => Syncer::lock(self, Wait::Forever)?.sync_range(range),
        }
    }
}
