//! A directory of pieces: what is in it, which of them form a chain, and adding one.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::bad;
use super::header::{Backup, Content, Header, Totals};
use super::reader::PieceReader;
use crate::error::{Error, ErrorKind, Result};
use crate::os::{self, DataFile, Disk, PendingFile};

/// It stays empty.
pub const LOCK: &str = ".lock";

/// Picks one of several backups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Choice {
    /// The last one made.
    #[default]
    Newest,
    /// The one of this [number](Backup::number).
    Number(u64),
    /// The newest one of exactly this commit.
    Commit(u64),
    /// The newest one that was begun no later than this.
    At(SystemTime),
}

impl Choice {
    pub(super) fn admits(self, header: &Header) -> bool {
        match self {
            Choice::Newest => true,
            Choice::Number(number) => header.number == number,
            Choice::Commit(id) => header.meta.id.0 == id,
            Choice::At(time) => header.time() <= time,
        }
    }

    pub(super) fn not_found(self) -> Error {
        bad(match self {
            Choice::Newest => "there is no backup".into(),
            Choice::Number(number) => format!("there is no backup {number}"),
            Choice::Commit(id) => format!("no backup is of commit {id}"),
            Choice::At(_) => "no backup is as old as that".into(),
        })
    }
}

/// A file that is named or starts as a piece. Only its two ends have been read.
pub struct Entry {
    pub number: u64,
    pub path: PathBuf,
    header: Result<Header>,
    totals: Result<Totals>,
}

/// An entry whose ends are sound.
#[derive(Clone, Copy)]
pub struct Piece<'s> {
    pub path: &'s Path,
    pub header: &'s Header,
    pub totals: Totals,
}

pub struct Shelf {
    dir: PathBuf,
    /// One for each number, ascending.
    pub entries: Vec<Entry>,
    /// Other files of the same backups, as a pruning that was interrupted leaves them.
    pub twins: Vec<Entry>,
}

fn extension(content: Content) -> &'static str {
    if content == Content::Pages { "backup" } else { "index" }
}

/// Sorted as text, these names are in the order of the backups.
fn file_name(header: &Header) -> String {
    let kind = if header.parent.is_none() { "full" } else { "incr" };
    format!("{:010}-{kind}.{}", header.number, extension(header.content))
}

fn number_in(name: &str, content: Content) -> Option<u64> {
    let stem = name.strip_suffix(extension(content))?;
    stem.strip_suffix("-full.").or(stem.strip_suffix("-incr."))?.parse::<u32>().ok().map(u64::from)
}

impl Entry {
    /// What came through a pipe may have any name. One that starts with a dot is rsync's, and not yet whole.
    fn read(path: PathBuf, content: Content) -> Option<Entry> {
        let name = path.file_name()?.to_string_lossy();
        let named = number_in(&name, content);
        if name.starts_with('.') || !path.is_file() {
            return None;
        }
        let opened = os::open_to_read(&path).map_err(Error::from).and_then(|mut file| {
            let (header, _) = Header::read(&mut file)?.ok_or_else(|| bad("the backup is empty"))?;
            Ok((header, file))
        });
        let (header, totals) = match opened.map_err(|error| error.at(&path)) {
            Ok((header, _)) if header.content != content => return None,
            Ok((header, file)) => {
                let totals = read_totals(&file, header.number).map_err(|error| error.at(&path));
                (Ok(header), totals)
            }
            Err(error) => (Err(error.clone()), Err(error)),
        };
        let number = header.as_ref().map(|header| header.number).ok().or(named)?;
        Some(Entry { number, path, header, totals })
    }

    pub fn piece(&self) -> Result<Piece<'_>> {
        let header = self.header.as_ref().map_err(Error::clone)?;
        Ok(Piece { path: &self.path, header, totals: self.totals.clone()? })
    }
}

fn read_totals(file: &File, number: u64) -> Result<Totals> {
    let (len, mut end) = (file.metadata()?.len(), [0; Totals::LEN]);
    os::read_at(file, len.saturating_sub(Totals::LEN as u64), &mut end)?;
    Totals::decode(&end, len)
        .ok_or_else(|| bad(format!("backup {number} is cut short, or its end is damaged")))
}

impl Piece<'_> {
    /// `work` must read it to its end.
    pub fn read<T>(&self, work: impl FnOnce(PieceReader<'_>) -> Result<T>) -> Result<T> {
        let file = os::open_to_read(self.path).map_err(|error| Error::from(error).at(self.path))?;
        let mut input = BufReader::with_capacity(4 * DataFile::MAX_WRITE, file);
        let reader = PieceReader::start(&mut input, Some(self.path))?;
        let reader = reader.filter(|reader| reader.header.id == self.header.id);
        work(reader.ok_or_else(|| bad("the backup has changed meanwhile").at(self.path))?)
    }

    pub fn describe(&self) -> Backup {
        self.header.describe(self.totals, Some(self.path))
    }
}

impl Shelf {
    pub fn read(dir: &Path, content: Content) -> Result<Shelf> {
        let paths = fs::read_dir(dir).and_then(|files| files.map(|file| Ok(file?.path())).collect());
        let paths: Vec<_> = paths.map_err(|error| Error::from(error).at(dir))?;
        let mut found: Vec<_> = paths.into_iter().filter_map(|path| Entry::read(path, content)).collect();
        let worth = |entry: &Entry| {
            (entry.number, entry.piece().map_or(2, |piece| u8::from(piece.header.parent.is_some())))
        };
        found.sort_by(|a, b| (worth(a), &a.path).cmp(&(worth(b), &b.path)));
        let mut shelf = Shelf { dir: dir.to_owned(), entries: Vec::new(), twins: Vec::new() };
        for entry in found {
            let Some(first) = shelf.entries.last().filter(|first| first.number == entry.number) else {
                shelf.entries.push(entry);
                continue;
            };
            if matches!((&first.header, &entry.header), (Ok(a), Ok(b)) if a.id != b.id) {
                let (number, other) = (entry.number, first.path.display());
                let problem = format!(
                    "this and {other} are different backups with the number {number}; move one chain away"
                );
                return Err(bad(problem).at(&entry.path));
            }
            shelf.twins.push(entry);
        }
        Ok(shelf)
    }

    /// The backups, or if there are none the indexes that piped ones have left.
    pub fn read_either(dir: &Path) -> Result<Shelf> {
        let shelf = Shelf::read(dir, Content::Pages)?;
        if shelf.entries.is_empty() { Shelf::read(dir, Content::IndexOnly) } else { Ok(shelf) }
    }

    /// Fails if there is no backup.
    pub fn read_backups(dir: &Path) -> Result<Shelf> {
        let shelf = Shelf::read_either(dir)?;
        match shelf.entries.iter().find_map(|entry| entry.header.as_ref().ok()) {
            Some(header) if header.content == Content::IndexOnly => {
                Err(bad("these are only the indexes of backups that went to a pipe").at(dir))
            }
            _ if shelf.entries.is_empty() => Err(Choice::Newest.not_found().at(dir)),
            _ => Ok(shelf),
        }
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
            return Err(unread.map_or_else(|| choice.not_found().at(&self.dir), Error::clone));
        };
        if let (Choice::At(_), [chosen, next, ..]) = (choice, &self.entries[index..]) {
            if next.number != chosen.number + 1 {
                let problem =
                    format!("backup {} is missing, and may be the one of that time", chosen.number + 1);
                return Err(bad(problem).at(&self.dir));
            }
            next.header.as_ref().map_err(Error::clone)?;
        }
        Ok(index)
    }

    /// Gives each backup, or why it cannot be restored. `check` gets those whose chain is sound so far, in order.
    pub fn survey(&self, mut check: impl FnMut(Piece<'_>) -> Result<()>) -> Vec<Result<Backup>> {
        // The number of the backup that breaks the current chain, and its state.
        let (mut broken, mut before): (Option<(u64, &str)>, Option<&Entry>) = (None, None);
        let outcomes = self.entries.iter().map(|entry| {
            let before = before.replace(entry).filter(|before| before.number + 1 == entry.number);
            let inherited = broken.replace((entry.number, "damaged"));
            let piece = entry.piece()?;
            if piece.header.parent.is_some() {
                if let Some((number, state)) = inherited.filter(|_| before.is_some()) {
                    broken = inherited;
                    return Err(piece.header.lacks(number, state).at(piece.path));
                }
                if let Err(error) =
                    piece.header.require_parent(before.and_then(|before| before.header.as_ref().ok()))
                {
                    broken = Some((entry.number - 1, "missing"));
                    return Err(error.at(piece.path));
                }
            }
            check(piece)?;
            broken = None;
            Ok(piece.describe())
        });
        outcomes.collect()
    }

    /// The piece appears, synced, only if `write` succeeds.
    pub fn add<T>(
        &self,
        header: &Header,
        (access, disk): (os::FileAccess, Arc<dyn Disk>),
        write: impl FnOnce(&DataFile, &Path) -> Result<T>,
    ) -> Result<(T, PathBuf)> {
        let path = self.dir.join(file_name(header));
        let blame = |error: io::Error| Error::from(error).at(&path);
        let pending = PendingFile::create(&path, access, disk).map_err(blame)?;
        let written = write(pending.file(), &path)?;
        pending.publish().map_err(blame)?;
        Ok((written, path))
    }
}

pub fn list(dir: &Path) -> Result<Vec<Result<Backup>>> {
    Ok(Shelf::read_either(dir)?.survey(|_| Ok(())))
}

/// Keeps others from adding to a directory or pruning it. Those who only read it take no lock.
pub struct Turn(File);

impl Turn {
    pub fn take(dir: &Path) -> Result<Turn> {
        let take = || {
            let file = os::open(&dir.join(LOCK), File::options().write(true).create(true).truncate(false))?;
            loop {
                match file.lock() {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    result => return result.map(|()| Turn(file)),
                }
            }
        };
        take().map_err(|error| Error::from(ErrorKind::Io(error)).at(dir))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing is not enough while a forked child has the descriptor.
        let _ = self.0.unlock();
    }
}
