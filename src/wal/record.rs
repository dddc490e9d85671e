//! A WAL record: a header that chains it to the one before, and a body. Both have checksums that the WAL's salt seeds.

use std::borrow::Cow;

use twox_hash::XxHash3_64;

use crate::page::{CommitId, WAL_BLOCK, Wal, take_u64};

/// The bytes of a record before its body.
pub const RECORD_HEADER: usize = 40;

struct Header {
    checksum: u64,
    previous: u64,
    id: CommitId,
    body_len: u64,
    body_checksum: u64,
}

impl Wal {
    /// The bytes of the ring that a record takes, given those of its header and body.
    pub fn room_for(len: usize) -> u64 {
        (len as u64).next_multiple_of(WAL_BLOCK)
    }

    /// Makes a record of a body that follows [`RECORD_HEADER`] spare bytes, and moves past it.
    pub fn append(&mut self, id: CommitId, record: &mut Vec<u8>) {
        let (header, body) = record.split_at_mut(RECORD_HEADER);
        let words = [0, self.chain, id.0, body.len() as u64, self.checksum(body)];
        header.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        self.chain = self.checksum(&header[8..]);
        header[..8].copy_from_slice(&self.chain.to_le_bytes());
        record.resize(Wal::room_for(record.len()) as usize, 0);
        self.position += record.len() as u64;
    }

    fn checksum(&self, bytes: &[u8]) -> u64 {
        // A fuzzer cannot guess checksums, and has to reach the decoders behind them.
        if cfg!(fuzzing) { 0 } else { XxHash3_64::oneshot_with_seed(self.salt, bytes) }
    }

    fn header(&self, block: &[u8]) -> Option<Header> {
        let (whole, mut bytes) = (block.get(..RECORD_HEADER)?, block);
        let [checksum, previous, id, body_len, body_checksum] = [(); 5].map(|()| take_u64(&mut bytes));
        let header = Header {
            checksum: checksum?,
            previous: previous?,
            id: CommitId(id?),
            body_len: body_len?,
            body_checksum: body_checksum?,
        };
        (header.checksum == self.checksum(&whole[8..]) && header.id <= CommitId::MAX).then_some(header)
    }
}

/// The bodies of the records that follow a commit. It ends at the first that is not whole, or is not the next.
pub struct Records<'r> {
    ring: &'r [u8],
    /// As of the last record given.
    pub wal: Wal,
    pub id: CommitId,
    /// The records after one commit never overtake its position.
    room: u64,
}

impl<'r> Records<'r> {
    /// `ring` is all of the WAL's bytes.
    pub fn after(id: CommitId, wal: Wal, ring: &'r [u8]) -> Records<'r> {
        debug_assert!(!ring.is_empty() && (ring.len() as u64).is_multiple_of(WAL_BLOCK));
        Records { ring, wal, id, room: ring.len() as u64 }
    }

    /// The newest commit of which any header is left, whether or not the records lead to it.
    pub fn newest_header(&self) -> Option<CommitId> {
        self.ring.chunks(WAL_BLOCK as usize).filter_map(|block| Some(self.wal.header(block)?.id)).max()
    }
}

impl<'r> Iterator for Records<'r> {
    type Item = Cow<'r, [u8]>;

    fn next(&mut self) -> Option<Cow<'r, [u8]>> {
        let rest = &self.ring[(self.wal.position % self.ring.len() as u64) as usize..];
        let header = self.wal.header(rest)?;
        let len = header.body_len.checked_add(RECORD_HEADER as u64).filter(|&len| len <= self.room)? as usize;
        if header.previous != self.wal.chain || header.id != self.id.next() {
            return None;
        }
        let body = match rest.get(RECORD_HEADER..len) {
            Some(body) => Cow::Borrowed(body),
            None => Cow::Owned([&rest[RECORD_HEADER..], &self.ring[..len - rest.len()]].concat()),
        };
        if self.wal.checksum(&body) != header.body_checksum {
            return None;
        }
        (self.id, self.wal.chain) = (header.id, header.checksum);
        self.wal.position += Wal::room_for(len);
        self.room -= Wal::room_for(len);
        Some(body)
    }
}
