//! Transactions and snapshots.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, slice};

use mdbx_store::raw::{self, WalPolicy};
use mdbx_store::{CopyOptions, Durability, Env, ErrorKind, Options, ReadTxn, Result, Verify, WriteTxn};

use super::faults::{self, FrailDisk, Ordeal, assert_poisoned, guard};
use super::handles::Def;
use super::model::Model;
use super::named::Named;
use super::program::{Logging, Program, Seam, Step, TABLES};
use super::tables::{self, Blanks, Tables, compare};
use super::{ballast, changes, edits, split};

/// Bounds the interpreter's recursion.
const MAX_NESTING: usize = 12;
/// Keeps a long program from running out of reader slots.
const MAX_HELD: usize = 16;

/// How far a run got, so that a test can show that its programs are not trivial.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    pub depth: u64,
    pub entries: u64,
    pub freelist_depth: u64,
    /// Calls that were made to fail.
    pub failures: u64,
    pub quota_refusals: u64,
    /// Transactions that went on after one that was nested in them was poisoned.
    pub spared_parents: u64,
    /// Commits that wrote a WAL record and no page to the file.
    pub cached_commits: u64,
    pub replayed_commits: u64,
    /// Returns to a named snapshot.
    pub restores: u64,
}

impl Reach {
    /// Only Linux has a write cache, so nothing is asked elsewhere.
    pub fn has_cached(&self, commits: u64) -> bool {
        self.cached_commits >= commits || !cfg!(target_os = "linux")
    }
}

/// Nothing runs in the background, so that a run repeats exactly.
fn policy(logging: Logging, page_size: usize) -> WalPolicy {
    let late = WalPolicy { in_background: false, ..WalPolicy::default() };
    let Logging::Eager { wal_shift, frames } = logging else { return late };
    let size = 64 << 10 << (wal_shift % 6);
    WalPolicy {
        after_commits: 0,
        first_size: size,
        allowance: size,
        prepared_at_once: 16 << 10,
        small_record: 32 << 10,
        cache_from: 0,
        cache_size: frames.map_or(late.cache_size, |frames| u64::from(frames) * page_size as u64),
        ..late
    }
}

/// Runs the program on a new database in `dir`.
pub fn run(program: &Program, dir: &Path) -> Result<Reach> {
    let page_size = 4096 << (program.page_shift % 5);
    let verify = if program.always_verify { Verify::Always } else { Verify::Once };
    let mut options = Options::new()
        .page_size(page_size)
        .verify(verify)
        .wal_policy(policy(program.logging, page_size))
        .sync_interval(None);
    options = options.disk(Arc::new(FrailDisk)).reader_slots(2 * MAX_HELD);
    if let Some(pages) = program.budget_pages {
        options = options.write_budget(usize::from(pages) * page_size);
    }
    Ordeal::reset();
    let env = options.open(dir)?;
    let blanks = program.shapes.map(|shape| Arc::new(Model::new(shape, page_size, env.limits().max_key())));
    let mut machine = Machine {
        dir,
        path: dir.to_owned(),
        steps: program.steps.iter(),
        page_size,
        committed: std::array::from_fn(|table| (table == 0).then(|| blanks[0].clone())),
        blanks: Blanks(blanks),
        named: Named::default(),
        committed_named: Named::default(),
        held: Vec::new(),
        reach: Reach::default(),
    };
    machine.run_until_closed(env, &options)?;
    while machine.steps.len() > 0 {
        machine.run_until_closed(options.open(&machine.path)?, &options)?;
    }
    let env = options.read_only(true).open(&machine.path)?;
    machine.verify(&env.read()?, &machine.committed.clone())?;
    machine.verify_named(&env)?;
    let Ordeal { failures, quota_refusals, .. } = Ordeal::current();
    Ok(Reach { failures, quota_refusals, ..machine.reach })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Commit {
        synced: bool,
    },
    Abort,
    Poisoned,
    /// Commits every level.
    Pause(Interlude),
}

/// What happens while no write transaction is open.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Interlude {
    Fragment { holes: u16 },
    Reopen,
    MoveToCopy { compact: bool },
    MoveToDataFile,
    SwitchConnection,
    Compact { scrub: bool },
}

struct Machine<'p> {
    dir: &'p Path,
    /// The database in use: `dir`, or a copy inside it.
    path: PathBuf,
    steps: slice::Iter<'p, Step>,
    page_size: usize,
    blanks: Blanks,
    committed: Tables,
    /// The named snapshots as the innermost transaction has left them, and those of the last commit.
    named: Named,
    committed_named: Named,
    held: Vec<(ReadTxn, Tables)>,
    reach: Reach,
}

impl Machine<'_> {
    fn run_until_closed(&mut self, mut env: Env, options: &Options) -> Result<()> {
        let mut other = None;
        self.verify_named(&env)?;
        self.reach.replayed_commits += env.recovery().map_or(0, |recovery| recovery.replayed_commits());
        loop {
            let (before, mut tables, earlier) = (env.read()?, self.committed.clone(), env.counters()?);
            let ending = self.transact(&env, env.write()?, &mut tables, 0)?;
            let later = env.counters()?;
            self.reach.cached_commits += u64::from(
                later.commits() > earlier.commits() && later.pages_written() == earlier.pages_written(),
            );
            changes::compare((&before, &self.committed), (&env.read()?, &tables), &self.blanks)?;
            drop(before);
            (self.committed, self.committed_named) = (tables, self.named.clone());
            self.verify(&env.read()?, &self.committed.clone())?;
            self.named.compare(&*env.read()?)?;
            if let Some((name, tables)) = self.named.clone().pick(self.steps.len()) {
                self.release(&env, env.read_snapshot(name)?, tables)?;
            }
            match ending {
                Ending::Commit { .. } | Ending::Abort | Ending::Poisoned => {}
                Ending::Pause(Interlude::Fragment { holes }) => {
                    ballast::fragment(&env, holes, self.page_size)?
                }
                Ending::Pause(Interlude::SwitchConnection) => {
                    let next = other.take().map_or_else(|| options.open(&self.path), Ok)?;
                    other = Some(std::mem::replace(&mut env, next));
                }
                Ending::Pause(Interlude::Compact { scrub }) => self.compact(&env, scrub)?,
                Ending::Pause(Interlude::Reopen) => break,
                Ending::Pause(Interlude::MoveToCopy { compact }) => {
                    self.path = self.dir.join(format!("copy-{}", self.steps.len()));
                    env.read()?.copy_to(&self.path, CopyOptions::new().compact(compact))?;
                    (self.named, self.committed_named) = Default::default();
                    break;
                }
                Ending::Pause(Interlude::MoveToDataFile) => {
                    self.path = self.dir.join(format!("left-{}", self.steps.len()));
                    fs::create_dir(&self.path)?;
                    fs::copy(env.data_path(), self.path.join("data.mdb"))?;
                    break;
                }
            }
        }
        self.release_all(&env)?;
        other.into_iter().chain([env]).try_for_each(Env::close)
    }

    fn compact(&mut self, env: &Env, scrub: bool) -> Result<()> {
        self.release_all(env)?;
        match env.compaction()?.scrub(scrub).wait_for_readers(Duration::ZERO).run(|_| {}) {
            Err(error) if matches!(error.kind(), ErrorKind::SnapshotInTheWay { .. }) => {
                assert!(!self.named.is_empty())
            }
            result => result.map(|()| assert!(self.named.is_empty(), "it ignored a snapshot"))?,
        }
        self.verify(&env.read()?, &self.committed.clone())
    }

    /// Takes steps until one ends the transaction. `outer` changes only if it commits.
    fn transact(&mut self, env: &Env, mut txn: WriteTxn, outer: &mut Tables, depth: usize) -> Result<Ending> {
        let (mut tables, outer_named) = (outer.clone(), self.named.clone());
        let ending = loop {
            let step = self.steps.next().unwrap_or(&Step::Reopen);
            match self.step(env, &mut txn, &mut tables, depth, step) {
                Ok(None) => {}
                Ok(Some(ending)) => break ending,
                Err(error) if faults::is_io(&error) && Ordeal::current().failures > 0 => {
                    break Ending::Poisoned;
                }
                Err(error) => return Err(error),
            }
        };
        let named = std::mem::replace(&mut self.named, outer_named);
        if ending == Ending::Poisoned {
            self.end_poisoned(txn, &tables);
            return Ok(ending);
        }
        compare(&txn, &tables)?;
        named.compare(&txn)?;
        if ending != Ending::Abort {
            let synced = ending == Ending::Commit { synced: true };
            txn.set_durability(if synced { Durability::Synced } else { Durability::Deferred });
            match guard(|| txn.commit()) {
                Ok(()) => (*outer, self.named) = (tables, named),
                Err(error) if faults::is_io(&error) && depth == 0 => {}
                // A commit calls the comparator to find the values that were filled in place, but never a codec.
                Err(error) if faults::is_injected(&error) && depth == 0 => {
                    assert_eq!(Ordeal::current().last, Some(Seam::Comparator))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(ending)
    }

    /// Every call must now be refused. A commit is as good as an abort.
    fn end_poisoned(&self, mut txn: WriteTxn, tables: &Tables) {
        let main = Def::new(0, self.blanks.0[0].shape);
        assert_poisoned(compare(&txn, tables));
        assert_poisoned(main.read(&txn));
        assert_poisoned(main.write(&mut txn));
        assert_poisoned(main.claim_write(&mut txn.split()));
        assert_poisoned(txn.remove_table(ballast::NAME));
        assert_poisoned(txn.set_quota(None));
        assert_poisoned(txn.nested());
        assert_poisoned(txn.snapshots());
        assert_poisoned(txn.create_snapshot("n"));
        assert_poisoned(txn.delete_snapshot("n"));
        assert_poisoned(txn.restore_snapshot("n"));
        if self.steps.len().is_multiple_of(2) {
            assert_poisoned(txn.commit());
        }
    }

    /// Gives an ending if the step ends the transaction.
    fn step(
        &mut self,
        env: &Env,
        txn: &mut WriteTxn,
        tables: &mut Tables,
        depth: usize,
        step: &Step,
    ) -> Result<Option<Ending>> {
        let pause = |interlude| Ok(Some(Ending::Pause(interlude)));
        match *step {
            Step::Commit { synced } => return Ok(Some(Ending::Commit { synced })),
            Step::Abort => return Ok(Some(Ending::Abort)),
            Step::Reopen => return pause(Interlude::Reopen),
            Step::Copy { compact } => return pause(Interlude::MoveToCopy { compact }),
            Step::Fragment { holes } => return pause(Interlude::Fragment { holes }),
            Step::Nest if depth == MAX_NESTING => {}
            Step::Nest => return self.nest(env, txn, tables, depth),
            Step::Fail(fault) => faults::set(fault),
            Step::Quota(pages) => {
                txn.set_quota(pages.map(|pages| u64::from(pages) * self.page_size as u64))?
            }
            Step::Tighten { spare } => {
                let info = env.info()?;
                txn.set_quota(Some(
                    (info.pages() - info.free_pages() + u64::from(spare)) * self.page_size as u64,
                ))?;
            }
            Step::Edit(table, ref edits) => {
                let table = index(table);
                let opened = self.blanks.open(table, &mut tables[table], |def| def.write(txn))?;
                opened.map_or(Ok(()), |(writer, model)| edits::apply_all(writer, model, edits))?;
            }
            Step::Query(table, ref query) => self.blanks.query(txn, tables, index(table), query)?,
            Step::Split(ref edits) => split::run(txn, tables, &self.blanks, edits)?,
            Step::Rename(from, to) => tables::rename(txn, tables, index(from), index(to))?,
            Step::Remove(table) => tables::remove(txn, tables, index(table))?,
            Step::Hold | Step::HoldNamed(_) if self.held.len() == MAX_HELD => {}
            Step::Hold => self.held.push((env.read()?, self.committed.clone())),
            Step::HoldNamed(number) => {
                if let Some((name, tables)) = self.committed_named.pick(number.into()) {
                    self.held.push((env.read_snapshot(name)?, tables.clone()));
                }
            }
            Step::QueryHeld(..) | Step::Release(_) if self.held.is_empty() => {}
            Step::QueryHeld(held, table, ref query) => {
                let (snapshot, tables) = &self.held[usize::from(held) % self.held.len()];
                self.blanks.query(snapshot, tables, index(table), query)?;
            }
            Step::Release(held) => {
                let (snapshot, tables) = self.held.remove(usize::from(held) % self.held.len());
                self.release(env, snapshot, &tables)?;
            }
            Step::Sync => env.sync()?,
            Step::WriteBack => raw::write_back(env)?,
            Step::Checkpoint => raw::checkpoint(env)?,
            Step::Kill => return pause(Interlude::MoveToDataFile),
            Step::CreateNamed { first, count } => self.named.create(txn, &self.committed, first, count)?,
            Step::DeleteNamed { first, count } => self.named.delete(txn, first, count)?,
            Step::Restore(number) => {
                self.reach.restores += u64::from(self.named.restore(txn, tables, number)?)
            }
            Step::SwitchConnection => return pause(Interlude::SwitchConnection),
            Step::Compact { scrub } => return pause(Interlude::Compact { scrub }),
        }
        Ok(None)
    }

    fn nest(
        &mut self,
        env: &Env,
        txn: &mut WriteTxn,
        tables: &mut Tables,
        depth: usize,
    ) -> Result<Option<Ending>> {
        let ending = self.transact(env, guard(|| txn.nested())?, tables, depth + 1)?;
        match (ending, compare(txn, tables)) {
            // The freelist is not rolled back, and all that can fail inside it is a buffer for one of its pages.
            (Ending::Poisoned, Err(error))
                if faults::is_poisoned(&error) && Ordeal::current().last == Some(Seam::Memory) =>
            {
                Ok(Some(Ending::Poisoned))
            }
            (_, Err(error)) => panic!("after a nested transaction, its parent gave: {error}"),
            (Ending::Pause(_), Ok(())) => Ok(Some(ending)),
            (_, Ok(())) => {
                self.reach.spared_parents += u64::from(ending == Ending::Poisoned);
                Ok(None)
            }
        }
    }

    /// Takes a last look at a snapshot that was held, and at how it differs from the last commit, either way.
    fn release(&mut self, env: &Env, snapshot: ReadTxn, tables: &Tables) -> Result<()> {
        let (held, head) = ((&snapshot, tables), (&env.read()?, &self.committed));
        changes::compare(held, head, &self.blanks)?;
        changes::compare(head, held, &self.blanks)?;
        self.verify(&snapshot, tables)
    }

    fn release_all(&mut self, env: &Env) -> Result<()> {
        while let Some((snapshot, tables)) = self.held.pop() {
            self.release(env, snapshot, &tables)?;
        }
        Ok(())
    }

    fn verify_named(&mut self, env: &Env) -> Result<()> {
        let named = self.committed_named.clone();
        named.compare(&*env.read()?)?;
        named.distinct().try_for_each(|(name, tables)| self.verify(&env.read_snapshot(name)?, tables))
    }

    /// Compares the content, and has the checker account for every page.
    fn verify(&mut self, snapshot: &ReadTxn, tables: &Tables) -> Result<()> {
        compare(snapshot, tables)?;
        let report = snapshot.check()?;
        assert!(report.is_clean(), "{:?}", report.problems());
        for name in snapshot.table_names()?.into_iter().filter(|name| *name != ballast::NAME) {
            let stats = snapshot.table_info(name)?.stats();
            self.reach.depth = self.reach.depth.max(stats.depth() as u64);
            self.reach.entries = self.reach.entries.max(stats.entries());
        }
        self.reach.freelist_depth =
            self.reach.freelist_depth.max(snapshot.freelist()?.stats().depth() as u64);
        Ok(())
    }
}

fn index(table: u8) -> usize {
    usize::from(table) % TABLES
}
