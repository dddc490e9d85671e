//! The small file in which a backup directory remembers what its pieces cannot tell. No restore needs it.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::bad;
use super::piece_header::{Content, Header, MAX_NUMBER, sum_of};
use super::piece_writer::Written;
use crate::collections::sort_by_number;
use crate::error::{Error, ErrorKind, Result};
use crate::os::{self, FileAccess, PendingFile, SystemDisk};
use crate::page::take_u64;

const MAGIC: u64 = u64::from_le_bytes(*b"MDBXBDIR");
/// The magic and the checksum, which covers the rest.
const PREFIX: usize = 16;
/// The required feature that adds the epoch, the series and the source's path.
const EXTENDED: u64 = 1;
/// It has sixteen bytes for each large piece of one chain.
const MAX_LEN: u64 = 64 << 20;

/// A piece of more bytes than this is verified again in parts.
pub const LARGE_PIECE: u64 = 4 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// The number of the last backup that was made, or 0 if that is not known.
    pub newest: u64,
    /// The backups below this number have been pruned. It is 0 if that is not known.
    pub oldest: u64,
    /// The data file that the newest backup was made from.
    pub source: Source,
    /// When the first backup was sent through a pipe with this index, in nanoseconds since 1970, or 0.
    pub series: u64,
    pub cursor: Cursor,
    /// The CRC-32 of each large piece of the newest chain, by its [key](key_of).
    pub sums: HashMap<u64, u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    /// A hash of its real path.
    pub path_hash: u64,
    /// Its real path, or nothing if that is not known or not UTF-8.
    pub path: String,
    pub inode: u64,
    /// The epoch of its lock table, or 0 if that is not known.
    pub epoch: u64,
}

/// How far the chain has been verified again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub number: u64,
    /// The bytes of that piece that have been read, and their CRC-32.
    pub offset: u64,
    pub sum: u32,
}

/// Tells one file from another. A piece keeps its id when a prune makes it a full one.
pub fn key_of(header: &Header) -> u64 {
    (header.id ^ header.parent.unwrap_or(0)) as u64
}

fn path_in(dir: &Path, content: Content) -> PathBuf {
    dir.join(format!(".{}-state", content.extension()))
}

impl State {
    /// Returns the empty state if there is no such file.
    pub fn read(dir: &Path, content: Content) -> Result<State> {
        let (path, mut bytes) = (path_in(dir, content), Vec::new());
        match os::open_to_read(&path).and_then(|file| file.take(MAX_LEN).read_to_end(&mut bytes)) {
            Ok(_) => State::decode(&bytes).map_err(|error| error.at(&path)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(State::default()),
            Err(error) => Err(Error::from(error).at(&path)),
        }
    }

    fn decode(bytes: &[u8]) -> Result<State> {
        let rest = &mut &*bytes;
        let words = Vec::from_iter(std::iter::from_fn(|| take_u64(rest)));
        let damaged = || bad("the directory's state is damaged; the next backup replaces it");
        let [MAGIC, sum, features, ref fields @ ..] = words[..] else { return Err(damaged()) };
        if sum != sum_of(&bytes[PREFIX..]) {
            return Err(damaged());
        }
        if features & !EXTENDED != 0 {
            let bit = (features & !EXTENDED).trailing_zeros();
            return Err(
                ErrorKind::Unsupported(format!("state feature bit {bit} needs a newer release")).into()
            );
        }
        State::from_fields(fields, features == EXTENDED).ok_or_else(damaged)
    }

    fn from_fields(fields: &[u64], is_extended: bool) -> Option<State> {
        let (&[newest, oldest, path_hash, inode, number, offset, so_far], rest) =
            fields.split_first_chunk()?;
        let (&[epoch, series, path_len], rest) =
            if is_extended { rest.split_first_chunk()? } else { (&[0; 3], rest) };
        let path_len = usize::try_from(path_len).ok()?;
        let (path, sums) = rest.split_at_checked(path_len.div_ceil(8))?;
        let path =
            String::from_utf8(path.iter().flat_map(|word| word.to_le_bytes()).take(path_len).collect())
                .ok()?;
        let (source, cursor) =
            (Source { path_hash, path, inode, epoch }, Cursor { number, offset, sum: so_far as u32 });
        let sums = sums.as_chunks().0.iter().map(|&[key, sum]| (key, sum as u32)).collect();
        (newest < MAX_NUMBER).then_some(State { newest, oldest, source, series, cursor, sums })
    }

    fn encode(&self) -> Vec<u8> {
        let State { newest, oldest, ref source, series, cursor, ref sums } = *self;
        let fixed = [
            EXTENDED,
            newest,
            oldest,
            source.path_hash,
            source.inode,
            cursor.number,
            cursor.offset,
            cursor.sum.into(),
        ];
        let extension = [source.epoch, series, source.path.len() as u64];
        let mut body = Vec::from_iter(fixed.into_iter().chain(extension).flat_map(u64::to_le_bytes));
        body.extend(source.path.bytes());
        body.resize(body.len().next_multiple_of(8), 0);
        let mut sums = Vec::from_iter(sums.iter().map(|(&key, &sum)| [key, sum.into()]));
        sort_by_number(&mut sums, |&[key, _]| key);
        body.extend(sums.as_flattened().iter().flat_map(|word| word.to_le_bytes()));
        [&MAGIC.to_le_bytes()[..], &sum_of(&body).to_le_bytes(), &body].concat()
    }

    /// Keeps the sum of a new piece, if it is too large to be verified again at one go.
    pub fn note_piece(&mut self, header: &Header, written: Written) {
        if written.totals.bytes > LARGE_PIECE {
            self.sums.insert(key_of(header), written.crc);
        }
    }

    /// Replaces the file in one step. The caller holds the directory's write lock.
    pub fn write(&self, dir: &Path, content: Content) -> Result<()> {
        let path = path_in(dir, content);
        let written =
            PendingFile::create(&path, FileAccess::Private, Arc::new(SystemDisk)).and_then(|pending| {
                pending.file().write(0, &self.encode())?;
                os::share_with_directory(pending.file().as_file(), dir);
                pending.replace()
            });
        written.map_err(|error| Error::from(error).at(&path))
    }
}
