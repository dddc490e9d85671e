//! A model of a backup directory in an operator's hands: several databases, a clock that jumps, runs at once, and files
//! that are renamed, linked, copied, damaged and deleted.
//!
//! A prune never loses a backup that it was to keep, and a restore gives what was asked for or an error.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use mdbx_store::backup::{self, Backup, BackupOptions, Choice, Retention};
use mdbx_store::{Env, ErrorKind, Options, Result};
use tempfile::TempDir;
use twox_hash::XxHash3_64;

use crate::crash::overwrite;
use crate::logged::word;
use crate::recovery::{fill, scan};
use crate::scale::{scratch, seeds};
use crate::specimen::options;

const DAY: Duration = Duration::from_secs(86_400);

struct Made {
    content: Vec<u8>,
    time: SystemTime,
}

struct World {
    dir: TempDir,
    rng: Rng,
    env: Env,
    path: PathBuf,
    /// Every backup that was ever made, by its number.
    made: BTreeMap<u64, Made>,
    /// Links, copies and other files, which no prune may touch.
    strangers: Vec<PathBuf>,
    /// How often each outcome was seen.
    tally: BTreeMap<&'static str, u32>,
}

fn open(path: &Path) -> Env {
    options(path).open(path).unwrap()
}

impl World {
    fn new(seed: u64) -> World {
        let dir = scratch();
        let path = dir.path().join("db");
        let env = open(&path);
        fill(&env, 0..40, 0).unwrap();
        let (made, strangers, tally) = Default::default();
        let mut world = World { dir, rng: Rng::with_seed(seed), env, path, made, strangers, tally };
        world.back_up();
        world
    }

    fn backups(&self) -> PathBuf {
        self.dir.path().join("backups")
    }

    fn new_name(&mut self, dir: &Path) -> PathBuf {
        dir.join(format!("{:08x}.backup", self.rng.u32(..)))
    }

    fn count(&mut self, outcome: &'static str) {
        *self.tally.entry(outcome).or_default() += 1;
    }

    fn back_up(&mut self) {
        let key = self.rng.u32(..40);
        fill(&self.env, key..key + 1, self.rng.u8(..)).unwrap();
        let options = BackupOptions::new().full(self.rng.u8(..6) == 0);
        let made = self.env.read().unwrap().backup_to(self.backups(), options).unwrap();
        assert!(self.made.keys().all(|&number| number < made.number()), "a number was used again");
        // A day passes between two backups, unless the clock is wrong.
        let days = if self.rng.u8(..8) == 0 { self.rng.u32(..100) } else { 20 + made.number() as u32 };
        let time = SystemTime::UNIX_EPOCH + DAY * days;
        set_time(made.path().unwrap(), time);
        self.made.insert(made.number(), Made { content: scan(&self.env).unwrap(), time });
    }

    fn restore(&self, choice: Choice) -> Result<(u64, Vec<u8>)> {
        let dir = scratch();
        let restored = Options::new().restore(self.backups(), choice, dir.path().join("new"), |_| {})?;
        Ok((restored.number(), scan(&open(&dir.path().join("new"))).unwrap()))
    }

    /// Tries each backup that is listed, and checks what it gives.
    fn restorable(&self) -> Vec<u64> {
        let listed = backup::list(self.backups()).unwrap().into_iter().flatten();
        let restored = listed.filter_map(|backup| self.restore(Choice::Number(backup.number())).ok());
        restored
            .map(
                |(number, content)| {
                    if content == self.made[&number].content { number } else { panic!("{number}") }
                },
            )
            .collect()
    }

    fn any_file(&mut self) -> Option<PathBuf> {
        let listed = backup::list(self.backups()).unwrap().into_iter().flatten();
        let files = listed.filter_map(|backup| backup.path().map(Path::to_owned));
        self.rng.choice(Vec::from_iter(files.filter(|file| !self.strangers.contains(file))))
    }

    fn meddle(&mut self) {
        let Some(file) = self.any_file() else { return };
        let (other, mut bytes) = (self.new_name(&self.backups()), fs::read(&file).unwrap());
        match self.rng.u8(..7) {
            0 | 1 => return fs::rename(file, other).unwrap(),
            2 => return fs::remove_file(file).unwrap(),
            3 => {
                // The header, or a page.
                let at = if self.rng.bool() { 100 } else { bytes.len() / 2 };
                bytes[at] ^= 1;
                return overwrite(&file, &bytes);
            }
            #[cfg(unix)]
            4 => std::os::unix::fs::symlink(file.file_name().unwrap(), &other).unwrap(),
            // Beside a renamed backup, nothing could tell which of the two is the copy.
            5 if file.file_name().unwrap().len() > 20 => return self.copy(&bytes, &file),
            _ => fs::write(&other, "notes").unwrap(),
        }
        self.strangers.push(other);
    }

    /// The copy is removed again after a prune, or it would come to stand for its original.
    fn copy(&mut self, bytes: &[u8], original: &Path) {
        let copy = self.new_name(&self.backups());
        fs::write(&copy, bytes).unwrap();
        self.prune();
        assert!(copy.exists(), "a copy of {original:?} was deleted");
        fs::remove_file(copy).unwrap();
    }

    fn prune(&mut self) {
        let (before, count) = (self.restorable(), self.rng.usize(1..4));
        let since = self
            .rng
            .bool()
            .then(|| SystemTime::UNIX_EPOCH + DAY * self.rng.u32(15..25 + self.made.len() as u32));
        let at_that_time = since.and_then(|time| self.restore(Choice::At(time)).ok());
        let retention =
            since.into_iter().fold(Retention::new().newest(count.try_into().unwrap()), Retention::since);
        let (dir, newest) = (self.backups(), before.last().copied());
        let pruned = std::thread::scope(|scope| {
            let rival = scope.spawn(|| backup::retain(&dir, retention, |_| {}).unwrap());
            let pruned = backup::retain(&dir, retention, |_| {}).unwrap();
            let restored = newest.map(|number| self.restore(Choice::Number(number)));
            assert!(cfg!(windows) || restored.is_none_or(|restored| restored.is_ok()));
            pruned.removed() + rival.join().unwrap().removed()
        });
        self.count(if pruned > 0 { "pruned" } else { "kept all" });

        let after = self.restorable();
        let is_recent = |number: &&u64| since.is_some_and(|time| self.made[number].time > time);
        let mut to_keep = before.iter().rev().take(count).chain(before.iter().filter(is_recent));
        assert!(to_keep.all(|number| after.contains(number)), "{before:?} became {after:?} by {retention:?}");
        assert!(at_that_time.is_none_or(|(number, _)| after.contains(&number)));
        assert!(self.strangers.iter().all(|path| path.symlink_metadata().is_ok()));
    }

    fn choose(&mut self) {
        match self.restore(Choice::Newest) {
            Ok((number, _)) => assert_eq!(Some(&number), self.made.keys().last()),
            Err(_) => self.count("newest refused"),
        }
        let time = SystemTime::UNIX_EPOCH + DAY * self.rng.u32(15..25 + self.made.len() as u32);
        match self.restore(Choice::At(time)) {
            Ok((number, content)) => {
                assert!(content == self.made[&number].content && self.made[&number].time <= time);
                assert!(self.made.get(&(number + 1)).is_none_or(|next| next.time > time));
                self.count("time met");
            }
            Err(error) if error.to_string().contains("a clock was wrong") => self.count("time in doubt"),
            Err(_) => {}
        }
    }

    /// Another database is refused, unless nothing is left to tell whose the directory is.
    fn intrude(&mut self) {
        if backup::list(self.backups()).unwrap().iter().flatten().next().is_none() {
            return;
        }
        let dir = scratch();
        if self.rng.bool() {
            self.env.read().unwrap().copy_to(&dir, Default::default()).unwrap();
        }
        let error =
            open(dir.path()).read().unwrap().backup_to(self.backups(), BackupOptions::new()).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::InvalidArgument(_)), "{error}");
        self.count("intruder refused");
    }

    /// The service goes on with a restore of any backup, under another path.
    fn fail_over(&mut self) {
        let Some(number) = self.rng.choice(self.restorable()) else { return };
        let parent = self.dir.path().to_owned();
        let path = self.new_name(&parent);
        Options::new().restore(self.backups(), Choice::Number(number), &path, |_| {}).unwrap();
        self.env = open(&path);
        // The directory takes no other file while the last one is in its place.
        fs::remove_dir_all(std::mem::replace(&mut self.path, path)).unwrap();
        self.back_up();
    }

    fn race(&mut self) {
        let (dir, old) = (self.backups(), self.env.read().unwrap());
        fill(&self.env, 0..1, self.rng.u8(..)).unwrap();
        let (new, content) = (self.env.read().unwrap(), scan(&self.env).unwrap());
        let old_content = old
            .table(crate::content::PLAIN[0])
            .unwrap()
            .iter()
            .unwrap()
            .map(|entry| entry.unwrap().1[0])
            .collect();
        let made: [Result<Backup>; 2] = std::thread::scope(|scope| {
            [&new, &old]
                .map(|txn| scope.spawn(|| txn.backup_to(&dir, BackupOptions::new())))
                .map(|run| run.join().unwrap())
        });
        let newest = made[0].as_ref().unwrap().number();
        for (made, content) in made
            .iter()
            .zip([content, old_content])
            .filter_map(|(made, content)| Some((made.as_ref().ok()?, content)))
        {
            assert!(made.number() <= newest, "the older snapshot came last");
            let time = SystemTime::UNIX_EPOCH + DAY * (20 + made.number() as u32);
            set_time(made.path().unwrap(), time);
            self.made.insert(made.number(), Made { content, time });
        }
    }
}

/// Makes a backup what it would be if the clock had shown this time.
fn set_time(path: &Path, time: SystemTime) {
    let mut bytes = fs::read(path).unwrap();
    let (header_len, end) = (word(&bytes, 16) as u32 as usize, bytes.len() - 8);
    let nanoseconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos() as u64;
    bytes[68..76].copy_from_slice(&nanoseconds.to_le_bytes());
    let sum = XxHash3_64::oneshot(&bytes[16..header_len]);
    bytes[8..16].copy_from_slice(&sum.to_le_bytes());
    let sum = XxHash3_64::oneshot(&bytes[..end]);
    bytes[end..].copy_from_slice(&sum.to_le_bytes());
    overwrite(path, &bytes);
}

#[test]
fn no_backup_that_was_to_stay_is_lost_and_no_other_stands_in() {
    let mut tally = BTreeMap::<_, u32>::new();
    for seed in seeds(12, 600) {
        let mut world = World::new(seed);
        for _ in 0..60 {
            match world.rng.u8(..20) {
                0..8 => world.back_up(),
                8..11 => world.meddle(),
                11 | 12 => world.prune(),
                13..17 => world.choose(),
                17 => world.intrude(),
                18 => world.fail_over(),
                _ => world.race(),
            }
        }
        world.tally.into_iter().for_each(|(outcome, count)| *tally.entry(outcome).or_default() += count);
    }
    println!("{tally:?}");
    assert_eq!(tally.len(), 6, "an outcome never came about: {tally:?}");
}
