//! Cutting the power after each call of a run, and judging what is found on reopening.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use mdbx_store::{Durability, ReadTxn};
use tempfile::TempDir;

use crate::content::{Content, View, noise};
use crate::machine::{Call, Event, Fault, Machine};
use crate::platform::{EIO, FileExt};
use crate::platter::Platter;
use crate::scale::scratch;
use crate::script::{Script, Setup, Step};
use crate::workload::Run;

/// A broken promise.
#[derive(Debug)]
pub enum Breach {
    DoesNotOpen,
    LostCommit,
    WrongContent,
    FailsCheck,
}

pub type Verdict<T = ()> = Result<T, (Breach, String)>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub crashes: u64,
    /// Crashes of a run that began with recovery from an earlier one.
    pub repeated: u64,
    pub rollbacks: u64,
    pub torn_metas: u64,
    pub truncations: u64,
    /// Crashes after which the log was replayed.
    pub replays: u64,
    /// The commits that were played, by route and by durability.
    pub logged: Commits,
    pub paged: Commits,
    /// Logged commits beside a write cache.
    pub cached: u64,
    /// The named snapshots that were compared after crashes: all, and those of readers that replayed in memory.
    pub snapshots: u64,
    pub snapshots_in_private_replays: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Commits {
    pub synced: u64,
    pub deferred: u64,
}

/// A data file that survived a power loss, and the commit that it opens at.
#[derive(Clone, Default)]
struct Start {
    file: Option<Vec<u8>>,
    head: (u64, Arc<Content>),
    /// Holds while the head may still be lost.
    earlier: Option<Promise>,
}

/// What the program knew at a crash.
#[derive(Clone)]
struct Promise {
    attempts: BTreeMap<u64, Arc<Content>>,
    acknowledged: u64,
}

/// Sees each database that has opened rightly after a crash.
type Witness = Box<dyn FnMut(&ReadTxn, &Content)>;

pub struct Simulator {
    _scratch: TempDir,
    dir: PathBuf,
    seed: u64,
    pub rng: Rng,
    pub setup: Setup,
    /// How many different outcomes to try for each moment.
    pub outcomes: usize,
    /// One in this many crashes is followed by a run with more crashes. 0 means none.
    pub repeat_one_in: u32,
    /// One in this many moments after a write of pages is tried. All other moments always are.
    pub thin_out: u32,
    /// The sizes of the write cache that the seeds take in turn, in frames.
    pub frames: &'static [u64],
    pub tally: Tally,
    pub witness: Option<Witness>,
}

/// Overwrites in place, so that an old lock file still names the right inode.
pub fn overwrite(path: &Path, bytes: &[u8]) {
    let file = OpenOptions::new().write(true).create(true).truncate(false).open(path).unwrap();
    file.write_all_at(bytes, 0).and_then(|()| file.set_len(bytes.len() as u64)).unwrap();
}

/// Faults of every kind, on about one call in `one_in`, and more on the few calls that matter most.
pub fn random_faults(mut rng: Rng, one_in: u32) -> impl FnMut(Call) -> Option<Fault> + Send {
    move |call| {
        let faults = [
            Fault::Fail(EIO),
            Fault::KillBefore,
            Fault::KillAfter,
            Fault::KillInside,
            Fault::FailWriteback,
            Fault::Short,
            Fault::Interrupt,
        ];
        let one_in = if call == Call::WritePages { one_in * 4 } else { one_in };
        (rng.u32(..one_in) == 0).then(|| faults[rng.usize(..faults.len())])
    }
}

impl Simulator {
    pub fn new() -> Simulator {
        let scratch = scratch();
        Simulator {
            dir: scratch.path().canonicalize().unwrap().join("db"),
            _scratch: scratch,
            seed: 0,
            rng: Rng::with_seed(0),
            setup: Setup::default(),
            outcomes: 2,
            repeat_one_in: 0,
            thin_out: 1,
            frames: &[8, 0, 3, 40],
            tally: Tally::default(),
            witness: None,
        }
    }

    pub fn reseed(&mut self, seed: u64) {
        (self.seed, self.rng) = (seed, Rng::with_seed(seed));
    }

    /// Plays a script from the creation of the database on, and gives the log.
    pub fn play(&mut self, script: &[(usize, Step)], prepare: impl FnOnce(&Machine)) -> Vec<Event> {
        self.play_from(&Start::default(), script, prepare)
    }

    /// The calls that a script makes, and the length of its log.
    pub fn count_calls(&mut self, script: &[(usize, Step)]) -> (usize, usize) {
        let (sender, calls) = std::sync::mpsc::channel();
        let log =
            self.play(script, |machine| machine.set_faults(move |call| sender.send(call).ok().and(None)));
        (calls.try_iter().count(), log.len())
    }

    fn play_from(
        &mut self,
        start: &Start,
        script: &[(usize, Step)],
        prepare: impl FnOnce(&Machine),
    ) -> Vec<Event> {
        self.place(start.file.as_deref());
        let machine = Machine::boot(&self.dir);
        prepare(&machine);
        let mut setup = self.setup;
        if let Some(policy) = &mut setup.log {
            policy.cache_size = self.frames[self.seed as usize % self.frames.len()] * setup.page_size as u64;
        }
        Run::new(&machine, setup, start.head.clone(), self.rng.fork()).play(script);
        std::mem::take(&mut machine.state().log)
    }

    /// Crashes after each event of a log that [`play`](Self::play) gave, from the position `from` on.
    pub fn crash(&mut self, log: &[Event], from: usize) -> Verdict {
        let verdict = self.crash_from(&Start::default(), log, from, self.repeat_one_in);
        verdict.map_err(|(breach, detail)| (breach, format!("seed {}{detail}", self.seed)))
    }

    fn crash_from(&mut self, start: &Start, log: &[Event], from: usize, repeat_one_in: u32) -> Verdict {
        let mut platter = Platter::new(start.file.clone().unwrap_or_default());
        let of_head = || Promise { attempts: [start.head.clone()].into(), acknowledged: start.head.0 };
        let mut promise = start.earlier.clone().unwrap_or_else(of_head);
        let (mut is_linked, mut is_named, mut len) = (start.file.is_some(), start.file.is_some(), 0);
        let mut lock_files = vec![&[][..]];
        for (position, event) in log.iter().enumerate() {
            platter.follow(position, event, &mut self.rng);
            let mut is_news = true;
            match *event {
                Event::Linked => is_linked = true,
                Event::NameSynced => is_named = true,
                Event::Acknowledged(id) => {
                    is_news = id > promise.acknowledged;
                    promise.acknowledged = promise.acknowledged.max(id);
                }
                Event::Attempt(id, ref content) => {
                    promise.attempts.split_off(&id);
                    promise.attempts.insert(id, content.clone());
                    is_news = false;
                }
                Event::Committed { durability, is_logged, has_cache, .. } => {
                    let commits = if is_logged { &mut self.tally.logged } else { &mut self.tally.paged };
                    *if durability == Durability::Synced {
                        &mut commits.synced
                    } else {
                        &mut commits.deferred
                    } += 1;
                    self.tally.cached += u64::from(is_logged && has_cache);
                    is_news = false;
                }
                Event::LockFile(ref bytes) => {
                    lock_files.push(bytes);
                    is_news = false;
                }
                Event::SetLen(new) => {
                    self.tally.truncations += u64::from(new < std::mem::replace(&mut len, new))
                }
                Event::Write(_, ref bytes) => {
                    is_news = bytes.len() < 4096 || self.rng.u32(..self.thin_out) == 0
                }
                Event::Sync { .. } | Event::SyncRange { .. } => {}
            }
            for _ in 0..if is_news && position >= from { self.outcomes } else { 0 } {
                let exists = is_named || is_linked && self.rng.bool();
                let file = exists.then(|| platter.after_power_loss(&mut self.rng));
                self.crash_once(file, &lock_files, &promise, repeat_one_in).map_err(|(breach, detail)| {
                    (breach, format!(", crash after event {position}{detail}"))
                })?;
            }
        }
        Ok(())
    }

    fn crash_once(
        &mut self,
        file: Option<Vec<u8>>,
        lock_files: &[&[u8]],
        promise: &Promise,
        repeat_one_in: u32,
    ) -> Verdict {
        self.place(file.as_deref());
        if file.is_some() {
            self.spoil_lock_file(lock_files);
        }
        let read_only = file.is_some() && self.rng.u32(..4) == 0;
        let head = self.reopen(promise, read_only)?;
        if repeat_one_in > 0 && self.rng.u32(..repeat_one_in) == 0 {
            let script: Script = (0..4).map(|_| self.setup.any_step(&mut self.rng)).collect();
            // A reader leaves a failure in the lock file. The repair then writes the failed commit's pages again,
            // and a power loss may garble them.
            let earlier = read_only.then(|| promise.clone());
            let (start, faults) = (Start { file, head, earlier }, random_faults(self.rng.fork(), 8));
            let log = self.play_from(&start, &script, |machine| machine.set_faults(faults));
            let before = self.tally;
            self.crash_from(&start, &log, 0, repeat_one_in * 4)?;
            self.tally.repeated = before.repeated + self.tally.crashes - before.crashes;
        }
        Ok(())
    }

    fn place(&self, file: Option<&[u8]>) {
        match file {
            Some(bytes) => {
                fs::create_dir_all(&self.dir).unwrap();
                overwrite(&self.dir.join("data.mdb"), bytes);
            }
            None if self.dir.exists() => fs::remove_dir_all(&self.dir).unwrap(),
            None => {}
        }
    }

    /// The lock file is never synced, so it may be missing, old, cut short or garbled.
    fn spoil_lock_file(&mut self, versions: &[&[u8]]) {
        let (path, rng) = (self.dir.join("lock.mdb"), &mut self.rng);
        let mut bytes = versions[rng.usize(..versions.len())].to_vec();
        match rng.u32(..6) {
            0 => return drop(fs::remove_file(path)),
            1 => bytes.truncate(rng.usize(..=bytes.len())),
            2 => bytes = noise(rng, bytes.len()),
            // All but the words that say whose it is.
            3 => bytes.iter_mut().skip(48).for_each(|byte| *byte = rng.u8(..)),
            _ => {}
        }
        overwrite(&path, &bytes);
    }

    fn reopen(&mut self, promise: &Promise, read_only: bool) -> Verdict<(u64, Arc<Content>)> {
        let breach = |breach, detail: &dyn std::fmt::Display| (breach, format!(": {detail}"));
        let process = Machine::boot(&self.dir).spawn();
        let env = process.options().read_only(read_only).open(&self.dir);
        let env = env.map_err(|error| breach(Breach::DoesNotOpen, &error))?;
        let view = View::open(&env).map_err(|error| breach(Breach::WrongContent, &error))?;
        let (txn, recovery) = (&view.head, env.recovery());
        let (id, torn_metas) = (txn.id(), recovery.map_or(0, |recovery| recovery.damaged_slots()));
        if id < promise.acknowledged {
            return Err(breach(Breach::LostCommit, &format!("at {id}, not {}", promise.acknowledged)));
        }
        let content = view.content().map_err(|error| breach(Breach::WrongContent, &error))?;
        let Some(expected) = promise.attempts.get(&id).filter(|expected| ***expected == content) else {
            return Err(breach(Breach::WrongContent, &format!("commit {id} never held this")));
        };
        // Until a writer mends it, a torn meta page is the one problem that the checker has to report.
        for report in view.all().map(|txn| txn.check().unwrap()) {
            if report.problems().len() != usize::from(read_only && torn_metas > 0) {
                return Err(breach(Breach::FailsCheck, &format!("{:?}", report.problems())));
            }
        }
        assert!(recovery.is_none_or(|recovery| recovery.commit_id() == id));
        self.witness.iter_mut().for_each(|witness| witness(txn, &content));
        self.tally.crashes += 1;
        self.tally.rollbacks += u64::from(recovery.is_some_and(|found| found.rolled_back_from().is_some()));
        self.tally.replays += u64::from(recovery.is_some_and(|found| found.replayed_commits() > 0));
        self.tally.snapshots += content.snapshots.len() as u64;
        if read_only && recovery.is_some_and(|found| found.replayed_commits() > 0) {
            self.tally.snapshots_in_private_replays += content.snapshots.len() as u64;
        }
        self.tally.torn_metas += u64::from(torn_metas > 0);
        Ok((id, expected.clone()))
    }

    /// Plays one script for each seed, and crashes it at every moment.
    pub fn sweep(&mut self, seeds: std::ops::Range<u64>, script: impl Fn(&mut Rng) -> Script) -> Verdict {
        seeds.into_iter().try_for_each(|seed| {
            self.reseed(seed);
            let script = script(&mut self.rng);
            let log = self.play(&script, |_| {});
            self.crash(&log, 0)
        })
    }

    /// Prints the counts under the running test's name.
    pub fn report(&self) -> Tally {
        println!("{}: {:?}", std::thread::current().name().unwrap_or_default(), self.tally);
        assert!(self.tally.crashes > 0);
        self.tally
    }
}
