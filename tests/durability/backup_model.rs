//! Whatever happens to a database between backups, each of them restores to exactly its commit.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use mdbx_store::backup::{self, BackupOptions, Choice};
use mdbx_store::{CopyOptions, Durability, Env, ReadTxn};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::content::{Change, Content};
use crate::crash::{Simulator, overwrite};
use crate::logged::{EAGER, names_a_wal};
use crate::machine::META_PAGES_LEN;
use crate::recovery::PAGE;
use crate::scale::{scratch, seeds};
use crate::specimen::options;

/// What a backup has to give.
struct Expected {
    number: u64,
    id: u64,
    content: Content,
    /// The data pages of a plain copy of the same snapshot.
    pages: Vec<u8>,
}

/// The same backups in a directory and in a stream.
struct Archive {
    dir: TempDir,
    stream: Vec<u8>,
    expected: Vec<Expected>,
    /// The directory has lost this many to pruning.
    pruned: usize,
    increments: usize,
}

impl Archive {
    fn new() -> Archive {
        Archive { dir: scratch(), stream: Vec::new(), expected: Vec::new(), pruned: 0, increments: 0 }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn add(&mut self, txn: &ReadTxn, content: &Content, full: bool) {
        let made = txn.backup_to(self.path("backups"), BackupOptions::new().full(full)).unwrap();
        let index = self.path("index");
        let sent =
            txn.backup_to_writer(&mut self.stream, Some(&index), BackupOptions::new().full(full)).unwrap();
        for why in made.broken_chain().into_iter().chain(sent.broken_chain()) {
            assert!(why.to_string().contains("the database has gone back"), "{why}");
        }
        assert_eq!((made.number(), made.pages(), made.commit_id()), (sent.number(), sent.pages(), txn.id()));
        self.increments += usize::from(!made.is_full());

        txn.copy_to(self.path("copy"), CopyOptions::new().single_file(true)).unwrap();
        let pages = fs::read(self.path("copy")).unwrap().split_off(META_PAGES_LEN as usize);
        fs::remove_file(self.path("copy")).unwrap();
        self.expected.push(Expected { number: made.number(), id: txn.id(), content: content.clone(), pages });
    }

    fn prune(&mut self, rng: &mut Rng) {
        let oldest = rng.usize(self.pruned..self.expected.len());
        for dir in ["backups", "index"] {
            let removed = backup::prune(self.path(dir), Choice::Number(self.expected[oldest].number), |_| {});
            assert_eq!(removed.unwrap(), (oldest - self.pruned) as u64);
        }
        self.pruned = oldest;
    }

    /// Gives the restored file.
    fn restore(&self, index: usize, from_stream: bool) -> Vec<u8> {
        let (expected, path) = (&self.expected[index], self.path("restored"));
        let (choice, new) = (Choice::Number(expected.number), options(&path));
        let restored = match from_stream {
            true => new.restore_from_reader(&self.stream[..], choice, &path, |_| {}),
            false => new.restore(self.path("backups"), choice, &path, |_| {}),
        };
        assert_eq!(restored.unwrap().commit_id(), expected.id);
        let file = fs::read(path.join("data.mdb")).unwrap();
        assert!(file[META_PAGES_LEN as usize..] == expected.pages && !names_a_wal(&file));

        let env = new.read_only(true).open(&path).unwrap();
        let txn = env.read().unwrap();
        assert!(env.recovery().is_none() && txn.check().unwrap().is_clean());
        assert!(txn.id() == expected.id && Content::read(&txn).unwrap() == expected.content);
        drop((txn, env));
        fs::remove_dir_all(path).unwrap();
        file
    }

    fn examine(&self, rng: &mut Rng) {
        let verified = backup::verify(self.path("backups"), |_| {}).unwrap();
        let numbers = verified.into_iter().map(|backup| backup.unwrap().number());
        assert!(numbers.eq(self.expected[self.pruned..].iter().map(|expected| expected.number)));
        assert_eq!(backup::verify_reader(&self.stream[..], |_| {}).unwrap().len(), self.expected.len());
        for index in 0..self.expected.len() {
            self.restore(index, index < self.pruned || rng.u8(..4) == 0);
        }
    }
}

/// How often the rarer things happened.
#[derive(Debug, Default)]
struct Tally {
    increments: usize,
    private_replays: usize,
    /// Backups of a commit id that an earlier one has with other content.
    reused_ids: usize,
    prunings: usize,
    during_compaction: usize,
}

fn open(dir: &Path, read_only: bool) -> Env {
    options(dir).wal_policy(EAGER).read_only(read_only).open(dir).unwrap()
}

fn live(seed: u64, tally: &mut Tally) {
    let (dir, rng, mut archive) = (scratch(), &mut Rng::with_seed(seed), Archive::new());
    let (path, data) = (dir.path(), dir.path().join("data.mdb"));
    let (mut env, mut content) = (open(path, false), Content::default());
    // Files as a snapshot of the disk has them: same UUID, same lineage.
    let mut images = Vec::new();
    for step in 0..45 {
        match if step < 2 { 0 } else { rng.u32(..21) } {
            0..11 => {
                for _ in 0..rng.u32(1..4) {
                    let mut txn = env.write().unwrap();
                    txn.set_durability(if rng.u8(..8) == 0 {
                        Durability::Deferred
                    } else {
                        Durability::Synced
                    });
                    let rare = [Change::Frames, Change::Inflate(70_000), Change::Deflate, Change::Random(40)];
                    let change = rare.get(rng.usize(..16)).copied().unwrap_or(Change::Random(3));
                    let change = [Change::Tables, Change::Random(150)].get(step).copied().unwrap_or(change);
                    content.apply(&mut txn, change, rng).unwrap();
                    txn.commit().unwrap();
                }
                images.push((fs::read(&data).unwrap(), content.clone()));
            }
            11..14 => {
                // The power fails: deferred commits go, and logged ones come back on other pages.
                let mut file = fs::read(&data).unwrap();
                file[2 * PAGE..4 * PAGE].fill(0);
                drop(env);
                overwrite(&data, &file);
                let reader = open(path, true);
                content = Content::read(&reader.read().unwrap()).unwrap();
                archive.add(&reader.read().unwrap(), &content, false);
                tally.private_replays +=
                    usize::from(reader.recovery().is_some_and(|found| found.replayed_commits() > 0));
                drop(reader);
                env = open(path, false);
            }
            14..16 => {
                drop(env);
                let (file, held) = &images[rng.usize(..images.len())];
                overwrite(&data, file);
                (env, content) = (open(path, false), held.clone());
            }
            16 if !archive.expected.is_empty() => {
                drop(env);
                let index = rng.usize(archive.pruned..archive.expected.len());
                overwrite(&data, &archive.restore(index, false));
                (env, content) = (open(path, false), archive.expected[index].content.clone());
            }
            17 => {
                drop(env);
                options(path).compact(path, |_| {}).unwrap();
                env = open(path, false);
            }
            18 if !archive.expected.is_empty() => {
                archive.prune(rng);
                tally.prunings += 1;
            }
            19 | 20 => {
                // Backups catch it half way.
                let mut compaction = env.compaction().unwrap().step_size(32 << 10).scrub(rng.bool());
                while compaction.step().unwrap() {
                    if rng.u8(..4) == 0 {
                        archive.add(&env.read().unwrap(), &content, false);
                        tally.during_compaction += 1;
                    }
                }
            }
            _ => {}
        }
        if rng.bool() {
            let txn = env.read().unwrap();
            tally.reused_ids +=
                usize::from(archive.expected.iter().any(|old| old.id == txn.id() && old.content != content));
            archive.add(&txn, &content, rng.u8(..20) == 0);
        }
    }
    archive.examine(rng);
    tally.increments += archive.increments;
}

#[test]
fn every_backup_restores_to_exactly_its_commit() {
    let mut tally = Tally::default();
    seeds(3, 200).for_each(|seed| live(seed, &mut tally));
    println!("{tally:?}");
    assert!(tally.during_compaction > 0);
    assert!(
        tally.increments > 40 && tally.private_replays > 0 && tally.reused_ids > 0 && tally.prunings > 0,
        "{tally:?}"
    );
}

/// Each outcome of a power loss is another history, and they all go into one directory.
#[test]
fn one_directory_follows_the_outcomes_of_every_power_loss() {
    for seed in seeds(1, 12) {
        let (mut simulator, archive) = (Simulator::new(), Arc::new(Mutex::new(Archive::new())));
        let (shared, mut rng) = (archive.clone(), Rng::with_seed(seed));
        simulator.setup.log = (seed % 2 == 0).then_some(EAGER);
        simulator.witness = Some(Box::new(move |txn, content| {
            // A crash during creation leaves no file, and opening then makes another database.
            if txn.id() > 0 && rng.u8(..4) == 0 {
                shared.lock().add(txn, content, false);
            }
        }));
        let setup = simulator.setup;
        simulator.sweep(seed..seed + 1, |rng| (0..12).map(|_| setup.any_step(rng)).collect()).unwrap();
        let archive = archive.lock();
        assert!(archive.expected.len() > 5, "{}", archive.expected.len());
        archive.examine(&mut simulator.rng);
    }
}
