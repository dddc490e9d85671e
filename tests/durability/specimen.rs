//! A database to damage, and the examination that a damaged file must pass.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use mdbx_store::{CopyOptions, Durability, Env, Error, ErrorKind, Options, ReadTxn, Result, Verify};
use tempfile::TempDir;

use crate::allocations;
use crate::content::{Change, Content, PLAIN, TAGS};
use crate::crash::overwrite;
use crate::logged::wal_in;
use crate::machine::{META_PAGES_LEN, Machine};
use crate::scale::scratch;

/// The longest value in a specimen. An error names the first page of a damaged value.
const LONGEST_VALUE: usize = 40 << 10;

/// No real sync, and a new boot each time.
pub fn options(dir: &Path) -> Options {
    Machine::boot(dir).spawn().options()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Closed,
    /// The last commits are not known to be on disk, so recovery reads them, and may discard them.
    Unclean,
    /// Copied to a stream.
    Streamed,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub files: u64,
    /// The damage hit nothing in use, or a meta page that has a twin.
    pub harmless: u64,
    pub refused: u64,
    pub rolled_back: u64,
    pub read_errors: u64,
}

pub struct Specimen {
    scratch: TempDir,
    pub page_size: usize,
    pub ending: Ending,
    pub file: Vec<u8>,
    /// The file after some earlier commits.
    pub older: Vec<Vec<u8>>,
    commits: BTreeMap<u64, Content>,
    /// The last commit that was synced, and the bytes of the WAL as of then.
    synced: u64,
    wal: Range<usize>,
}

impl Specimen {
    pub fn new(page_size: usize, ending: Ending, rng: &mut Rng) -> Specimen {
        let scratch = scratch();
        let dir = scratch.path().join("original");
        let env = options(&dir).page_size(page_size).open(&dir).unwrap();
        let (mut content, mut commits, mut older) = (Content::default(), BTreeMap::new(), Vec::new());
        // A reader makes the freelist outgrow the meta page.
        let mut readers = Vec::new();
        for round in 0..40 {
            let mut txn = env.write().unwrap();
            let change = match round {
                0 => Change::Random(200),
                3 => Change::Frames,
                5 => Change::Inflate(LONGEST_VALUE),
                _ => Change::Random(4),
            };
            content.apply(&mut txn, change, rng).unwrap();
            txn.set_durability(if round > 37 { Durability::Deferred } else { Durability::Synced });
            commits.insert(txn.id(), content.clone());
            txn.commit().unwrap();
            readers.extend((round == 0).then(|| env.read().unwrap()));
            older.extend([1, 30, 36].contains(&round).then(|| fs::read(env.data_path()).unwrap()));
        }
        let (synced, wal) =
            (env.info().unwrap().durable_id(), wal_in(&fs::read(env.data_path()).unwrap(), page_size));
        let mut file = Vec::new();
        match ending {
            Ending::Streamed => env.read().unwrap().copy_to_writer(&mut file, CopyOptions::new()).unwrap(),
            Ending::Unclean => {
                file = fs::read(env.data_path()).unwrap();
                file.truncate(env.info().unwrap().pages() as usize * page_size);
            }
            Ending::Closed => {
                env.clone().close().unwrap();
                file = fs::read(env.data_path()).unwrap();
            }
        }
        Specimen { scratch, page_size, ending, file, older, commits, synced, wal }
    }

    fn place(&self, name: &str, file: &[u8]) -> PathBuf {
        let path = self.scratch.path().join(name);
        overwrite(&path, file);
        path
    }

    /// Reads, checks, copies and changes `file`, with checksums on and off.
    pub fn examine(&self, file: &[u8], rng: &mut Rng, tally: &mut Tally) {
        let size = self.page_size;
        let differs = |&page: &usize| file.chunks(size).nth(page) != self.file.chunks(size).nth(page);
        let damaged = (0..self.file.len() / size).filter(differs);
        let exam = Exam { specimen: self, file, damaged: damaged.collect() };
        let largest = allocations::largest_during(|| {
            *exam.with_checksums(rng, tally) += 1;
            exam.without_checksums(rng);
        });
        assert!(largest < 4 * self.file.len(), "{largest} bytes were allocated at once");
        tally.files += 1;
    }
}

struct Exam<'e> {
    specimen: &'e Specimen,
    file: &'e [u8],
    damaged: Vec<usize>,
}

impl Exam<'_> {
    fn open(&self, verify: Verify) -> Result<Env> {
        let path = self.specimen.place("damaged", self.file);
        options(&path).verify(verify).open(&path)
    }

    fn is_damaged(&self, page: u64) -> bool {
        let size = self.specimen.page_size;
        // The meta pages count as page 0, and so does a stream's last page.
        let reach = if page == 0 { META_PAGES_LEN as usize } else { LONGEST_VALUE }.div_ceil(size);
        let is_cut_stream = self.specimen.ending == Ending::Streamed
            && self.damaged.last() == Some(&(self.specimen.file.len() / size - 1));
        page == 0 && is_cut_stream
            || self.damaged.iter().any(|at| (page as usize..page as usize + reach).contains(at))
    }

    #[track_caller]
    fn assert_names_the_page(&self, error: &Error) {
        let is_right = match *error.kind() {
            ErrorKind::Damaged { page, .. } => self.is_damaged(page) && error.path().is_some(),
            ErrorKind::NotADatabase => {
                !self.file.chunks(4096).take(4).any(|slot| slot.starts_with(b"MDBXSTOR"))
            }
            _ => false,
        };
        assert!(is_right, "{error}, with damage in {:?}", self.damaged);
    }

    /// Only an unclean file may open at an earlier commit.
    fn expected(&self, env: &Env) -> &Content {
        let (id, commits) = (env.read().unwrap().id(), &self.specimen.commits);
        if Some(&id) != commits.keys().last() {
            assert_eq!(self.specimen.ending, Ending::Unclean);
            let recovery = env.recovery().expect("a silent rollback");
            // A meta page that is zeroed or old looks like one that a power loss kept from the disk. So does a block of
            // records that were not synced.
            let (wal, size) = (&self.specimen.wal, self.specimen.page_size);
            let has_lost_records =
                id >= self.specimen.synced && self.damaged.iter().any(|page| wal.contains(&(page * size)));
            assert!(recovery.rolled_back_from().is_some() || self.is_damaged(0) || has_lost_records);
        }
        &commits[&id]
    }

    /// Gives the count that the outcome belongs to.
    fn with_checksums<'t>(&self, rng: &mut Rng, tally: &'t mut Tally) -> &'t mut u64 {
        let env = match self.open(if rng.bool() { Verify::Once } else { Verify::Always }) {
            Ok(env) => env,
            Err(error) => {
                self.assert_names_the_page(&error);
                self.rescue();
                return &mut tally.refused;
            }
        };
        let (expected, txn) = (self.expected(&env), env.read().unwrap());
        let is_readable = self.holds(&txn, expected);
        for key in (0..8).map(|_| rng.u32(..120)) {
            match txn.table(PLAIN[0]).and_then(|table| table.get(key)) {
                Ok(value) => assert_eq!(value, expected.plain[0].get(&key).map(|value| &**value)),
                Err(error) => self.assert_names_the_page(&error),
            }
        }
        assert!(self.check_and_copy(&txn, expected) <= is_readable, "the checker missed it");
        let is_rolled_back = Some(&txn.id()) != self.specimen.commits.keys().last();
        drop(txn);
        self.write(env, expected, rng);
        match (is_rolled_back, is_readable) {
            (true, _) => &mut tally.rolled_back,
            (_, true) => &mut tally.harmless,
            (_, false) => &mut tally.read_errors,
        }
    }

    /// Reads may give wrong data now. The checker, a copy and a commit must still not pass it on.
    fn without_checksums(&self, rng: &mut Rng) {
        let Ok(env) = self.open(Verify::Never) else { return };
        let (expected, txn) = (self.expected(&env), env.read().unwrap());
        wander(&txn, rng);
        self.check_and_copy(&txn, expected);
        drop(txn);
        self.write(env, expected, rng);
    }

    fn rescue(&self) {
        let path = self.specimen.place("damaged", self.file);
        let Ok(env) = options(&path).rescue(true).open(&path) else { return };
        let txn = env.read().unwrap();
        assert!(!txn.check().unwrap().is_clean());
        self.holds(&txn, &self.specimen.commits[&txn.id()]);
    }

    /// Tells whether all could be read.
    #[track_caller]
    fn holds(&self, txn: &ReadTxn, expected: &Content) -> bool {
        let content = Content::read(txn).inspect_err(|error| self.assert_names_the_page(error));
        content
            .inspect(|content| assert!(content == expected, "wrong data, with damage in {:?}", self.damaged))
            .is_ok()
    }

    /// Tells whether the checker found nothing.
    fn check_and_copy(&self, txn: &ReadTxn, expected: &Content) -> bool {
        let report = txn.check().unwrap();
        assert!(report.problems().iter().all(|problem| self.is_damaged(problem.page())), "{report:?}");
        for compact in [false, true] {
            let mut copy = Vec::new();
            let copied = txn.copy_to_writer(&mut copy, CopyOptions::new().compact(compact));
            let path = self.specimen.place("copy", &copy);
            let opened = options(&path).read_only(true).open(&path).and_then(|env| env.read());
            if let Err(error) = copied {
                self.assert_names_the_page(&error);
                assert!(!report.is_clean() && opened.is_err());
            } else {
                let copy = opened.unwrap();
                assert!(copy.check().unwrap().is_clean() && Content::read(&copy).unwrap() == *expected);
            }
        }
        report.is_clean()
    }

    fn write(&self, env: Env, before: &Content, rng: &mut Rng) {
        let mut after = before.clone();
        let committed = env.write().and_then(|mut txn| {
            after.apply(&mut txn, Change::Random(6), rng)?;
            txn.commit()
        });
        if let Err(error) = &committed {
            self.assert_names_the_page(error);
        }
        let path = env.data_path().to_owned();
        drop(env);
        let env = options(&path).open(&path).unwrap();
        self.holds(&env.read().unwrap(), if committed.is_ok() { &after } else { before });
    }
}

/// Even for a caller who skips errors.
fn assert_ends(items: impl Iterator) {
    const ENDLESS: usize = 1 << 20;
    assert!(items.take(ENDLESS).count() < ENDLESS);
}

/// Makes every kind of read. Each must come back, with whatever result.
fn wander(txn: &ReadTxn, rng: &mut Rng) {
    let _ = (txn.table_names(), txn.freelist(), txn.used_bytes(None));
    for table in PLAIN.into_iter().filter_map(|def| txn.table(def).ok()) {
        table.iter().into_iter().for_each(assert_ends);
        table.iter().into_iter().map(Iterator::rev).for_each(assert_ends);
        let _ = table.get_many(0..120);
        for key in (rng.u32(..8)..120).step_by(8) {
            let _ = (table.get(key), table.rank(key), table.nth(key.into()), table.count(key..key + 30));
            let _ = table.cursor().map(|mut cursor| (cursor.seek(key).is_ok(), cursor.prev().is_ok()));
        }
    }
    let Ok(tags) = txn.table(TAGS) else { return };
    for key in 0..5 {
        let _ = (tags.count_values(key, rng.u64(..)..), tags.contains_value(key, rng.u64(..)));
        tags.values(key, ..).into_iter().for_each(assert_ends);
        tags.values(key, ..).into_iter().map(Iterator::rev).for_each(assert_ends);
        let _ = tags.cursor().map(|mut cursor| {
            (
                cursor.seek_value_from(key, rng.u64(..)).is_ok(),
                cursor.last_value().is_ok(),
                cursor.next_key().is_ok(),
            )
        });
    }
}
