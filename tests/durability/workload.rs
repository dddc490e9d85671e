//! Scripts, and running them on a machine. A run checks what the program sees while the power stays on: no
//! returned commit is lost, each error is the system's, and writing resumes or is refused as promised.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use mdbx_store::raw::{self, WalPolicy};
use mdbx_store::{Durability, Env, ErrorKind, ReadTxn, Result};
use parking_lot::Mutex;

use crate::content::{Change, Content};
use crate::machine::{Call, Event, META_PAGES_LEN, Machine, Process};
use crate::platform::{ENOSPC, FileExt};

/// Words of the lock file.
const DURABLE: usize = 24;
const FALLBACK: usize = 25;
const POISONED: usize = 40;

/// What one of the two writing processes does. It opens the database first if need be.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Commit(Durability, Change),
    Abort(Change),
    Sync,
    Close,
    Die,
    /// Takes a snapshot, and checks and releases the last one.
    Read,
    /// A third process opens the database read-only, or closes it.
    Watch,
    /// A sync, while the other process makes deferred commits inside this call.
    SyncAgainstCommits(Call),
    CloseAgainstCommits(Call),
    /// A commit, while the other process syncs inside this call.
    CommitAgainstSync(Durability, Call),
    /// While nobody has the database open, so that only a replay finds the logged commits.
    LoseUnsyncedMetas,
    Checkpoint,
    /// A checkpoint, while the other process makes synced commits inside this call.
    CheckpointAgainstCommits(Call),
    /// A synced commit, while the other process makes a checkpoint inside this call.
    CommitAgainstCheckpoint(Call),
    /// A step in preparing a new WAL, while the other process makes synced commits inside its write.
    PrepareAgainstCommits,
    /// A synced commit, while the other process prepares the WAL inside the write of its record.
    CommitAgainstPreparation,
    /// A commit whose writer cannot see the pins of the synced meta pages.
    CommitWithoutDurablePin(Durability),
    /// A whole compaction in small steps, between which the other process commits now and then.
    Compact {
        scrub: bool,
    },
}

pub type Script = Vec<(usize, Step)>;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub page_size: usize,
    pub write_budget: usize,
    pub sync_interval: Option<Duration>,
    pub log: Option<WalPolicy>,
}

impl Default for Setup {
    fn default() -> Setup {
        Setup { page_size: 4096, write_budget: 1 << 28, sync_interval: None, log: None }
    }
}

impl Setup {
    pub fn any_step(&self, rng: &mut Rng) -> (usize, Step) {
        if self.log.is_some() { any_step_with_a_log(rng) } else { any_step(rng) }
    }

    /// Only with a log can a rival come to need a lock that the call holds.
    fn patience(&self) -> Duration {
        Duration::from_millis(if self.log.is_some() { 20 } else { 60_000 })
    }
}

/// The commits of a run.
struct History {
    attempts: BTreeMap<u64, Arc<Content>>,
    /// The newest commit that returned, or was seen.
    returned: u64,
    rng: Rng,
}

#[derive(Clone)]
struct Opener {
    env: Env,
    process: Arc<Process>,
    machine: Arc<Machine>,
    history: Arc<Mutex<History>>,
}

impl Opener {
    fn transact(&self, change: Change, durability: Option<Durability>, hide_pin: bool) -> Result<()> {
        let mut txn =
            if hide_pin { self.without_durable_pin(|| self.env.write()) } else { self.env.write() }?;
        let (id, mut history) = (txn.id(), self.history.lock());
        assert!(id > history.returned, "commit {} was lost with the power on", history.returned);
        history.returned = id - 1;
        history.attempts.split_off(&id);
        let (mut content, mut rng) = (Content::clone(&history.attempts[&(id - 1)]), history.rng.fork());
        drop(history);
        content.apply(&mut txn, change, &mut rng)?;
        let Some(durability) = durability else { return Ok(()) };
        let content = Arc::new(content);
        self.history.lock().attempts.insert(id, content.clone());
        self.machine.record(Event::Attempt(id, content));
        txn.set_durability(durability);
        txn.commit()?;
        self.history.lock().returned = id;
        let durable = if durability == Durability::Synced { id } else { self.env.info()?.durable_id() };
        self.machine.record(Event::Acknowledged(durable));
        Ok(())
    }

    fn compact(&self, scrub: bool, rival: Option<Opener>) -> Result<()> {
        let mut compaction =
            self.env.compaction()?.scrub(scrub).step_size(32 << 10).wait_for_readers(Duration::ZERO);
        loop {
            // This finishes a dead writer's commit, so that the next id is known.
            self.transact(Change::Random(0), None, false)?;
            let mut history = self.history.lock();
            let (id, turn) = (history.returned + 1, history.rng.usize(..8));
            let content = history.attempts[&(id - 1)].clone();
            history.attempts.insert(id, content.clone());
            drop(history);
            self.machine.record(Event::Attempt(id, content));
            let has_more = compaction.step()?;
            self.machine.record(Event::Acknowledged(self.env.info()?.durable_id()));
            if !has_more {
                return Ok(());
            }
            if let Some((rival, durability)) =
                rival.as_ref().zip([Durability::Synced, Durability::Deferred].get(turn))
            {
                let result = rival.transact(Change::Random(3), Some(*durability), false);
                // A process is found dead only in a step of its own.
                if rival.process.is_dead() {
                    return Ok(());
                }
                result?;
            }
        }
    }

    /// A writer reads the pins when it begins. For that moment the lock file calls the head durable.
    fn without_durable_pin<T>(&self, begin: impl FnOnce() -> T) -> T {
        let (info, words) =
            (self.env.info().unwrap(), [DURABLE, FALLBACK].map(|word| self.machine.lock_word(word)));
        assert_eq!(words[0] >> 1, info.checkpoint_id(), "the lock file's layout has changed");
        let patch = |values: [u64; 2]| {
            for (word, value) in [DURABLE, FALLBACK].into_iter().zip(values) {
                self.machine.patch_lock_file(word as u64 * 8, &value.to_ne_bytes());
            }
        };
        patch([info.commit_id() << 1, info.commit_id()]);
        let begun = begin();
        patch(words);
        begun
    }

    fn make_durable(&self, call: impl FnOnce(Env) -> Result<()>) -> Result<()> {
        let head = self.env.info()?.commit_id();
        call(self.env.clone()).map(|()| self.machine.record(Event::Acknowledged(head)))
    }

    fn read(&self) -> (ReadTxn, Arc<Content>) {
        let (txn, history) = (self.env.read().unwrap(), self.history.lock());
        assert!(txn.id() >= history.returned, "commit {} was lost with the power on", history.returned);
        let content = history.attempts[&txn.id()].clone();
        (txn, content)
    }
}

fn assert_holds((txn, content): &(ReadTxn, Arc<Content>)) {
    assert!(Content::read(txn).unwrap() == **content, "commit {} has the wrong content", txn.id());
}

pub struct Run {
    machine: Arc<Machine>,
    setup: Setup,
    history: Arc<Mutex<History>>,
    /// The two writers, and the watcher.
    openers: [Option<Opener>; 3],
    snapshots: [Option<(ReadTxn, Arc<Content>)>; 3],
}

impl Run {
    /// The database is missing, or will open at this commit.
    pub fn new(machine: &Arc<Machine>, setup: Setup, head: (u64, Arc<Content>), rng: Rng) -> Run {
        let history = History { returned: head.0, attempts: [head].into(), rng };
        let (openers, snapshots) = Default::default();
        Run { machine: machine.clone(), setup, history: Arc::new(history.into()), openers, snapshots }
    }

    /// Ends with the death of whoever still has the database open.
    pub fn play(mut self, script: &[(usize, Step)]) {
        for &(who, step) in script {
            let who = if let Step::Watch = step { 2 } else { who };
            let process =
                self.openers[who].as_ref().map_or_else(|| self.machine.spawn(), |o| o.process.clone());
            let result = self.step(who, &process, step);
            process.end_race();
            self.judge(who, &process, step, result);
            if self.history.lock().rng.u32(..4) == 0 {
                self.machine.record(Event::LockFile(self.machine.lock_file()));
            }
        }
        // A timer may be running, so all must be dead before the first is dropped.
        self.openers.iter().flatten().for_each(|opener| opener.process.kill());
        (0..3).for_each(|who| self.leave(who));
    }

    fn open(&mut self, who: usize, process: &Arc<Process>) -> Result<Opener> {
        if let Some(opener) = &self.openers[who] {
            return Ok(opener.clone());
        }
        let Setup { page_size, write_budget, sync_interval, log } = self.setup;
        let options = process.options().page_size(page_size).write_budget(write_budget);
        let options = options.commit_log(log.is_some()).wal_policy(log.unwrap_or_default());
        let env = options.sync_interval(sync_interval).read_only(who == 2).open(&self.machine.dir)?;
        let (process, machine, history) = (process.clone(), self.machine.clone(), self.history.clone());
        let opener = Opener { env, process, machine, history };
        assert_holds(&opener.read());
        Ok(self.openers[who].insert(opener).clone())
    }

    fn leave(&mut self, who: usize) {
        self.snapshots[who].take().inspect(assert_holds);
        if let Some(Opener { env, process, .. }) = self.openers[who].take() {
            drop(env);
            process.bury();
        }
    }

    fn step(&mut self, who: usize, process: &Arc<Process>, step: Step) -> Result<()> {
        if who == 2 && (self.openers[2].is_some() || !self.machine.dir.join("data.mdb").exists()) {
            self.leave(2);
            return Ok(());
        }
        if let Step::LoseUnsyncedMetas = step {
            let (offset, blank) = (META_PAGES_LEN / 2, vec![0; META_PAGES_LEN as usize / 2]);
            File::options()
                .write(true)
                .open(self.machine.dir.join("data.mdb"))?
                .write_all_at(&blank, offset)?;
            self.machine.record(Event::Write(offset, blank));
            return Ok(());
        }
        let opener = self.open(who, process)?;
        let rival = 1usize.checked_sub(who).and_then(|other| self.openers[other].clone());
        match (step, rival) {
            (Step::Compact { scrub }, rival) => return opener.compact(scrub, rival),
            (Step::SyncAgainstCommits(call) | Step::CloseAgainstCommits(call), Some(rival)) => {
                // Otherwise the rival would wait for the sync lock, to finish a dead writer's commit.
                opener.transact(Change::Random(0), None, false)?;
                let commit = move |_| rival.transact(Change::Random(8), Some(Durability::Deferred), false);
                process.race(call, self.setup.patience(), move || drop((0..3).try_for_each(commit)));
            }
            (Step::CommitAgainstSync(_, call), Some(rival)) => {
                opener.transact(Change::Random(0), None, false)?;
                process.race(call, self.setup.patience(), move || drop(rival.make_durable(|env| env.sync())));
            }
            (Step::CheckpointAgainstCommits(call), Some(rival)) => {
                let commit = move |_| rival.transact(Change::Random(3), Some(Durability::Synced), false);
                process.race(call, self.setup.patience(), move || drop((0..4).try_for_each(commit)));
            }
            (Step::CommitAgainstCheckpoint(call), Some(rival)) => {
                let checkpoint = move || drop(rival.make_durable(|env| raw::checkpoint(&env)));
                process.race(call, self.setup.patience(), checkpoint);
            }
            (Step::PrepareAgainstCommits, Some(rival)) => {
                let commit = move |_| rival.transact(Change::Random(3), Some(Durability::Synced), false);
                process
                    .race(Call::WritePages, self.setup.patience(), move || drop((0..4).try_for_each(commit)));
            }
            (Step::CommitAgainstPreparation, Some(rival)) => {
                process.race(Call::WriteRecord, self.setup.patience(), move || {
                    drop(raw::prepare_wal(&rival.env))
                });
            }
            _ => {}
        }
        match step {
            Step::PrepareAgainstCommits => raw::prepare_wal(&opener.env).map(drop),
            Step::Commit(durability, change) => opener.transact(change, Some(durability), false),
            Step::CommitAgainstSync(durability, _) => {
                opener.transact(Change::Random(8), Some(durability), false)
            }
            Step::CommitAgainstCheckpoint(_) | Step::CommitAgainstPreparation => {
                opener.transact(Change::Random(3), Some(Durability::Synced), false)
            }
            Step::CommitWithoutDurablePin(durability) => {
                opener.transact(Change::Random(8), Some(durability), true)
            }
            Step::Checkpoint | Step::CheckpointAgainstCommits(_) => {
                opener.make_durable(|env| raw::checkpoint(&env))
            }
            Step::Abort(change) => opener.transact(change, None, false),
            Step::Sync | Step::SyncAgainstCommits(_) => opener.make_durable(|env| env.sync()),
            Step::Close | Step::CloseAgainstCommits(_) => opener.make_durable(Env::close),
            Step::LoseUnsyncedMetas | Step::Compact { .. } => unreachable!(),
            Step::Die => {
                process.kill();
                Ok(())
            }
            Step::Read | Step::Watch => {
                self.snapshots[who].replace(opener.read()).inspect(assert_holds);
                Ok(())
            }
        }
    }

    fn judge(&mut self, who: usize, process: &Process, step: Step, result: Result<()>) {
        let failures = self.machine.state().failures.clone();
        let is_race = matches!(
            step,
            Step::SyncAgainstCommits(_)
                | Step::CloseAgainstCommits(_)
                | Step::CommitAgainstSync(..)
                | Step::CheckpointAgainstCommits(_)
                | Step::CommitAgainstCheckpoint(_)
                | Step::PrepareAgainstCommits
                | Step::CommitAgainstPreparation
                | Step::Compact { .. }
        );
        match result {
            _ if process.is_dead() => {}
            // The engine can do without a change of length or a log, and can put off a repair. A rival's failure is the
            // rival's to hear of.
            Ok(()) => assert!(
                is_race
                    || failures.iter().all(|&failure| failure.0 == Call::SetLen
                        || (self.setup.log.is_some() || self.has_recovered(who))
                            && failure == (Call::WritePages, ENOSPC)),
                "{step:?} hid {failures:?}"
            ),
            Err(error) => {
                let is_poisoned = matches!(error.kind(), ErrorKind::EnvPoisoned) && is_race;
                let is_explained =
                    failures.iter().any(|failure| is_poisoned || error.os_code() == Some(failure.1));
                assert!(is_explained, "{step:?} gave {error} after {failures:?}");
                assert!(error.path().is_some(), "{error} names no file");
                if let Some(opener) = &self.openers[who] {
                    assert_holds(&opener.read());
                }
            }
        }
        if process.is_dead() || matches!(step, Step::Close | Step::CloseAgainstCommits(_)) {
            self.leave(who);
            process.bury();
        }
        let failures = std::mem::take(&mut self.machine.state().failures);
        // So does failing to erase a dead writer's record, which looks like any write of a page.
        let poisons = |call| {
            matches!(call, Call::Sync | Call::WriteMeta | Call::WriteRecord)
                || self.setup.log.is_some() && self.machine.lock_word(POISONED) != 0
        };
        if failures.iter().any(|failure| poisons(failure.0)) {
            self.reopen_poisoned();
        }
    }

    fn has_recovered(&self, who: usize) -> bool {
        self.openers[who].as_ref().is_some_and(|opener| opener.env.recovery().is_some())
    }

    fn reopen_poisoned(&mut self) {
        for Opener { env, .. } in self.openers[..2].iter().flatten() {
            for refused in [env.write().map(drop), env.sync(), env.clone().close()] {
                assert!(matches!(refused.unwrap_err().kind(), ErrorKind::EnvPoisoned));
            }
        }
        (0..3).for_each(|who| self.leave(who));
    }
}

/// Any step that needs no special setup.
pub fn any_step(rng: &mut Rng) -> (usize, Step) {
    let durability = if rng.u32(..3) == 0 { Durability::Synced } else { Durability::Deferred };
    let in_sync = if rng.bool() { Call::Sync } else { Call::WriteMeta };
    // A synced commit writes its meta page under the sync lock.
    let in_commit =
        if durability == Durability::Deferred && rng.bool() { Call::WriteMeta } else { Call::WritePages };
    let step = match rng.u32(..24) {
        0..10 => Step::Commit(durability, Change::Random(rng.usize(..16))),
        10 => Step::Commit(durability, Change::Frames),
        11 => Step::Abort(Change::Random(20)),
        12 | 13 => Step::Sync,
        14 | 15 => Step::Close,
        16 => Step::Die,
        17 => Step::Read,
        18 => Step::Watch,
        19 | 20 => Step::SyncAgainstCommits(in_sync),
        21 => Step::CloseAgainstCommits(in_sync),
        _ => Step::CommitAgainstSync(durability, in_commit),
    };
    (rng.usize(..2), step)
}

/// Mostly synced commits, so that a log is made and used between the steps that end or pass it.
fn any_step_with_a_log(rng: &mut Rng) -> (usize, Step) {
    let step = match rng.u32(..35) {
        0..20 => Step::Commit(Durability::Synced, Change::Random(rng.usize(..8))),
        20 => Step::Commit(Durability::Synced, Change::Inflate(rng.usize(..80 << 10))),
        21 => Step::Checkpoint,
        22 | 23 => Step::CheckpointAgainstCommits([Call::Sync, Call::WriteMeta][rng.usize(..2)]),
        24 => Step::CommitAgainstCheckpoint([Call::WritePages, Call::WriteRecord][rng.usize(..2)]),
        25 => Step::Watch,
        26 | 27 => Step::PrepareAgainstCommits,
        28 => Step::CommitAgainstPreparation,
        _ => return any_step(rng),
    };
    (rng.usize(..2), step)
}
