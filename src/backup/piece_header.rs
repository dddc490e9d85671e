//! The two ends of a piece, and what they tell a user.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::bad;
use crate::error::{Error, ErrorKind, Result};
use crate::page::{META_PAGE_SIZE, Meta, MetaPage, take, take_u64};

pub const MAGIC: [u8; 8] = *b"MDBXBACK";
const VERSION: u32 = 1;
/// The magic, the checksum and the length. The checksum covers the length and all after it.
const PREFIX: usize = 20;
const CHECKED_FROM: usize = 16;
const MAX_LEN: usize = 2 * META_PAGE_SIZE;
/// The one required feature that is known.
const INDEX_ONLY: u32 = 1;
/// A node names a piece in a varint.
pub const MAX_NUMBER: u64 = 1 << 48;

/// What a piece holds besides its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Pages,
    /// It stays behind when the piece of the same id goes to a stream.
    IndexOnly,
}

impl Content {
    pub fn extension(self) -> &'static str {
        if self == Content::Pages { "backup" } else { "index" }
    }
}

#[derive(Clone)]
pub struct Header {
    pub content: Content,
    /// From 1, and one more than the parent's.
    pub number: u64,
    /// Random, and never 0. It stays the same when pruning makes the piece a full one.
    pub id: u128,
    pub parent: Option<u128>,
    /// Since 1970.
    pub nanoseconds: u64,
    /// It names no WAL.
    pub meta: Meta,
}

/// The last bytes of a piece, before the checksum of all of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub nodes: u64,
    pub pages: u64,
    /// Of the whole piece.
    pub bytes: u64,
}

/// A fuzzer cannot guess checksums, and has to reach the decoders behind them.
pub fn stored_sum(sum: u64) -> u64 {
    if cfg!(fuzzing) { 0 } else { sum }
}

pub fn sum_of(bytes: &[u8]) -> u64 {
    stored_sum(twox_hash::XxHash3_64::oneshot(bytes))
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        debug_assert!(self.meta.wal.is_none() && self.id != 0);
        let (mut out, mut slot) = (MAGIC.to_vec(), Vec::new());
        self.meta.encode(&mut slot);
        out.resize(PREFIX, 0);
        out.extend(VERSION.to_le_bytes());
        out.extend((u32::from(self.content == Content::IndexOnly) * INDEX_ONLY).to_le_bytes());
        out.extend(self.number.to_le_bytes());
        out.extend(self.id.to_le_bytes());
        out.extend(self.parent.unwrap_or(0).to_le_bytes());
        out.extend(self.nanoseconds.to_le_bytes());
        out.extend(slot);
        let len = out.len() as u32;
        out[CHECKED_FROM..PREFIX].copy_from_slice(&len.to_le_bytes());
        let sum = sum_of(&out[CHECKED_FROM..]);
        out[MAGIC.len()..CHECKED_FROM].copy_from_slice(&sum.to_le_bytes());
        out
    }

    /// Gives its bytes too, or `None` at the end of the input.
    pub fn read(input: &mut dyn Read) -> Result<Option<(Header, Vec<u8>)>> {
        let (mut bytes, damaged) =
            (Vec::with_capacity(META_PAGE_SIZE), || bad("the backup's header is damaged"));
        let cut = || bad("the backup is cut short in its header");
        if input.take(PREFIX as u64).read_to_end(&mut bytes)? == 0 {
            return Ok(None);
        }
        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            return Err(bad("this is not a backup, or its header is damaged"));
        }
        let fields = &mut bytes.get(MAGIC.len()..).unwrap_or_default();
        let (sum, len) = take_u64(fields).zip(take(fields).map(u32::from_le_bytes)).ok_or_else(cut)?;
        let rest = (len as usize).checked_sub(PREFIX).filter(|&rest| rest <= MAX_LEN).ok_or_else(damaged)?;
        if input.take(rest as u64).read_to_end(&mut bytes)? < rest {
            return Err(cut());
        }
        if sum_of(&bytes[CHECKED_FROM..]) != sum {
            return Err(damaged());
        }
        let header = Header::decode(&bytes[PREFIX..])?.ok_or_else(damaged)?;
        Ok(Some((header, bytes)))
    }

    fn decode(mut bytes: &[u8]) -> Result<Option<Header>> {
        let unsupported = |what| Err(ErrorKind::Unsupported(format!("{what} needs a newer release")).into());
        let content = match [(); 2].map(|()| take(&mut bytes).map(u32::from_le_bytes)) {
            [Some(VERSION), Some(0)] => Content::Pages,
            [Some(VERSION), Some(INDEX_ONLY)] => Content::IndexOnly,
            [Some(VERSION), Some(bits)] => {
                return unsupported(format!("backup feature bit {}", (bits & !INDEX_ONLY).trailing_zeros()));
            }
            [Some(version), Some(_)] => return unsupported(format!("backup format version {version}")),
            _ => return Ok(None),
        };
        let number = take_u64(&mut bytes);
        let ids = [(); 2].map(|()| take(&mut bytes).map(u128::from_le_bytes));
        let (
            Some(number @ 1..MAX_NUMBER),
            [Some(id @ 1..), Some(parent)],
            Some(nanoseconds),
            MetaPage::Record(meta),
        ) = (number, ids, take_u64(&mut bytes), MetaPage::decode(bytes)?)
        else {
            return Ok(None);
        };
        let parent = (parent != 0).then_some(parent);
        let is_sound = meta.wal.is_none() && (number > 1 || parent.is_none());
        Ok(is_sound.then_some(Header { content, number, id, parent, nanoseconds, meta: *meta }))
    }

    pub fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.nanoseconds)
    }

    /// Fails unless this piece is full, or was made on top of `before`.
    pub fn require_parent(&self, before: Option<&Header>) -> Result<()> {
        let (Some(parent), number) = (self.parent, self.number) else { return Ok(()) };
        let fits = |before: &Header| {
            before.id == parent && before.meta.identity.page_size == self.meta.identity.page_size
        };
        match before.filter(|before| before.number + 1 == number) {
            Some(before) if fits(before) => Ok(()),
            Some(_) => Err(self.lacks(number - 1, "missing; the one of that number is from another chain")),
            None => Err(self.lacks(number - 1, "missing")),
        }
    }

    pub fn lacks(&self, number: u64, state: &str) -> Error {
        bad(format!("backup {} needs backup {number}, which is {state}", self.number))
    }

    pub fn describe(&self, totals: Totals, path: Option<&Path>) -> Backup {
        Backup {
            number: self.number,
            commit_id: self.meta.id.0,
            time: self.time(),
            is_full: self.parent.is_none(),
            totals,
            path: path.map(Path::to_owned),
            broken_chain: None,
            is_clock_behind: false,
        }
    }
}

impl Totals {
    /// With the checksum that follows.
    pub const LEN: usize = 32;
    /// The bytes of each entry of the table of nodes, which comes just before.
    pub const ENTRY: u64 = 16;

    pub fn encode(self) -> Vec<u8> {
        [self.nodes, self.pages, self.bytes].map(u64::to_le_bytes).concat()
    }

    /// Reads the end of a piece that is `len` bytes long.
    pub fn decode(mut bytes: &[u8], len: u64) -> Option<Totals> {
        let bytes = &mut bytes;
        let totals = Totals { nodes: take_u64(bytes)?, pages: take_u64(bytes)?, bytes: take_u64(bytes)? };
        let room = len.checked_sub(Totals::LEN as u64)? / Totals::ENTRY;
        (totals.bytes == len && totals.nodes <= room).then_some(totals)
    }

    pub fn table_offset(self) -> u64 {
        self.bytes - Totals::LEN as u64 - self.nodes * Totals::ENTRY
    }
}

/// Facts about one backup.
#[derive(Clone, Debug)]
pub struct Backup {
    number: u64,
    commit_id: u64,
    time: SystemTime,
    is_full: bool,
    totals: Totals,
    path: Option<PathBuf>,
    pub(super) broken_chain: Option<Error>,
    pub(super) is_clock_behind: bool,
}

impl Backup {
    /// Its place among the backups of its directory, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The commit that it restores to. Ids can repeat, after a rollback, a restore or a compacting copy.
    pub fn commit_id(&self) -> u64 {
        self.commit_id
    }

    /// When it was begun, by the clock of the machine that made it.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// Whether it needs no earlier backup.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// The pages of the database that it holds.
    pub fn pages(&self) -> u64 {
        self.totals.pages
    }

    /// Its length, with its share of the index.
    pub fn bytes(&self) -> u64 {
        self.totals.bytes
    }

    /// Its file, unless it is in a stream.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// For a backup that was just made: what is wrong with those before it, if that is why it is a full one.
    pub fn broken_chain(&self) -> Option<&Error> {
        self.broken_chain.as_ref()
    }

    /// For a backup that was just made: whether its time is earlier than that of the one before, so that a clock is or was wrong.
    pub fn is_clock_behind(&self) -> bool {
        self.is_clock_behind
    }
}
