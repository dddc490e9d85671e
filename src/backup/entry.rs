//! One file of a backup directory, as far as its name and its two ends tell.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use super::bad;
use super::directory_lock;
use super::piece_header::{Backup, Content, Header, MAGIC, Totals};
use super::piece_reader::PieceReader;
use crate::error::{Error, Result};
use crate::os::{self, DataFile};

/// A file that is named or starts as a piece.
pub struct Entry {
    pub number: u64,
    pub path: PathBuf,
    pub header: Result<Header>,
    totals: Result<Totals>,
    pub is_link: bool,
    /// It has the name that a backup is given when it is made. One that came through a pipe may have any other.
    pub has_own_name: bool,
}

/// What a file turns out to be.
pub enum Found {
    Entry(Box<Entry>),
    /// It looks like a backup, but neither its header nor its name tells which.
    Unplaced(Error),
    Stranger,
}

/// An entry whose ends are sound.
#[derive(Clone, Copy)]
pub struct Piece<'d> {
    pub path: &'d Path,
    pub header: &'d Header,
    pub totals: Totals,
}

/// Sorted as text, these names are in the order of the backups.
pub fn file_name(header: &Header) -> String {
    let kind = if header.parent.is_none() { "full" } else { "incr" };
    format!("{:010}-{kind}.{}", header.number, header.content.extension())
}

fn number_in(name: &str, content: Content) -> Option<u64> {
    let stem = name.strip_suffix(content.extension())?;
    stem.strip_suffix("-full.").or(stem.strip_suffix("-incr."))?.parse::<u32>().ok().map(u64::from)
}

impl Entry {
    /// A name that starts with a dot is the directory's own, or is rsync's for a file that is not yet whole.
    pub fn read(path: PathBuf, content: Content) -> Found {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (named, is_link) = (number_in(&name, content), path.is_symlink());
        let is_dangling = is_link && named.is_some() && !path.exists();
        if name.starts_with('.') || !path.is_file() && !is_dangling {
            return Found::Stranger;
        }
        let mut start = [0; MAGIC.len()];
        let opened = os::open_to_read(&path).map_err(Error::from).and_then(|mut file| {
            let header = Header::read(&mut file);
            os::read_at(&file, 0, &mut start)?;
            Ok((header?.ok_or_else(|| bad("the backup is empty"))?.0, file))
        });
        let (number, header, totals) = match (opened.map_err(|error| error.at(&path)), named) {
            (Ok((header, _)), _) if header.content != content => return Found::Stranger,
            (Ok((header, file)), _) => {
                let totals = read_totals(&file, header.number).map_err(|error| error.at(&path));
                (header.number, Ok(header), totals)
            }
            // A prune has removed it just now.
            (Err(_), _) if path.symlink_metadata().is_err() => return Found::Stranger,
            (Err(error), Some(number)) => (number, Err(error.clone()), Err(error)),
            (Err(error), None)
                if start == MAGIC || path.extension() == Some(content.extension().as_ref()) =>
            {
                return Found::Unplaced(error);
            }
            (Err(_), None) => return Found::Stranger,
        };
        let has_own_name = named == Some(number);
        Found::Entry(Box::new(Entry { number, path, header, totals, is_link, has_own_name }))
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
    /// Opens the file and returns its present path, which is another if a prune has set it aside since it was listed.
    pub fn open(&self) -> Result<(File, PathBuf)> {
        let open = |path: PathBuf| os::open_to_read(&path).map(|file| (file, path));
        let opened = open(self.path.to_owned()).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => open(directory_lock::set_aside_path(self.path, self.header)),
            _ => Err(error),
        });
        opened.map_err(|error| Error::from(error).at(self.path))
    }

    /// `work` must read the piece to its end.
    pub fn read<T>(&self, work: impl FnOnce(PieceReader<'_>) -> Result<T>) -> Result<T> {
        let mut input = BufReader::with_capacity(4 * DataFile::MAX_WRITE, self.open()?.0);
        let reader = PieceReader::start(&mut input, Some(self.path))?;
        let reader = reader.filter(|reader| reader.header.id == self.header.id);
        work(reader.ok_or_else(|| bad("the backup has changed meanwhile").at(self.path))?)
    }

    pub fn describe(&self) -> Backup {
        self.header.describe(self.totals, Some(self.path))
    }
}

/// Who may use all the files of a chain, for a new file at `target`.
pub fn access_of(chain: &[Piece<'_>], target: &Path) -> Result<os::SourceAccess> {
    let mut each = chain.iter().rev().map(|piece| {
        let (file, path) = piece.open()?;
        os::SourceAccess::of(&file, &path, target).map_err(|error| Error::from(error).at(piece.path))
    });
    let newest = each.next().expect("a chain is never empty")?;
    each.try_fold(newest, |common, older| Ok(common.narrowed_by(&older?)))
}
