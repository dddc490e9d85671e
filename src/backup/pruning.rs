//! Removing old backups: which may go, and the order that keeps an interruption harmless.

use std::fs::{self, File};
use std::io;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::assembly::Assembly;
use super::bad;
use super::directory::Directory;
use super::directory_lock::{LOCK, WriteLock, set_aside_path};
use super::directory_state::State;
use super::entry::{Entry, Piece};
use super::merging::merge;
use super::piece_header::{Backup, Content, Header};
use super::restoring::verify_from;
use super::selection::Choice;
use crate::admin::Progress;
use crate::admin::meter::Meter;
use crate::collections::sort_by_key;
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
            // A backup that is dated before an earlier one may be recent, so it does not make those before it old.
            let old = Vec::from_iter(directory.headers().take_while(|header| header.time() <= time));
            let last_old = old.into_iter().max_by_key(|header| header.time())?;
            sound.iter().copied().rfind(|&number| number <= last_old.number)
        });
        by_count.into_iter().chain(by_time).min().flatten()
    }

    /// Says so if a wrong clock makes the rule of time keep more than it seems to ask for.
    fn doubt(self, directory: &Directory) -> Option<Error> {
        let last_old = directory.headers().rfind(|header| Some(header.time()) <= self.since)?;
        directory.require_trusted_time(last_old.number).err()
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

    /// What is wrong with the backups that stay, and which old ones could not be removed. Those that cannot be restored
    /// were not counted as kept.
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
    lock.sweep(dir)?;
    let directory = Directory::read_either(dir)?;
    let removed = remove_before(&lock, &directory, &directory.chain(oldest)?, false, disk, report)?;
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
        return Ok(Pruned { problems: problems_in(directory.survey(&mut |_| Ok(()))), ..Pruned::default() });
    }
    let lock = WriteLock::take(dir)?;
    lock.sweep(dir)?;
    let mut directory = Directory::read_either(dir)?;
    let (oldest, verified) = verify_kept(&directory, retention, report)?;
    let (mut removed, mut left_alone) = (0, Vec::new());
    if let Some(oldest) = oldest {
        let chain = directory.chain(Choice::Number(oldest))?;
        left_alone = unremovable(&directory, &chain);
        // Whole chains go first, since a merge may need their room.
        for number in [chain[0].header.number, oldest] {
            let chain = directory.chain(Choice::Number(number))?;
            removed += remove_before(&lock, &directory, &chain, true, disk.clone(), report)?;
            lock.sweep(dir)?;
            directory = Directory::read_either(dir)?;
        }
    }
    // Damage that was found in a file which has gone or been replaced is no longer a problem.
    let damage = problems_in(verified);
    let damage_in = |piece: Piece<'_>| {
        let is_made_anew = Some(piece.header.number) == oldest;
        damage.iter().find(|error| !is_made_anew && error.path() == Some(piece.path)).cloned()
    };
    let mut problems = problems_in(directory.survey(&mut |piece| damage_in(piece).map_or(Ok(()), Err)));
    problems.extend(directory.twins.iter().flat_map(Entry::piece).filter_map(damage_in));
    problems.extend(left_alone.into_iter().chain(retention.doubt(&directory)));
    Ok(Pruned { removed, is_space_held: !lock.sweep(dir)?, problems })
}

/// Verifies the backups that are to stay. Returns the number of the oldest, or `None` if all stay, and the outcomes.
fn verify_kept(
    directory: &Directory,
    retention: Retention,
    report: &mut dyn FnMut(Progress),
) -> Result<(Option<u64>, Vec<Result<Backup>>)> {
    let (mut surveyed, mut verified_from) = (directory.survey(&mut |_| Ok(())), u64::MAX);
    // Damage among the backups that were to stay moves the line back, and then more must be verified.
    loop {
        let oldest = retention.oldest(directory, &surveyed);
        let first = match oldest {
            Some(oldest) => directory.chain(Choice::Number(oldest))?[0].header.number,
            None => 0,
        };
        if first >= verified_from {
            return Ok((oldest, surveyed));
        }
        (surveyed, verified_from) = (verify_from(directory, first, report), first);
    }
}

/// Whether a backup descends from the same database as `chain`, or as the newest backup.
fn is_own(directory: &Directory, chain: &[Piece<'_>], header: &Header) -> bool {
    let mut own = chain.last().map(|piece| piece.header).into_iter().chain(directory.headers().next_back());
    own.any(|own| own.meta.identity.has_origin_of(header.meta.identity))
}

/// The files that go if the last piece of `chain` is to be the oldest backup, newest first.
///
/// Only a regular file goes, and only if it has the name that it was made with and its header says that it is of this
/// database. A file under another name may be a copy that someone means to keep.
fn doomed<'d>(directory: &'d Directory, chain: &[Piece<'_>]) -> Vec<(&'d Entry, &'d Header)> {
    let kept = chain[chain.len() - 1].header;
    let files = directory.entries.iter().chain(&directory.twins);
    let mut doomed =
        Vec::from_iter(files.filter(|entry| entry.has_own_name && !entry.is_link).filter_map(|entry| {
            let header = entry.header.as_ref().ok()?;
            // The increment of the same number gives way to its full form.
            let is_old =
                header.number < kept.number || header.number == kept.number && header.parent.is_some();
            (is_old && is_own(directory, chain, header)).then_some((entry, header))
        }));
    sort_by_key(&mut doomed, |(entry, _)| std::cmp::Reverse(entry.number));
    doomed
}

/// Names the backups that are old enough to go but are not [`doomed`], so that they do not fill the disk unnoticed. One
/// under another name is named only once.
fn unremovable(directory: &Directory, chain: &[Piece<'_>]) -> Vec<Error> {
    let kept = chain[chain.len() - 1].header.number;
    let old = directory.entries.iter().filter(|entry| entry.number < kept && !entry.is_link);
    Vec::from_iter(old.filter_map(|entry| {
        let cause = match entry.has_own_name {
            true if !is_own(directory, chain, entry.header.as_ref().ok()?) => {
                "is of another database, or from before an earlier release restored or compacted this one"
            }
            false if entry.number >= directory.state.oldest => "does not have the name that it was made with",
            _ => return None,
        };
        let problem =
            format!("backup {} {cause}, so no prune removes it; delete it or move it away", entry.number);
        Some(bad(problem).at(&entry.path))
    }))
}

/// Makes the last piece of `chain` a full backup that is verified and synced, and sets the older ones aside. Returns their number.
fn remove_before(
    lock: &WriteLock,
    directory: &Directory,
    chain: &[Piece<'_>],
    is_verified: bool,
    disk: Arc<dyn Disk>,
    report: &mut dyn FnMut(Progress),
) -> Result<u64> {
    let (kept, doomed) = (chain[chain.len() - 1], doomed(directory, chain));
    let mut state = State {
        oldest: kept.header.number.max(directory.state.oldest),
        newest: directory.last_number(),
        ..directory.state.clone()
    };
    if doomed.is_empty() {
        // Older backups that are missing would have gone now, so they are no longer expected.
        if is_verified && chain.len() == 1 && (1..state.oldest).contains(&directory.state.oldest) {
            state.write(&directory.path, directory.content)?;
        }
        return Ok(0);
    }
    if chain.len() > 1 {
        let (header, written) = merge(directory, chain, disk.clone(), report)?;
        state.note_piece(&header, written);
        state.cursor = Default::default();
    } else {
        secure(kept, is_verified, &*disk, report)?;
    }
    // On a full disk the state has to wait for the room that the removal makes.
    let is_state_pending = match state.write(&directory.path, directory.content) {
        Err(error) if is_disk_full(&error) => true,
        written => written.map(|()| false)?,
    };
    // In this order, all that an interruption leaves can still be restored.
    for (entry, header) in &doomed {
        fs::rename(&entry.path, set_aside_path(&entry.path, header))
            .map_err(|error| Error::from(error).at(&entry.path))?;
    }
    os::sync_path(&directory.path.join(LOCK), &*disk)
        .map_err(|error| Error::from(error).at(&directory.path))?;
    if is_state_pending {
        lock.sweep(&directory.path)?;
        state.write(&directory.path, directory.content)?;
    }
    let removed = doomed
        .chunk_by(|a, b| a.0.number == b.0.number)
        .filter(|files| files[0].0.number < kept.header.number);
    Ok(removed.count() as u64)
}

fn is_disk_full(error: &Error) -> bool {
    let kind = error.os_code().map(|code| io::Error::from_raw_os_error(code).kind());
    matches!(kind, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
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
