//! Removing old backups: which may go, and the order that keeps an interruption harmless.

use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::assembly::Assembly;
use super::directory::Directory;
use super::directory_lock::{LOCK, WriteLock, set_aside_path};
use super::directory_state::State;
use super::entry::{Entry, Piece};
use super::merging::merge;
use super::piece_header::{Backup, Content, Header};
use super::restoring::verify_from;
use super::selection::{Choice, clock_jumped};
use crate::admin::Progress;
use crate::admin::meter::Meter;
use crate::error::{Error, Result};
use crate::os::{self, Disk};

/// Which backups [`retain`](crate::backup::retain) keeps. A backup stays if any rule keeps it, and without a rule all stay.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Retention {
    count: Option<NonZeroUsize>,
    since: Option<SystemTime>,
}

impl Retention {
    /// No rule yet.
    pub fn new() -> Retention {
        Retention::default()
    }

    /// Keeps this many of the newest backups that can be restored.
    pub fn newest(self, count: NonZeroUsize) -> Retention {
        Retention { count: Some(count), ..self }
    }

    /// Keeps all that a restore at this time, or a later one, needs.
    pub fn since(self, time: SystemTime) -> Retention {
        Retention { since: Some(time), ..self }
    }

    /// The number of the oldest backup to keep, among those that can be restored. `None` keeps all.
    fn oldest(self, directory: &Directory, surveyed: &[Result<Backup>]) -> Option<u64> {
        let sound = Vec::from_iter(surveyed.iter().flatten().map(Backup::number));
        let by_count = self.count.map(|count| Some(sound[sound.len().checked_sub(count.get())?]));
        let by_time = self.since.map(|time| {
            // A backup that is dated before an earlier one had a wrong clock, and makes none before it old.
            let last_old = directory.headers().take_while(|header| header.time() <= time).last()?;
            sound.iter().copied().rfind(|&number| number <= last_old.number)
        });
        by_count.into_iter().chain(by_time).min().flatten()
    }

    /// Says so if a wrong clock makes the rule of time keep more than it seems to ask for.
    fn doubt(self, directory: &Directory) -> Option<Error> {
        let mut rest = directory.headers().skip_while(|header| Some(header.time()) <= self.since);
        let (earlier, later) = (rest.next()?, rest.find(|header| Some(header.time()) <= self.since)?);
        Some(clock_jumped(earlier.number, later.number).at(&directory.path))
    }
}

/// What [`retain`](crate::backup::retain) did.
#[derive(Clone, Debug, Default)]
pub struct Pruned {
    removed: u64,
    is_space_held: bool,
    problems: Vec<Error>,
}

impl Pruned {
    /// The number of backups that were removed.
    pub fn removed(&self) -> u64 {
        self.removed
    }

    /// Whether a restore or a verify is still reading them. The next backup or prune then frees their space.
    pub fn is_space_held(&self) -> bool {
        self.is_space_held
    }

    /// What is wrong with the backups that stay. Those that cannot be restored were not counted as kept.
    pub fn problems(&self) -> &[Error] {
        &self.problems
    }
}

/// Returns the number of backups that were removed.
pub fn prune(
    dir: &Path,
    oldest: Choice,
    disk: Arc<dyn Disk>,
    report: &mut dyn FnMut(Progress),
) -> Result<u64> {
    // Before a lock file is put in what may be the wrong directory.
    Directory::read_either(dir)?.chain(oldest)?;
    let lock = WriteLock::take(dir)?;
    let directory = Directory::read_either(dir)?;
    let removed = remove_before(&directory, &directory.chain(oldest)?, false, disk, report)?;
    lock.sweep(dir).map(|_| removed)
}

pub fn retain(
    dir: &Path,
    retention: Retention,
    disk: Arc<dyn Disk>,
    report: &mut dyn FnMut(Progress),
) -> Result<Pruned> {
    let problems_in =
        |surveyed: Vec<Result<Backup>>| Vec::from_iter(surveyed.into_iter().filter_map(Result::err));
    let directory = Directory::read_either(dir)?;
    if directory.entries.is_empty() {
        return Ok(Pruned { problems: problems_in(directory.survey(|_| Ok(()))), ..Pruned::default() });
    }
    let lock = WriteLock::take(dir)?;
    let directory = Directory::read_either(dir)?;
    // Damage among the backups that were to stay moves the line back, and then more must be verified.
    let (mut surveyed, mut verified_from, mut removed) = (directory.survey(|_| Ok(())), u64::MAX, 0);
    while let Some(oldest) = retention.oldest(&directory, &surveyed) {
        let chain = directory.chain(Choice::Number(oldest))?;
        if doomed(&directory, &chain).is_empty() {
            break;
        }
        if chain[0].header.number >= verified_from {
            removed = remove_before(&directory, &chain, true, disk, report)?;
            // The survey is in order, so what is wrong before that backup has gone with the rest.
            let kept = surveyed
                .iter()
                .position(|found| found.as_ref().is_ok_and(|backup| backup.number() == oldest));
            surveyed.drain(..kept.expect("it was chosen from the survey"));
            break;
        }
        verified_from = chain[0].header.number;
        surveyed = verify_from(&directory, verified_from, report);
    }
    let mut problems = problems_in(surveyed);
    problems.extend(retention.doubt(&directory));
    Ok(Pruned { removed, is_space_held: !lock.sweep(dir)?, problems })
}

/// The files that go if the last piece of `chain` is to be the oldest backup, newest first.
///
/// Links stay, as do copies that someone has made, files that do not say whose they are, and the backups of other
/// databases. So does a file that an earlier prune has left alone.
fn doomed<'d>(directory: &'d Directory, chain: &[Piece<'_>]) -> Vec<(&'d Entry, &'d Header)> {
    let kept = chain[chain.len() - 1].header;
    let own = Vec::from_iter(chain.iter().map(|piece| piece.header).chain(directory.headers().next_back()));
    let listed =
        directory.entries.iter().filter(|entry| entry.has_own_name || entry.number >= directory.state.oldest);
    let files = listed.chain(directory.twins.iter().filter(|twin| twin.has_own_name));
    let mut doomed = Vec::from_iter(files.filter(|entry| !entry.is_link).filter_map(|entry| {
        let header = entry.header.as_ref().ok()?;
        // The increment of the same number gives way to its full form.
        let is_old = header.number < kept.number || header.number == kept.number && header.parent.is_some();
        let is_own = own.iter().any(|own| own.meta.identity.has_origin_of(header.meta.identity));
        (is_old && is_own).then_some((entry, header))
    }));
    doomed.sort_by_key(|(entry, _)| std::cmp::Reverse(entry.number));
    doomed
}

/// Makes the last piece of `chain` a full backup that is verified and synced, and sets the older ones aside. Returns their number.
fn remove_before(
    directory: &Directory,
    chain: &[Piece<'_>],
    is_verified: bool,
    disk: Arc<dyn Disk>,
    report: &mut dyn FnMut(Progress),
) -> Result<u64> {
    let (kept, doomed) = (chain[chain.len() - 1], doomed(directory, chain));
    if doomed.is_empty() {
        return Ok(0);
    }
    let mut state =
        State { oldest: kept.header.number, newest: directory.last_number(), ..directory.state.clone() };
    if chain.len() > 1 {
        let (header, written) = merge(directory, chain, disk.clone(), report)?;
        state.note_piece(&header, written);
        state.cursor = Default::default();
    } else {
        secure(kept, is_verified, &*disk, report)?;
    }
    state.write(&directory.path, directory.content)?;
    // In this order, all that an interruption leaves can still be restored.
    for (entry, header) in &doomed {
        fs::rename(&entry.path, set_aside_path(&entry.path, header))
            .map_err(|error| Error::from(error).at(&entry.path))?;
    }
    os::sync_path(&directory.path.join(LOCK), &*disk)
        .map_err(|error| Error::from(error).at(&directory.path))?;
    let removed = doomed
        .chunk_by(|a, b| a.0.number == b.0.number)
        .filter(|files| files[0].0.number < kept.header.number);
    Ok(removed.count() as u64)
}

/// Nothing is given up for a backup that is damaged, or that whoever wrote it has not synced.
fn secure(
    kept: Piece<'_>,
    is_verified: bool,
    disk: &dyn Disk,
    report: &mut dyn FnMut(Progress),
) -> Result<()> {
    if !is_verified && kept.header.content == Content::Pages {
        let mut meter = Meter::new(kept.totals.bytes, report);
        Assembly::new(None).add_file(kept, &mut meter)?;
        meter.finish();
    }
    // Windows syncs only through a handle that may write.
    let synced = os::open(kept.path, File::options().read(true).write(cfg!(windows)))
        .and_then(|file| disk.sync(&file));
    synced.and_then(|()| os::sync_path(kept.path, disk)).map_err(|error| Error::from(error).at(kept.path))
}
