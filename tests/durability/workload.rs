//! Running a script on a machine. A run checks what the program sees while the power stays on: no
//! returned commit is lost, each error is the system's, and writing resumes or is refused as promised.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use mdbx_store::raw;
use mdbx_store::{Durability, Env, ErrorKind, Result, WriteTxn};
use parking_lot::Mutex;

use crate::content::{Change, Content, View};
use crate::kernel_locks::KernelLocks;
use crate::lock_table::{
    self, APPEND, CHECKPOINT, FALLBACK, HEAD, ID_MASK, LEADERS_PIN, POISONED, SEALED, WRITTEN_BACK,
};
use crate::machine::{Call, Event, META_PAGES_LEN, Machine, Process};
use crate::platform::{ENOSPC, FileExt};
use crate::script::{Follower, Safeguard, Setup, Step};

/// The commits of a run.
struct History {
    attempts: BTreeMap<u64, Arc<Content>>,
    /// The newest commit that returned, or was seen.
    returned: u64,
    /// The attempts that are to be synced.
    synced: BTreeSet<u64>,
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
    fn transact(&self, change: Change, durability: Option<Durability>) -> Result<()> {
        self.finish(self.env.write()?, change, durability)
    }

    /// Makes a change, and commits it if it has a durability.
    fn finish(&self, mut txn: WriteTxn<'_>, change: Change, durability: Option<Durability>) -> Result<()> {
        let (id, mut history) = (txn.id(), self.history.lock());
        assert!(id > history.returned, "commit {} was lost with the power on", history.returned);
        // The commit before this one may be pending, and is not promised yet.
        history.returned = history.returned.max(self.head());
        history.attempts.split_off(&id);
        history.synced.split_off(&id);
        let (mut content, mut rng) = (Content::clone(&history.attempts[&(id - 1)]), history.rng.fork());
        drop(history);
        content.apply(&mut txn, change, &mut rng)?;
        let Some(durability) = durability else {
            drop(txn);
            self.note_returned(self.head());
            return Ok(());
        };
        let (content, mut history) = (Arc::new(content), self.history.lock());
        history.attempts.insert(id, content.clone());
        history.synced.extend((durability == Durability::Synced).then_some(id));
        drop(history);
        self.machine.record(Event::Attempt(id, content));
        txn.set_durability(durability);
        txn.commit()?;
        self.note_returned(id);
        let is_logged = self.machine.lock_word(lock_table::LAST_PAGED) < id;
        let has_cache = self.machine.lock_word(lock_table::CACHE_FRAMES) > 0;
        let info = self.env.info()?;
        self.machine.record(Event::Committed {
            durability,
            is_logged,
            has_cache,
            wal_pages: info.log_pages(),
        });
        let durable = if durability == Durability::Synced { id } else { info.durable_id() };
        self.machine.record(Event::Acknowledged(durable));
        Ok(())
    }

    /// Unlike [`Env::info`], this never waits for a pending commit.
    fn head(&self) -> u64 {
        self.machine.lock_word(HEAD) & ID_MASK
    }

    fn note_returned(&self, id: u64) {
        let history = &mut *self.history.lock();
        history.returned = history.returned.max(id);
    }

    fn commits(&self, count: usize, change: Change, durability: Durability) {
        let _ = (0..count).try_for_each(|_| self.transact(change, Some(durability)));
    }

    fn follow(&self, follower: Follower) -> Result<()> {
        match follower {
            Follower::Commit(durability, change) => self.transact(change, Some(durability))?,
            Follower::CommitNothing => {
                let txn = self.env.write()?;
                let seen = txn.id() - 1;
                txn.commit()?;
                self.note_returned(seen);
                self.machine.record(Event::Acknowledged(seen));
            }
            Follower::Read | Follower::ReadAfterPublication => {
                let snapshot = self.read();
                if self.history.lock().synced.contains(&snapshot.0.head.id()) {
                    self.machine.record(Event::Acknowledged(snapshot.0.head.id()));
                }
                assert_holds(&snapshot);
            }
            Follower::Checkpoint => self.make_durable(|env| raw::checkpoint(&env))?,
            Follower::Close => self.make_durable(Env::close)?,
            Follower::Unpin => {
                assert_ne!(self.machine.lock_word(LEADERS_PIN), 0, "the lock file's layout has changed");
                self.machine.set_lock_word(LEADERS_PIN, 0);
            }
        }
        Ok(())
    }

    /// Allows for a next commit that changes no entry.
    fn expect_commit_of_the_engine(&self) -> Result<()> {
        // This finishes a dead writer's commit, so that the next id is known.
        self.transact(Change::Random(0), None)?;
        if self.machine.lock_word(POISONED) == 0 {
            let mut history = self.history.lock();
            let (id, content) = (history.returned + 1, history.attempts[&history.returned].clone());
            history.attempts.insert(id, content.clone());
            drop(history);
            self.machine.record(Event::Attempt(id, content));
        }
        Ok(())
    }

    fn compact(&self, scrub: bool, rival: Option<Opener>) -> Result<()> {
        let mut compaction =
            self.env.compaction()?.scrub(scrub).step_size(32 << 10).wait_for_readers(Duration::ZERO);
        loop {
            self.expect_commit_of_the_engine()?;
            if self.machine.lock_word(POISONED) != 0 {
                // An abort does not report that it failed to publish a pending commit.
                return self.env.sync();
            }
            let turn = self.history.lock().rng.usize(..8);
            let has_more = compaction.step()?;
            self.machine.record(Event::Acknowledged(self.env.info()?.durable_id()));
            if !has_more {
                return Ok(());
            }
            if let Some((rival, durability)) =
                rival.as_ref().zip([Durability::Synced, Durability::Deferred].get(turn))
            {
                let result = rival.transact(Change::Random(3), Some(*durability));
                // A process is found dead only in a step of its own.
                if rival.process.is_dead() {
                    return Ok(());
                }
                result?;
            }
        }
    }

    /// A pin is hidden by moving it to the head, for as long as the writer may read the pins.
    fn commit_without(&self, safeguard: Safeguard, durability: Durability) -> Result<()> {
        let (info, machine, change) = (self.env.info()?, &self.machine, Change::Random(8));
        let (head, word) = (info.commit_id(), |word| machine.lock_word(word));
        assert_eq!(word(CHECKPOINT) >> 1, info.checkpoint_id(), "the lock file's layout has changed");
        let swap = |(index, value)| (index, (word(index), machine.set_lock_word(index, value)).0);
        match safeguard {
            Safeguard::CheckpointsPin => {
                let words = [(CHECKPOINT, head << 1), (FALLBACK, head)].map(swap);
                let txn = self.env.write();
                let _ = words.map(swap);
                self.finish(txn?, change, Some(durability))
            }
            Safeguard::WrittenBackPin => {
                let written_back = swap((WRITTEN_BACK, head << 1));
                self.transact(Change::Overwrite(2), Some(durability))?;
                assert_eq!(swap(written_back).1, head << 1, "the commit was not logged");
                Ok(())
            }
            Safeguard::Seal => {
                assert_eq!(word(APPEND) >> 2, head, "the lock file's layout has changed");
                swap((APPEND, word(APPEND) & !SEALED));
                self.transact(Change::Random(0), Some(durability))
            }
        }
    }

    fn make_durable(&self, call: impl FnOnce(Env) -> Result<()>) -> Result<()> {
        let head = self.env.info()?.commit_id();
        call(self.env.clone()).map(|()| self.machine.record(Event::Acknowledged(head)))
    }

    fn read(&self) -> (View, Arc<Content>) {
        let returned = self.history.lock().returned;
        let view = View::open(&self.env).unwrap();
        assert!(view.head.id() >= returned, "commit {returned} was lost with the power on");
        let content = self.history.lock().attempts[&view.head.id()].clone();
        (view, content)
    }
}

fn assert_holds((view, content): &(View, Arc<Content>)) {
    let found = view.content();
    assert!(
        found.as_ref().ok() == Some(&**content),
        "commit {} has the wrong content: {:?}",
        view.head.id(),
        found.err()
    );
}

pub struct Run {
    machine: Arc<Machine>,
    setup: Setup,
    history: Arc<Mutex<History>>,
    /// The two writers, and the watcher.
    openers: [Option<Opener>; 3],
    snapshots: [Option<(View, Arc<Content>)>; 3],
}

impl Run {
    /// The database is missing, or will open at this commit.
    pub fn new(machine: &Arc<Machine>, setup: Setup, head: (u64, Arc<Content>), rng: Rng) -> Run {
        let history = History { returned: head.0, synced: BTreeSet::new(), attempts: [head].into(), rng };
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
            for who in 0..2 {
                self.bury_if_dead_in_race(who, &process, step);
            }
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
        let Setup { page_size, write_budget, sync_interval, log, .. } = self.setup;
        let options = process.options().page_size(page_size).write_budget(write_budget);
        // Each named snapshot that is being read takes a slot.
        let options = if self.setup.has_snapshots { options.reader_slots(32) } else { options };
        let options = options.commit_log(log.is_some()).wal_policy(log.unwrap_or_default());
        let open = || options.sync_interval(sync_interval).read_only(who == 2).open(&self.machine.dir);
        let env = if self.setup.has_threads() {
            open()?
        } else {
            let (locks, env) = KernelLocks::opened_by(&self.machine.dir.join("lock.mdb"), open);
            process.locks.get_or_init(|| locks);
            env?
        };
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

    /// The other process may have gone on without its pins, and must not see what its end does to the lock table.
    fn bury_if_dead_in_race(&mut self, who: usize, stepping: &Arc<Process>, step: Step) {
        let process = self.openers[who].as_ref().map(|opener| opener.process.clone());
        if let Some(process) = process.filter(|process| step.is_race() && process.is_dead()) {
            self.snapshots[who] = None;
            if !Arc::ptr_eq(&process, stepping) {
                self.leave(who);
            }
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
        let patience = self.setup.patience();
        match (step, rival) {
            (Step::Compact { scrub }, rival) => return opener.compact(scrub, rival),
            // Closing removes the list of named snapshots once they are all deleted.
            (Step::Close, _) if self.setup.has_snapshots => {
                opener.expect_commit_of_the_engine().inspect_err(|_| process.kill())?;
            }
            (Step::SyncAgainstCommits(call) | Step::CloseAgainstCommits(call), Some(rival)) => {
                // Otherwise the rival would wait for the sync lock, to finish a dead writer's commit.
                opener.transact(Change::Random(0), None)?;
                process
                    .race(call, patience, move || rival.commits(3, Change::Random(8), Durability::Deferred));
            }
            (Step::CommitAgainstSync(_, call), Some(rival)) => {
                opener.transact(Change::Random(0), None)?;
                process.race(call, patience, move || drop(rival.make_durable(|env| env.sync())));
            }
            (Step::CheckpointAgainstCommits(call), Some(rival)) => {
                process.race(call, patience, move || rival.commits(4, Change::Random(3), Durability::Synced));
            }
            (Step::CommitAgainstCheckpoint(call), Some(rival)) => {
                process.race(call, patience, move || drop(rival.follow(Follower::Checkpoint)));
            }
            (Step::PrepareAgainstCommits, Some(rival)) => {
                process.race(Call::WritePages, patience, move || {
                    rival.commits(4, Change::Random(3), Durability::Synced)
                });
            }
            (Step::CommitAgainstPreparation, Some(rival)) => {
                process.race(Call::WriteRecord, patience, move || drop(raw::prepare_wal(&rival.env)));
            }
            (Step::WriteBackAgainstCommits(durability, call), Some(rival)) => {
                process.race(call, patience, move || rival.commits(4, Change::Overwrite(2), durability));
            }
            (Step::CommitAgainstWriteBack(_, call), Some(rival)) => {
                process.race(call, patience, move || drop(raw::write_back(&rival.env)));
            }
            (Step::Group(call, followers), Some(rival)) => {
                for &follower in followers {
                    let call =
                        if let Follower::ReadAfterPublication = follower { Call::WriteReceipt } else { call };
                    let rival = rival.clone();
                    process.race(call, patience, move || drop(rival.follow(follower)));
                }
            }
            _ => {}
        }
        match step {
            Step::PrepareAgainstCommits => raw::prepare_wal(&opener.env).map(drop),
            Step::Commit(durability, change) => opener.transact(change, Some(durability)),
            Step::CommitAgainstSync(durability, _) => opener.transact(Change::Random(8), Some(durability)),
            Step::CommitAgainstCheckpoint(_) | Step::CommitAgainstPreparation => {
                opener.transact(Change::Random(3), Some(Durability::Synced))
            }
            Step::CommitAgainstWriteBack(durability, _) => {
                opener.transact(Change::Overwrite(2), Some(durability))
            }
            Step::Group(..) => opener.transact(Change::Overwrite(2), Some(Durability::Synced)),
            Step::CommitWithout(safeguard, durability) => opener.commit_without(safeguard, durability),
            Step::WriteBack | Step::WriteBackAgainstCommits(..) => raw::write_back(&opener.env),
            Step::Checkpoint | Step::CheckpointAgainstCommits(_) => {
                opener.make_durable(|env| raw::checkpoint(&env))
            }
            Step::Abort(change) => opener.transact(change, None),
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
        let is_race = step.is_race();
        match result {
            _ if process.is_dead() => {}
            // The engine can do without a change of length or of blocks, or a WAL, and can put off a repair or the removal of a
            // snapshot tree. A rival's failure is the rival's to hear of. An abort reports nothing, though it may have led a sync.
            Ok(()) => assert!(
                is_race
                    || matches!(step, Step::Abort(_)) && self.machine.lock_word(POISONED) != 0
                    || failures.iter().all(|&failure| matches!(
                        failure.0,
                        Call::SetLen | Call::Allocate | Call::Deallocate
                    ) || (self.setup.log.is_some()
                        || self.setup.has_snapshots && matches!(step, Step::Close)
                        || self.has_recovered(who))
                        && failure == (Call::WritePages, ENOSPC)
                        || self.has_recovered(who) && failure == (Call::WriteMeta, ENOSPC)),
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
        // A record that found no room poisons only if it is whole all the same, or was to erase a dead writer's. A meta
        // page that found none poisons only if it is torn, or its commit is on disk already.
        let poisons = |&failure: &(Call, i32)| match failure {
            (Call::WriteRecord | Call::WriteMeta, ENOSPC) => self.machine.lock_word(POISONED) != 0,
            (call, _) => matches!(
                call,
                Call::Sync
                    | Call::SyncMetas
                    | Call::SyncWal
                    | Call::WriteMeta
                    | Call::WriteRecord
                    | Call::WriteReceipt
            ),
        };
        if failures.iter().any(poisons) {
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
