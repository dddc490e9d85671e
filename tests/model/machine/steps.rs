//! Transactions, snapshots and whole tables.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{panic, slice, thread};

use mdbx_store::{CopyOptions, Durability, Env, ErrorKind, Options, ReadTxn, Result, Txn, Verify, WriteTxn};

use super::handles::{Def, NAMES, Writer};
use super::model::Model;
use super::program::{Edit, Program, Query, Step, TABLES};
use super::{edits, queries};

/// Bounds the interpreter's recursion.
const MAX_NESTING: usize = 12;
/// Keeps a long program from running out of reader slots.
const MAX_HELD: usize = 16;

/// The tables that exist. Versions share those that have not changed.
type Tables = [Option<Arc<Model>>; TABLES];

/// How far a run got, so that a test can show that its programs are not trivial.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    pub depth: u64,
    pub entries: u64,
}

/// Runs the program on a new database in `dir`.
pub fn run(program: &Program, dir: &Path) -> Result<Reach> {
    let page_size = 4096 << (program.page_shift % 5);
    let verify = if program.always_verify { Verify::Always } else { Verify::Once };
    let mut options =
        Options::new().page_size(page_size).verify(verify).write_map(program.write_map).sync_interval(None);
    if let Some(pages) = program.budget_pages {
        options = options.write_budget(usize::from(pages) * page_size);
    }
    let env = options.open(dir)?;
    let mut machine = Machine {
        program,
        dir,
        path: dir.to_owned(),
        steps: program.steps.iter(),
        page_size,
        max_key: env.limits().max_key(),
        committed: Tables::default(),
        held: Vec::new(),
        reach: Reach::default(),
    };
    machine.committed[0] = Some(machine.empty(0));
    machine.run_until_closed(env)?;
    while machine.steps.len() > 0 {
        machine.run_until_closed(options.open(&machine.path)?)?;
    }
    machine.verify(&options.read_only(true).open(&machine.path)?.read()?, &machine.committed.clone())?;
    Ok(machine.reach)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Commit {
        synced: bool,
    },
    Abort,
    /// Commits every level, and then perhaps moves to a copy, which is compacted or not.
    Close {
        copy: Option<bool>,
    },
}

struct Machine<'p> {
    program: &'p Program,
    dir: &'p Path,
    /// The database in use: `dir`, or a copy inside it.
    path: PathBuf,
    steps: slice::Iter<'p, Step>,
    page_size: usize,
    max_key: usize,
    committed: Tables,
    held: Vec<(ReadTxn, Tables)>,
    reach: Reach,
}

impl Machine<'_> {
    fn empty(&self, table: usize) -> Arc<Model> {
        Arc::new(Model::new(self.program.shapes[table], self.page_size, self.max_key))
    }

    fn run_until_closed(&mut self, env: Env) -> Result<()> {
        loop {
            let mut tables = self.committed.clone();
            let ending = self.transact(&env, env.write()?, &mut tables, 0)?;
            self.committed = tables;
            self.verify(&env.read()?, &self.committed.clone())?;
            if let Ending::Close { copy: Some(compact) } = ending {
                self.path = self.dir.join(format!("copy-{}", self.steps.len()));
                env.read()?.copy_to(&self.path, CopyOptions::new().compact(compact))?;
            }
            if matches!(ending, Ending::Close { .. }) {
                break;
            }
        }
        while let Some((snapshot, tables)) = self.held.pop() {
            self.verify(&snapshot, &tables)?;
        }
        env.close()
    }

    /// Takes steps until one ends the transaction. `outer` changes only if it commits.
    fn transact(&mut self, env: &Env, mut txn: WriteTxn, outer: &mut Tables, depth: usize) -> Result<Ending> {
        let mut tables = outer.clone();
        let ending = loop {
            match self.steps.next().unwrap_or(&Step::Reopen) {
                Step::Commit { synced } => break Ending::Commit { synced: *synced },
                Step::Abort => break Ending::Abort,
                Step::Reopen => break Ending::Close { copy: None },
                Step::Copy { compact } => break Ending::Close { copy: Some(*compact) },
                Step::Quota(pages) => {
                    txn.set_quota(pages.map(|pages| u64::from(pages) * self.page_size as u64))?
                }
                Step::Nest if depth == MAX_NESTING => {}
                Step::Nest => {
                    let ending = self.transact(env, txn.nested()?, &mut tables, depth + 1)?;
                    if matches!(ending, Ending::Close { .. }) {
                        break ending;
                    }
                    compare(&txn, &tables)?;
                }
                Step::Edit(table, edits) => {
                    let table = index(*table);
                    let opened = self.open(table, &mut tables[table], |def| def.write(&mut txn))?;
                    opened.map_or(Ok(()), |(writer, model)| edits::apply_all(writer, model, edits))?;
                }
                Step::Query(table, query) => self.query(&txn, &tables, index(*table), query)?,
                Step::Split(edits) => self.split(&mut txn, &mut tables, edits)?,
                Step::Rename(from, to) => rename(&mut txn, &mut tables, index(*from), index(*to)),
                Step::Remove(table) => {
                    if let Some(name) = NAMES[index(*table)] {
                        assert_eq!(txn.remove_table(name)?, tables[index(*table)].take().is_some());
                    }
                }
                Step::Hold if self.held.len() == MAX_HELD => {}
                Step::Hold => self.held.push((env.read()?, self.committed.clone())),
                Step::QueryHeld(..) | Step::Release(_) if self.held.is_empty() => {}
                Step::QueryHeld(held, table, query) => {
                    let (snapshot, tables) = &self.held[usize::from(*held) % self.held.len()];
                    self.query(snapshot, tables, index(*table), query)?;
                }
                Step::Release(held) => {
                    let (snapshot, tables) = self.held.remove(usize::from(*held) % self.held.len());
                    self.verify(&snapshot, &tables)?;
                }
                Step::Sync => env.sync()?,
            }
        };
        compare(&txn, &tables)?;
        if ending != Ending::Abort {
            let synced = ending == Ending::Commit { synced: true };
            txn.set_durability(if synced { Durability::Synced } else { Durability::Deferred });
            txn.commit()?;
            *outer = tables;
        }
        Ok(ending)
    }

    /// Opens or creates a table for writing. `None` if the quota leaves no room to create it.
    fn open<'t, 'm>(
        &self,
        table: usize,
        model: &'m mut Option<Arc<Model>>,
        open: impl FnOnce(Def) -> Result<Writer<'t>>,
    ) -> Result<Option<(Writer<'t>, &'m mut Model)>> {
        match open(Def::new(table, model.as_ref().map_or(self.program.shapes[table], |model| model.shape))) {
            Err(error) if model.is_none() && matches!(error.kind(), ErrorKind::QuotaExceeded { .. }) => {
                Ok(None)
            }
            result => Ok(Some((result?, Arc::make_mut(model.get_or_insert_with(|| self.empty(table)))))),
        }
    }

    fn query(&self, txn: &Txn, tables: &Tables, table: usize, query: &Query) -> Result<()> {
        let Some(model) = &tables[table] else {
            let missing = Def::new(table, self.program.shapes[table]).read(txn).err();
            assert!(matches!(missing.as_ref().map(|error| error.kind()), Some(ErrorKind::TableNotFound)));
            return Ok(());
        };
        queries::ask(Def::new(table, model.shape).read(txn)?, model, query)
    }

    fn split(&self, txn: &mut WriteTxn, tables: &mut Tables, edits: &[Vec<Edit>; TABLES]) -> Result<()> {
        let mut split = txn.split();
        thread::scope(|scope| {
            let mut threads = Vec::new();
            for (table, (model, edits)) in tables.iter_mut().zip(edits).enumerate() {
                if !edits.is_empty() {
                    let opened = self.open(table, model, |def| def.claim_write(&mut split))?;
                    threads.extend(
                        opened.map(|(writer, model)| {
                            scope.spawn(move || edits::apply_all(writer, model, edits))
                        }),
                    );
                } else if let Some(model) = model {
                    let reader = Def::new(table, model.shape).claim_read(&mut split)?;
                    threads.push(scope.spawn(move || queries::compare_all(reader, model)));
                }
            }
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
        })
    }

    /// Compares the content, and has the checker account for every page.
    fn verify(&mut self, snapshot: &ReadTxn, tables: &Tables) -> Result<()> {
        compare(snapshot, tables)?;
        let report = snapshot.check()?;
        assert!(report.is_clean(), "{:?}", report.problems());
        for name in snapshot.table_names()? {
            let stats = snapshot.table_info(name)?.stats();
            self.reach.depth = self.reach.depth.max(stats.depth() as u64);
            self.reach.entries = self.reach.entries.max(stats.entries());
        }
        Ok(())
    }
}

fn index(table: u8) -> usize {
    usize::from(table) % TABLES
}

fn compare(txn: &Txn, tables: &Tables) -> Result<()> {
    let names: Vec<_> =
        NAMES.iter().zip(tables).filter_map(|(name, model)| model.as_ref().and(*name)).collect();
    assert_eq!(txn.table_names()?, names);
    for (table, model) in tables.iter().enumerate() {
        if let Some(model) = model {
            queries::compare_all(Def::new(table, model.shape).read(txn)?, model)?;
        }
    }
    Ok(())
}

fn rename(txn: &mut WriteTxn, tables: &mut Tables, from: usize, to: usize) {
    let (Some(from_name), Some(to_name)) = (NAMES[from], NAMES[to]) else { return };
    let result = txn.rename_table(from_name, to_name);
    match (result.as_ref().map_err(|error| error.kind()), tables[from].is_some(), tables[to].is_some()) {
        (Ok(()), true, false) => tables.swap(from, to),
        (Err(ErrorKind::TableNotFound), false, _) | (Err(ErrorKind::TableExists), true, true) => {}
        _ => panic!("renaming {from} to {to} gave {result:?}"),
    }
}
