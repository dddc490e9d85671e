//! A directory of pieces: what is in it, what is missing from it, and which pieces form a chain.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::bad;
use super::directory_state::State;
use super::entry::{Entry, Found, Piece, file_name};
use super::piece_header::{Backup, Content, Header};
use super::selection::{Choice, commit_in_doubt, missing_at_that_time, require_trusted_time};
use crate::collections::sort_by;
use crate::error::{Error, Result};
use crate::os::{DataFile, Disk, FileAccess, PendingFile};

pub struct Directory {
    pub path: PathBuf,
    pub content: Content,
    /// One for each number, ascending.
    pub entries: Vec<Entry>,
    /// Other files of the same backups: copies, links, and what an interrupted prune leaves.
    pub twins: Vec<Entry>,
    /// Why each file that looks like a backup could not be given a number.
    unplaced: Vec<Error>,
    /// It is empty if the state file is missing or damaged.
    pub state: State,
    state_damage: Option<Error>,
}

impl Directory {
    pub fn read(path: &Path, content: Content) -> Result<Directory> {
        loop {
            // The state changes after a backup is added, and before any is removed. So a listing between two equal
            // readings of it has every backup that it counts on.
            let before = State::read(path, content);
            let directory = Directory::list(path, content, before.clone());
            if before.ok() == State::read(path, content).ok() {
                return directory;
            }
        }
    }

    fn list(path: &Path, content: Content, state: Result<State>) -> Result<Directory> {
        let paths = fs::read_dir(path).and_then(|files| files.map(|file| Ok(file?.path())).collect());
        let paths: Vec<_> = paths.map_err(|error| Error::from(error).at(path))?;
        let (mut found, mut unplaced) = (Vec::new(), Vec::new());
        for path in paths {
            match Entry::read(path, content) {
                Found::Entry(entry) => found.push(*entry),
                Found::Unplaced(error) => unplaced.push(error),
                Found::Stranger => {}
            }
        }
        // Of the files with one number, the first stands for the backup.
        let precedence = |entry: &Entry| {
            let soundness = entry.piece().map_or(2, |piece| u8::from(piece.header.parent.is_some()));
            (entry.number, soundness, entry.is_link, !entry.has_own_name)
        };
        sort_by(&mut found, |a, b| (precedence(a), &a.path).cmp(&(precedence(b), &b.path)));
        let (mut entries, mut twins) = (Vec::<Entry>::new(), Vec::new());
        for entry in found {
            let Some(first) = entries.last().filter(|first| first.number == entry.number) else {
                entries.push(entry);
                continue;
            };
            if matches!((&first.header, &entry.header), (Ok(a), Ok(b)) if a.id != b.id) {
                let (number, other) = (entry.number, first.path.display());
                let problem = format!(
                    "this and {other} are different backups with the number {number}; move one chain away"
                );
                return Err(bad(problem).at(&entry.path));
            }
            twins.push(entry);
        }
        let (state_damage, state) = (state.as_ref().err().cloned(), state.unwrap_or_default());
        Ok(Directory { path: path.to_owned(), content, entries, twins, unplaced, state, state_damage })
    }

    /// Reads the backups, or if there are none the indexes that piped ones have left.
    pub fn read_either(path: &Path) -> Result<Directory> {
        let backups = Directory::read(path, Content::Pages)?;
        if !backups.entries.is_empty() {
            return Ok(backups);
        }
        let indexes = Directory::read(path, Content::IndexOnly)?;
        Ok(if indexes.entries.is_empty() { backups } else { indexes })
    }

    /// Fails if there is no backup.
    pub fn read_backups(path: &Path) -> Result<Directory> {
        let directory = Directory::read_either(path)?;
        if directory.content == Content::IndexOnly {
            return Err(bad("these are only the indexes of backups that went to a pipe").at(path));
        }
        if directory.entries.is_empty() {
            return Err(directory.unplaced.first().cloned().unwrap_or(Choice::Newest.not_found().at(path)));
        }
        Ok(directory)
    }

    /// The headers that can be read, oldest first.
    pub fn headers(&self) -> impl DoubleEndedIterator<Item = &Header> {
        self.entries.iter().filter_map(|entry| entry.header.as_ref().ok())
    }

    /// The number of the last backup that was made here, whether or not it is still there. It is 0 if there was none.
    pub fn last_number(&self) -> u64 {
        self.entries.last().map_or(0, |last| last.number).max(self.state.newest)
    }

    fn missing_newest(&self) -> Option<Error> {
        let (newest, last) = (self.state.newest, self.entries.last().map_or(0, |last| last.number));
        (newest > last)
            .then(|| bad(format!("the newest backup, {newest}, is missing or unreadable")).at(&self.path))
    }

    /// Fails if there may be a newer backup than the last entry.
    fn require_newest(&self) -> Result<()> {
        let unplaced = self.unplaced.first().filter(|_| self.state.newest == 0);
        self.missing_newest().or(unplaced.cloned()).map_or(Ok(()), Err)
    }

    /// The chain of a backup, oldest first. An older backup never stands in for one that cannot be read.
    pub fn chain(&self, choice: Choice) -> Result<Vec<Piece<'_>>> {
        let mut rest = self.entries[..=self.choose(choice)?].iter().rev();
        let mut chain = Vec::from_iter(rest.next().map(Entry::piece).transpose()?);
        while let Some(piece) = chain.last().filter(|piece| piece.header.parent.is_some()) {
            let before = rest.next().filter(|entry| entry.number + 1 == piece.header.number);
            let before = before.map(Entry::piece).transpose()?;
            piece
                .header
                .require_parent(before.map(|before| before.header))
                .map_err(|error| error.at(piece.path))?;
            chain.extend(before);
        }
        chain.reverse();
        Ok(chain)
    }

    fn choose(&self, choice: Choice) -> Result<usize> {
        let is_wanted = |entry: &Entry| match &entry.header {
            Ok(header) => choice.admits(header),
            Err(_) => choice == Choice::Newest || choice == Choice::Number(entry.number),
        };
        let Some(index) = self.entries.iter().rposition(is_wanted) else {
            let unread = self.entries.iter().find_map(|entry| entry.header.as_ref().err());
            let unread = unread.filter(|_| !matches!(choice, Choice::Number(_)));
            return Err(unread.map_or_else(|| choice.not_found().at(&self.path), Error::clone));
        };
        match choice {
            Choice::Newest => self.require_newest()?,
            Choice::At(_) => self.require_certain_time(index)?,
            Choice::Commit(_) => self
                .require_all_after(index)
                .map_err(|cause| commit_in_doubt(self.entries[index].number, cause).at(&self.path))?,
            Choice::Number(_) => {}
        }
        Ok(index)
    }

    /// Fails unless every backup after the entry at `index` is present and has a readable header.
    fn require_all_after(&self, index: usize) -> Result<()> {
        for [before, entry] in self.entries[index..].array_windows() {
            self.gap(before.number, entry.number).map_or(Ok(()), Err)?;
            entry.header.as_ref().map_err(Error::clone)?;
        }
        self.require_newest()
    }

    /// Fails if backup `number` is dated before an earlier backup.
    pub fn require_trusted_time(&self, number: u64) -> Result<()> {
        let headers = self.headers().take_while(|header| header.number <= number);
        require_trusted_time(headers.map(|header| (header.number, header.time())))
            .map_err(|error| error.at(&self.path))
    }

    /// Fails unless the time of the entry at `index` can be trusted, and that of the next backup is known.
    fn require_certain_time(&self, index: usize) -> Result<()> {
        let chosen = self.entries[index].number;
        self.require_trusted_time(chosen)?;
        match self.entries.get(index + 1) {
            None => self.require_newest(),
            Some(next) if next.number != chosen + 1 => Err(missing_at_that_time(chosen + 1).at(&self.path)),
            Some(next) => next.header.as_ref().map(drop).map_err(Error::clone),
        }
    }

    /// Returns each backup or why it cannot be restored, and an error for each gap. `check` gets those whose chain is sound
    /// so far, in order.
    pub fn survey(&self, check: &mut dyn FnMut(Piece<'_>) -> Result<()>) -> Vec<Result<Backup>> {
        // The number of the backup that breaks the current chain, and its state.
        let mut broken: Option<(u64, &str)> = None;
        let mut outcomes = Vec::new();
        for (index, entry) in self.entries.iter().enumerate() {
            let last = index.checked_sub(1).map(|index| &self.entries[index]);
            let before = last.filter(|last| last.number + 1 == entry.number);
            // An increment's own error names a gap before it.
            if !entry.header.as_ref().is_ok_and(|header| header.parent.is_some()) {
                // Without a state, nothing tells whether the backups before the first were pruned or lost.
                let after = last.map(|last| last.number).or((self.state.oldest > 0).then_some(0));
                outcomes.extend(after.and_then(|after| self.gap(after, entry.number)).map(Err));
            }
            let inherited = broken.replace((entry.number, "damaged"));
            let outcome = entry.piece().and_then(|piece| {
                if piece.header.parent.is_some() {
                    if let Some((number, state)) = inherited.filter(|_| before.is_some()) {
                        broken = inherited;
                        return Err(piece.header.lacks(number, state).at(piece.path));
                    }
                    let parent = before.and_then(|before| before.header.as_ref().ok());
                    if let Err(error) = piece.header.require_parent(parent) {
                        broken = Some((entry.number - 1, "missing"));
                        return Err(error.at(piece.path));
                    }
                }
                check(piece)?;
                broken = None;
                Ok(piece.describe())
            });
            outcomes.push(outcome);
        }
        outcomes.extend(self.twins.iter().filter_map(|twin| twin.piece().err()).map(Err));
        let others = self.unplaced.iter().chain(&self.state_damage).cloned().chain(self.missing_newest());
        outcomes.extend(others.map(Err));
        outcomes
    }

    /// Names the backups between two numbers, except those that were pruned.
    fn gap(&self, after: u64, before: u64) -> Option<Error> {
        let (first, last) = (self.state.oldest.max(after + 1), before.saturating_sub(1));
        let problem = match last.checked_sub(first)? {
            0 => format!("backup {first} is missing"),
            _ => format!("backups {first} to {last} are missing"),
        };
        Some(bad(problem).at(&self.path))
    }

    /// Adds a piece, which appears, synced, only if `write` succeeds.
    pub fn add<T>(
        &self,
        header: &Header,
        (access, disk): (FileAccess, Arc<dyn Disk>),
        write: impl FnOnce(&DataFile, &Path) -> Result<T>,
    ) -> Result<(T, PathBuf)> {
        let path = self.path.join(file_name(header));
        let blame = |error: io::Error| Error::from(error).at(&path);
        // A cut copy of the very same backup, as an interrupted transfer leaves, is the only file that is ever replaced.
        let is_cut_copy = |twin: &Entry| {
            twin.path == path
                && !twin.is_link
                && twin.piece().is_err()
                && twin.header.as_ref().is_ok_and(|cut| cut.id == header.id)
        };
        let replaces = self.twins.iter().any(is_cut_copy);
        if !replaces && path.symlink_metadata().is_ok() {
            return Err(bad(format!(
                "this file has the name that backup {} needs; move it away",
                header.number
            ))
            .at(&path));
        }
        let pending = PendingFile::create(&path, access, disk).map_err(blame)?;
        let written = write(pending.file(), &path)?;
        if replaces { pending.replace() } else { pending.publish() }.map_err(blame)?;
        Ok((written, path))
    }
}

pub fn list(path: &Path) -> Result<Vec<Result<Backup>>> {
    Ok(Directory::read_either(path)?.survey(&mut |_| Ok(())))
}
