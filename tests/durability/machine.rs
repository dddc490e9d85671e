//! The simulated machine behind the `Disk` seam. The real file plays the page cache, and a log records what
//! the disk was asked to do and what the program was told.

use std::fmt;
use std::fs::{self, File, OpenOptions};
use std::io::{self, IoSlice, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mdbx_store::raw::WalPolicy;
use mdbx_store::{Disk, Durability, Options, SystemDisk};
use parking_lot::{Mutex, MutexGuard};

use crate::content::Content;
use crate::kernel_locks::KernelLocks;
use crate::lock_table::PENDING;
use crate::platform::{EIO, FileExt};

/// The bytes of the four meta pages.
pub const META_PAGES_LEN: u64 = 16 << 10;
/// The WAL's receipt takes the last bytes of the meta pages.
pub const RECEIPT: Range<u64> = META_PAGES_LEN - 16..META_PAGES_LEN;
/// How often to look whether a rival has come to wait.
const POLL: Duration = Duration::from_micros(200);

pub enum Event {
    Write(u64, Vec<u8>),
    SetLen(u64),
    /// A sync ended. It concerns the events before `started_at`.
    Sync {
        started_at: usize,
        failed: bool,
    },
    /// A sync by range ended. It concerns these bytes of the events before `started_at`, and no others.
    SyncRange {
        started_at: usize,
        range: Range<u64>,
        failed: bool,
    },
    /// The data file got its name.
    Linked,
    /// That name, and its directory's, are on disk.
    NameSynced,
    /// A commit of this id and content is about to be made.
    Attempt(u64, Arc<Content>),
    /// A commit has returned.
    Committed {
        durability: Durability,
        is_logged: bool,
        has_cache: bool,
        wal_pages: u64,
    },
    /// The program was told that this commit is durable.
    Acknowledged(u64),
    /// What the lock file held at this moment.
    LockFile(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    WritePages,
    WriteMeta,
    WriteRecord,
    /// The WAL's receipt, which a leader writes after it has published.
    WriteReceipt,
    SetLen,
    Allocate,
    Deallocate,
    /// A sync of the whole file.
    Sync,
    SyncMetas,
    SyncWal,
    SyncDir,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call fails with this code. A write gets half way first.
    Fail(i32),
    /// A write takes only some of its bytes.
    Short,
    /// The call is interrupted by a signal before it does anything.
    Interrupt,
    KillBefore,
    KillAfter,
    /// A write gets half way first.
    KillInside,
    /// Just before the call, the system fails to write back the cache. The next sync on each open file description
    /// reports that. This is how Linux behaves, and it is not simulated on Windows.
    FailWriteback,
    /// The call reports success and does nothing, as if the engine had never made it.
    Omit,
}

pub type Faults = Box<dyn FnMut(Call) -> Option<Fault> + Send>;

#[derive(Default)]
pub struct State {
    pub log: Vec<Event>,
    pub faults: Option<Faults>,
    /// The calls that were failed, with their codes.
    pub failures: Vec<(Call, i32)>,
    /// What the file is to hold once the engine has had the cache dropped.
    pub after_eviction: Option<Vec<u8>>,
    is_linked: bool,
    synced_dirs: [bool; 2],
    race: Option<RaceState>,
    writeback_errors: u64,
    /// Those that somebody has heard of. A description that is opened later reports only the others.
    reported_errors: u64,
}

/// One process has let rivals into a call of its own, and they may not have finished.
#[derive(Clone, Copy)]
struct RaceState {
    /// A process can die only if a single thread is at work in it.
    has_one_rival: bool,
    has_death: bool,
    /// The first process has ended its step.
    is_ending: bool,
}

/// One boot of a machine with one database.
pub struct Machine {
    pub dir: PathBuf,
    boot: AtomicU64,
    state: Mutex<State>,
}

impl Machine {
    pub fn boot(dir: &Path) -> Arc<Machine> {
        static BOOTS: AtomicU64 = AtomicU64::new(1);
        Machine::with_boot_id(dir, BOOTS.fetch_add(1, Relaxed))
    }

    pub fn with_boot_id(dir: &Path, boot: u64) -> Arc<Machine> {
        let exists = dir.join("data.mdb").exists();
        let state = State { is_linked: exists, synced_dirs: [exists; 2], ..State::default() };
        Arc::new(Machine { dir: dir.to_owned(), boot: boot.into(), state: state.into() })
    }

    /// The cache stays, as it does when a container starts.
    pub fn set_boot_id(&self, boot: u64) {
        self.boot.store(boot, Relaxed);
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn record(&self, event: Event) {
        self.state().log.push(event);
    }

    pub fn set_faults(&self, faults: impl FnMut(Call) -> Option<Fault> + Send + 'static) {
        self.state().faults = Some(Box::new(faults));
    }

    /// Calls are counted from 0.
    pub fn fault_at(&self, call: usize, fault: Fault) {
        let mut calls = 0..;
        self.set_faults(move |_| (calls.next() == Some(call)).then_some(fault));
    }

    pub fn lock_file(&self) -> Vec<u8> {
        fs::read(self.dir.join("lock.mdb")).unwrap_or_default()
    }

    /// A word of the lock file's header. See [`lock_table`](crate::lock_table).
    pub fn lock_word(&self, word: usize) -> u64 {
        let mut bytes = [0; 8];
        let _ = File::open(self.dir.join("lock.mdb"))
            .and_then(|file| file.read_exact_at(&mut bytes, word as u64 * 8));
        u64::from_ne_bytes(bytes)
    }

    pub fn set_lock_word(&self, word: usize, value: u64) {
        self.patch_lock_file(word as u64 * 8, &value.to_ne_bytes());
    }

    pub fn patch_lock_file(&self, offset: u64, bytes: &[u8]) {
        if !bytes.is_empty() {
            let file = OpenOptions::new().write(true).open(self.dir.join("lock.mdb")).unwrap();
            file.write_all_at(bytes, offset).unwrap();
        }
    }

    pub fn spawn(self: &Arc<Machine>) -> Arc<Process> {
        let (last_lock_file, locks, races, rivals) = Default::default();
        let errors_before = self.state().reported_errors;
        Arc::new(Process { machine: self.clone(), errors_before, last_lock_file, locks, races, rivals })
    }
}

impl State {
    /// Whether a sync on this description reports a failed write-back. `at_opening` are the errors that it does not.
    /// The engine leaves a description's offset as it is, so that keeps the count, plus one.
    fn reports_error(&mut self, mut file: &File, at_opening: u64) -> io::Result<bool> {
        let known = file.stream_position()?.checked_sub(1).unwrap_or(at_opening);
        file.seek(SeekFrom::Start(self.writeback_errors + 1))?;
        self.reported_errors = self.writeback_errors;
        Ok(known < self.writeback_errors)
    }

    /// Ends a sync that no fault was meant for.
    fn end_sync(&mut self, call: Call, file: &File, at_opening: u64) -> io::Result<()> {
        if cfg!(windows) || !self.reports_error(file, at_opening)? {
            return Ok(());
        }
        self.failures.push((call, EIO));
        Err(io::Error::from_raw_os_error(EIO))
    }
}

type Race = (Call, Duration, Box<dyn FnOnce() + Send>);

/// One connection's way to the disk.
pub struct Process {
    machine: Arc<Machine>,
    errors_before: u64,
    /// The lock file at the moment of death.
    last_lock_file: Mutex<Option<Vec<u8>>>,
    /// With these it can die while a rival is waiting for it.
    pub locks: OnceLock<KernelLocks>,
    races: Mutex<Vec<Race>>,
    rivals: Mutex<Vec<JoinHandle<()>>>,
}

impl Process {
    pub fn options(self: &Arc<Process>) -> Options {
        // No thread makes calls that a script does not expect.
        let policy = WalPolicy { in_background: false, ..WalPolicy::default() };
        Options::new().disk(self.clone()).reader_slots(8).sync_interval(None).wal_policy(policy)
    }

    /// Runs `rival` in the middle of the next such call. The call goes on after `patience`, since it may hold a lock
    /// that the rival wants. A leader's call goes on as soon as the rival's commit is pending. Several rivals start in turn.
    pub fn race(&self, call: Call, patience: Duration, rival: impl FnOnce() + Send + 'static) {
        self.races.lock().push((call, patience, Box::new(rival)));
    }

    /// Comes at the end of a step.
    pub fn end_race(&self) {
        self.races.lock().clear();
        self.join_rivals();
    }

    fn join_rivals(&self) {
        let rivals = std::mem::take(&mut *self.rivals.lock());
        if !rivals.is_empty() {
            self.machine.state().race.iter_mut().for_each(|race| race.is_ending = true);
            let ends = Vec::from_iter(rivals.into_iter().map(JoinHandle::join));
            self.machine.state().race = None;
            ends.into_iter().for_each(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
    }

    fn let_rivals_in(&self, call: Call) {
        let races = Vec::from_iter(self.races.lock().extract_if(.., |race| race.0 == call));
        if races.is_empty() {
            return;
        }
        let has_one_rival = races.len() == 1 && self.races.lock().is_empty();
        self.machine.state().race.get_or_insert(RaceState {
            has_one_rival,
            has_death: false,
            is_ending: false,
        });
        let is_leading = matches!(call, Call::SyncWal | Call::WriteReceipt);
        let mut have_ended = self.rivals.lock().is_empty();
        for (_, patience, rival) in races {
            let ((running, ended), start) = (mpsc::channel::<()>(), Instant::now());
            let pending = self.machine.lock_word(PENDING);
            self.rivals.lock().push(thread::spawn(move || {
                let _running = running;
                rival();
            }));
            while ended.recv_timeout(POLL) == Err(mpsc::RecvTimeoutError::Timeout) {
                let has_died = self.machine.state().race.is_some_and(|race| race.has_death);
                if has_died
                    || start.elapsed() > patience
                    || is_leading && self.machine.lock_word(PENDING) != pending
                {
                    have_ended = false;
                    break;
                }
            }
        }
        if have_ended {
            self.join_rivals();
        }
    }

    fn can_die(&self, state: &State) -> bool {
        state.race.is_none_or(|race| {
            let is_alone = race.has_one_rival || !self.rivals.lock().is_empty();
            is_alone && !race.has_death && self.locks.get().is_some_and(KernelLocks::can_release)
        })
    }

    /// Stands still without its locks until the other process has finished, so that it sees a death and no failure.
    fn die_in_race(&self) {
        self.locks.get().unwrap().release();
        if self.rivals.lock().is_empty() {
            while self.machine.state().race.is_some_and(|race| !race.is_ending) {
                thread::sleep(POLL);
            }
        }
        self.join_rivals();
    }

    pub fn is_dead(&self) -> bool {
        self.last_lock_file.lock().is_some()
    }

    /// From now on its calls do nothing. Drop its environment, then call [`bury`](Self::bury).
    pub fn kill(&self) {
        self.last_lock_file.lock().get_or_insert_with(|| self.machine.lock_file());
    }

    /// Undoes what the engine did to the lock file after the moment of death.
    pub fn bury(&self) {
        self.last_lock_file.lock().iter().for_each(|bytes| self.machine.patch_lock_file(0, bytes));
    }

    /// `perform` gets the fault, if it has a part to play in it.
    fn call(
        &self,
        call: Call,
        perform: impl FnOnce(&mut State, usize, Option<Fault>) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let dead = || Err(io::Error::other("the process is dead"));
        if self.is_dead() {
            return dead();
        }
        let started_at = self.machine.state().log.len();
        self.let_rivals_in(call);
        let mut guard = self.machine.state();
        let state = &mut *guard;
        if !state.is_linked && self.machine.dir.join("data.mdb").exists() {
            state.is_linked = true;
            state.log.push(Event::Linked);
        }
        match state.faults.as_mut().and_then(|faults| faults(call)) {
            Some(Fault::Interrupt) => Err(io::ErrorKind::Interrupted.into()),
            Some(Fault::Omit) => Ok(usize::MAX),
            Some(fault @ Fault::Fail(code)) => {
                perform(state, started_at, Some(fault))?;
                state.failures.push((call, code));
                Err(io::Error::from_raw_os_error(code))
            }
            Some(fault @ (Fault::KillBefore | Fault::KillAfter | Fault::KillInside))
                if self.can_die(state) =>
            {
                if fault != Fault::KillBefore {
                    perform(state, started_at, Some(fault))?;
                }
                if let Some(race) = &mut state.race {
                    race.has_death = true;
                    drop(guard);
                    self.die_in_race();
                }
                self.kill();
                dead()
            }
            // A file that has no name yet is opened anew once it has.
            Some(Fault::FailWriteback) if state.is_linked && cfg!(unix) => {
                state.log.push(Event::Sync { started_at: state.log.len(), failed: true });
                state.writeback_errors += 1;
                perform(state, started_at, None)
            }
            fault => perform(state, started_at, fault.filter(|&fault| fault == Fault::Short)),
        }
    }

    /// Writes to the cache, and gives the number of bytes.
    fn write_as(&self, call: Call, file: &File, offset: u64, mut bytes: Vec<u8>) -> io::Result<usize> {
        let len = bytes.len();
        let perform = |state: &mut State, _, fault| {
            if matches!(fault, Some(Fault::Fail(_) | Fault::Short | Fault::KillInside)) {
                bytes.truncate(len * 3 / 7 + 1);
            }
            file.write_all_at(&bytes, offset)?;
            let written = bytes.len();
            state.log.push(Event::Write(offset, bytes));
            Ok(written)
        };
        self.call(call, perform).map(|written| written.min(len))
    }
}

impl Disk for Process {
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let call = match offset {
            _ if RECEIPT.contains(&offset) => Call::WriteReceipt,
            ..META_PAGES_LEN => Call::WriteMeta,
            _ => Call::WritePages,
        };
        self.write_as(call, file, offset, parts.iter().map(|part| &**part).collect::<Vec<_>>().concat())
    }

    fn write_record(&self, mut file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
        // This description is as old as the connection, which a sync of the WAL through it could not tell.
        if cfg!(unix) && file.stream_position()? == 0 {
            file.seek(SeekFrom::Start(self.errors_before + 1))?;
        }
        self.write_as(Call::WriteRecord, file, offset, bytes.to_vec())
    }

    fn set_len(&self, file: &File, len: u64) -> io::Result<()> {
        let perform = |state: &mut State, _, fault| {
            if !matches!(fault, Some(Fault::Fail(_))) {
                SystemDisk.set_len(file, len)?;
                state.log.push(Event::SetLen(len));
            }
            Ok(0)
        };
        self.call(Call::SetLen, perform).map(drop)
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        let perform = |state: &mut State, started_at, fault| {
            state.log.push(Event::Sync { started_at, failed: matches!(fault, Some(Fault::Fail(_))) });
            if matches!(fault, None | Some(Fault::Short)) {
                state.end_sync(Call::Sync, file, self.errors_before)?;
            }
            Ok(0)
        };
        self.call(Call::Sync, perform).map(drop)
    }

    fn sync_range(&self, file: &File, range: Range<u64>) -> io::Result<()> {
        let call = if range.start < META_PAGES_LEN { Call::SyncMetas } else { Call::SyncWal };
        // A leader opens its description just before its first sync.
        let at_opening =
            if call == Call::SyncWal { self.machine.state().reported_errors } else { self.errors_before };
        let perform = |state: &mut State, started_at, fault| {
            state.log.push(Event::SyncRange {
                started_at,
                range,
                failed: matches!(fault, Some(Fault::Fail(_))),
            });
            if matches!(fault, None | Some(Fault::Short)) {
                state.end_sync(call, file, at_opening)?;
            }
            Ok(0)
        };
        self.call(call, perform).map(drop)
    }

    fn allocate(&self, _: &File, _: Range<u64>) -> io::Result<bool> {
        match self.call(Call::Allocate, |_, _, _| Ok(0)) {
            // The real disk does without, too.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(false),
            result => result.map(|_| true),
        }
    }

    /// A hole reads as zeros, and is no more durable than a write.
    fn deallocate(&self, file: &File, range: Range<u64>) {
        let _ =
            self.write_as(Call::Deallocate, file, range.start, vec![0; (range.end - range.start) as usize]);
    }

    /// It promises nothing, but takes a failure that the next sync would have reported.
    fn write_back(&self, file: &File, _: Range<u64>) -> io::Result<()> {
        self.machine.state().end_sync(Call::Sync, file, self.errors_before)
    }

    fn evict(&self, _: &File) {
        if let Some(disk) = self.machine.state().after_eviction.take() {
            crate::crash::overwrite(&self.machine.dir.join("data.mdb"), &disk);
        }
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let perform = |state: &mut State, _, fault| {
            if !matches!(fault, Some(Fault::Fail(_))) && state.synced_dirs != [true; 2] {
                state.synced_dirs[0] |= dir == self.machine.dir && state.is_linked;
                state.synced_dirs[1] |= Some(dir) == self.machine.dir.parent();
                state.log.extend((state.synced_dirs == [true; 2]).then_some(Event::NameSynced));
            }
            Ok(0)
        };
        self.call(Call::SyncDir, perform).map(drop)
    }

    fn boot_id(&self) -> u64 {
        self.machine.boot.load(Relaxed)
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").finish_non_exhaustive()
    }
}
