//! A WAL record: a header that chains it to the one before, and a body. Both have checksums that the WAL's salt seeds.
//!
//! A record follows the one before it directly, or starts the next block if the WAL was sealed in between. Records that were
//! not synced reach the disk in any order. So each says which commit was on disk when it was written, and that tells damage
//! from an end that a crash has torn.

use std::borrow::Cow;

use twox_hash::XxHash3_64;

use crate::page::{CommitId, RECORD_ALIGNMENT, WAL_BLOCK, Wal, take, take_u64};

/// The bytes of a record before its body.
pub const RECORD_HEADER: usize = 40;
/// Where a header has its commit's id.
const ID_OFFSET: usize = 16;

/// Where a new record stands among the others.
#[derive(Clone, Copy)]
pub struct Sequence {
    pub id: CommitId,
    /// The newest commit that is on disk.
    pub durable: CommitId,
    pub starts_block: bool,
}

/// Says that the records up to a commit have been synced: its id, and a checksum.
pub type Receipt = [u8; 16];

struct Header {
    checksum: u64,
    previous: u64,
    id: CommitId,
    body_len: u32,
    /// How many commits before this one may not have been on disk. The greatest number stands for all.
    unsynced: u32,
    body_checksum: u64,
}

/// What headers show of the commits after some other, whether or not the records lead to them.
#[derive(Clone, Copy, Default)]
pub struct Traces {
    pub newest: CommitId,
    /// The newest commit that was on disk when one of them was written.
    pub durable: CommitId,
}

impl Wal {
    /// Where the next record starts.
    #[inline]
    pub fn next_position(&self, starts_block: bool) -> u64 {
        if starts_block { self.position.next_multiple_of(WAL_BLOCK) } else { self.position }
    }

    /// Where a record of `len` bytes ends at the latest, with its padding.
    #[inline]
    pub fn position_after(&self, len: u64) -> u64 {
        (self.next_position(true) + len).next_multiple_of(WAL_BLOCK)
    }

    /// Makes a record of a body that follows [`RECORD_HEADER`] spare bytes, and moves past it. Returns where it starts.
    ///
    /// A record that is the first in its last block is padded to the end of that block, which the system then need not read.
    #[inline]
    pub fn append(&mut self, Sequence { id, durable, starts_block }: Sequence, record: &mut Vec<u8>) -> u64 {
        let (header, body) = record.split_at_mut(RECORD_HEADER);
        let unsynced = (id.0 - 1).saturating_sub(durable.0).min(u32::MAX.into());
        let words = [0, self.chain, id.0, unsynced << 32 | body.len() as u64, self.checksum(body)];
        header.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        self.chain = self.checksum(&header[8..]);
        header[..8].copy_from_slice(&self.chain.to_le_bytes());
        let (start, block_end) = (self.next_position(starts_block), self.next_position(true));
        self.position = (start + record.len() as u64).next_multiple_of(RECORD_ALIGNMENT);
        record.resize((self.next_position(self.position > block_end) - start) as usize, 0);
        start
    }

    pub fn receipt(&self, id: CommitId) -> Receipt {
        let checksum = self.checksum(&id.0.to_le_bytes());
        (u128::from(checksum) << 64 | u128::from(id.0)).to_le_bytes()
    }

    /// Returns the commit that a receipt is for, if it is one of this WAL.
    pub fn read_receipt(&self, receipt: Receipt) -> Option<CommitId> {
        Some(CommitId(u128::from_le_bytes(receipt) as u64)).filter(|&id| self.receipt(id) == receipt)
    }

    #[inline]
    fn checksum(&self, bytes: &[u8]) -> u64 {
        // A fuzzer cannot guess checksums, and has to reach the decoders behind them.
        if cfg!(fuzzing) { 0 } else { XxHash3_64::oneshot_with_seed(self.salt, bytes) }
    }

    fn header(&self, whole: &[u8]) -> Option<Header> {
        let bytes = &mut &*whole;
        let header = Header {
            checksum: take_u64(bytes)?,
            previous: take_u64(bytes)?,
            id: CommitId(take_u64(bytes)?),
            body_len: u32::from_le_bytes(take(bytes)?),
            unsynced: u32::from_le_bytes(take(bytes)?),
            body_checksum: take_u64(bytes)?,
        };
        (header.checksum == self.checksum(&whole[8..]) && header.id <= CommitId::MAX).then_some(header)
    }

    /// Returns the body of the record that follows commit `id`, and the WAL as of that record, if it is whole and ends by
    /// the position `limit`. `read` gives so many bytes from a position.
    pub(super) fn next_record<'r>(
        &self,
        id: CommitId,
        limit: u64,
        read: impl Fn(u64, usize) -> Cow<'r, [u8]>,
    ) -> Option<(Cow<'r, [u8]>, Wal)> {
        [false, true].into_iter().find_map(|starts_block| {
            let start = self.next_position(starts_block);
            let header = self.header(&read(start, RECORD_HEADER))?;
            let body_start = start + RECORD_HEADER as u64;
            let position = (body_start + u64::from(header.body_len)).next_multiple_of(RECORD_ALIGNMENT);
            if header.previous != self.chain || header.id != id.next() || position > limit {
                return None;
            }
            let body = read(body_start, header.body_len as usize);
            (self.checksum(&body) == header.body_checksum)
                .then_some((body, Wal { position, chain: header.checksum, ..*self }))
        })
    }
}

/// The bodies of the records that follow a commit. It ends at the first that is not whole, or is not the next.
pub struct Records<'r> {
    ring: &'r [u8],
    /// As of the last record given.
    pub wal: Wal,
    pub id: CommitId,
    /// The records after one commit never overtake its position.
    limit: u64,
}

impl<'r> Records<'r> {
    /// `ring` is all of the WAL's bytes.
    pub fn after(id: CommitId, wal: Wal, ring: &'r [u8]) -> Records<'r> {
        debug_assert!(!ring.is_empty() && (ring.len() as u64).is_multiple_of(WAL_BLOCK));
        Records { ring, wal, id, limit: wal.position + ring.len() as u64 }
    }

    /// Bytes from a position on, which may go round the end.
    fn read(&self, position: u64, len: usize) -> Cow<'r, [u8]> {
        let rest = &self.ring[(position % self.ring.len() as u64) as usize..];
        rest.get(..len).map_or_else(|| [rest, &self.ring[..len - rest.len()]].concat().into(), Cow::Borrowed)
    }

    /// Where the next record would start. Zeros follow one that a seal followed.
    pub fn next_position(&self) -> u64 {
        self.wal.next_position(self.read(self.wal.position, 8).iter().all(|&byte| byte == 0))
    }

    /// Searches the whole ring for the headers of later commits than the last one given.
    pub fn traces(&self) -> Traces {
        // A header is hashed only if its id is likely, which few other words are.
        let is_likely = |word: &[u8; 8]| u64::from_le_bytes(*word).wrapping_sub(self.id.next().0) < 1 << 32;
        let ids = self.ring.as_chunks().0.iter().enumerate().filter(|(_, word)| is_likely(word));
        let starts = ids.map(|(index, _)| (self.ring.len() + index * 8 - ID_OFFSET) as u64);
        let headers = starts.filter_map(|start| self.wal.header(&self.read(start, RECORD_HEADER)));
        headers.fold(Traces::default(), |traces, Header { id, unsynced, .. }| {
            let durable = if unsynced == u32::MAX { 0 } else { (id.0 - 1).saturating_sub(unsynced.into()) };
            Traces { newest: traces.newest.max(id), durable: traces.durable.max(CommitId(durable)) }
        })
    }
}

impl<'r> Iterator for Records<'r> {
    type Item = Cow<'r, [u8]>;

    fn next(&mut self) -> Option<Cow<'r, [u8]>> {
        let (body, wal) =
            self.wal.next_record(self.id, self.limit, |position, len| self.read(position, len))?;
        (self.id, self.wal) = (self.id.next(), wal);
        Some(body)
    }
}
