//! The entries that are in memory, and sorting them.
//!
//! The records stay where they are. What is sorted is a slot for each, which holds a few bytes of its key, so that
//! comparing follows no pointer. Slots that tie are given the next bytes, and sorted again. Only a custom order has to
//! compare the records themselves.

use super::record::{Home, LongValue, Record, RecordOrder, Visit};
use crate::error::Result;
use crate::os;
use crate::page::{Comparator, prefetch_beside, prefetch_ends, shared_len};

/// Records lie in chunks, so that a growing batch moves nothing. A new chunk is an eighth of the batch, within these bounds.
const MIN_CHUNK: usize = 256;
const MAX_CHUNK: usize = 1 << 20;

/// The bytes of a key or a duplicate that a slot holds.
const HEAD_BYTES: usize = 7;
/// So few slots are sorted by comparing their records, which stay in the processor's cache meanwhile.
const FEW_SLOTS: usize = 8;
/// So are those that still tie after this many rounds, which bounds the recursion.
const MAX_ROUNDS: u32 = 16;
/// How many records ahead of the one in hand are asked for.
const LOOKAHEAD: usize = 16;

/// Where a record is. Places ascend in the order of arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    chunk: u32,
    offset: u32,
}

#[derive(Clone, Copy)]
pub struct Slot {
    head: u64,
    place: Place,
}

/// The part of the records that a round of sorting looks at.
#[derive(Clone, Copy)]
struct Round {
    number: u32,
    /// The duplicates' order once the keys are known to be equal, and the keys' order before.
    order: Comparator,
    is_in_duplicate: bool,
    /// So many bytes of that part are known to be equal.
    equal: usize,
}

#[derive(Default)]
pub struct Batch {
    chunks: Vec<Vec<u8>>,
    len: usize,
    /// The bytes of the chunks, and of the slots that sorting will need.
    memory: usize,
    long_values: Vec<Vec<u8>>,
    /// The bytes of the long values.
    long_memory: usize,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn memory(&self) -> u64 {
        (self.memory + self.long_memory) as u64
    }

    /// What [`memory`](Self::memory) would be after adding a record of this size.
    #[inline]
    pub fn memory_with(&self, size: usize) -> u64 {
        self.memory() + (size_of::<Slot>() + self.new_chunk_for(size).unwrap_or(0)) as u64
    }

    /// The length of the chunk that a record needs, unless it fits in the last one.
    #[inline]
    fn new_chunk_for(&self, size: usize) -> Option<usize> {
        let fits = self.chunks.last().is_some_and(|chunk| chunk.capacity() - chunk.len() >= size);
        (!fits).then(|| (self.memory / 8).clamp(MIN_CHUNK, MAX_CHUNK).max(size))
    }

    #[inline]
    pub fn push(&mut self, record: Record<'_>) -> Result<()> {
        if let Some(len) = self.new_chunk_for(record.size()) {
            self.chunks.push(try_with_capacity(len)?);
            self.memory += len;
        }
        record.append_to(self.chunks.last_mut().expect("a chunk has room"));
        self.len += 1;
        self.memory += size_of::<Slot>();
        Ok(())
    }

    /// Keeps a copy of a long value, for the record that is pushed next.
    pub fn hold(&mut self, value: &[u8]) -> Result<LongValue> {
        let mut copy = try_with_capacity(value.len())?;
        copy.extend_from_slice(value);
        let home = Home::Batch { index: self.long_values.len() };
        self.long_values.push(copy);
        self.long_memory += value.len();
        Ok(LongValue { len: value.len() as u64, home })
    }

    pub fn long_values(&self) -> &[Vec<u8>] {
        &self.long_values
    }

    #[inline]
    fn bytes_from(&self, place: Place) -> &[u8] {
        &self.chunks[place.chunk as usize][place.offset as usize..]
    }

    #[inline]
    pub fn record(&self, slot: &Slot) -> Record<'_> {
        Record::at(self.bytes_from(slot.place))
    }

    /// Returns a slot for each record, in order. The batch is not changed, even if a comparator panics.
    pub fn sort(&self, order: RecordOrder) -> Result<Vec<Slot>> {
        let mut slots = try_with_capacity(self.len)?;
        for (chunk, bytes) in (0..).zip(&self.chunks) {
            let mut offset = 0;
            while offset < bytes.len() {
                slots.push(Slot { head: 0, place: Place { chunk, offset: offset as u32 } });
                offset += Record::at(&bytes[offset..]).size();
            }
        }
        self.sort_slots(
            &mut slots,
            order,
            Round { number: 0, order: order.keys, is_in_duplicate: false, equal: 0 },
        );
        Ok(slots)
    }

    fn sort_slots(&self, slots: &mut [Slot], order: RecordOrder, round: Round) {
        if slots.len() <= FEW_SLOTS || round.number == MAX_ROUNDS || round.order.is_custom() {
            return slots.sort_unstable_by(|a, b| {
                order.compare(self.record(a), self.record(b)).then(a.place.cmp(&b.place))
            });
        }
        let equal = self.fill_heads(slots, round) + HEAD_BYTES;
        sort_by_heads(slots);
        let next = Round { number: round.number + 1, equal, ..round };
        for ties in slots.chunk_by_mut(|a, b| a.head == b.head).filter(|ties| ties.len() > 1) {
            let goes_on = usize::from(ties[0].head as u8) > HEAD_BYTES;
            match order.duplicates {
                _ if goes_on => self.sort_slots(ties, order, next),
                Some(duplicates) if !round.is_in_duplicate => self.sort_slots(
                    ties,
                    order,
                    Round { order: duplicates, is_in_duplicate: true, equal: 0, ..next },
                ),
                _ => {
                    for slot in &mut *ties {
                        slot.head = u64::from(slot.place.chunk) << 32 | u64::from(slot.place.offset);
                    }
                    sort_by_heads(ties);
                }
            }
        }
    }

    /// Gives the slots the bytes that follow the prefix that all of them share. Returns the length of that prefix.
    fn fill_heads(&self, slots: &mut [Slot], round: Round) -> usize {
        let reversed = matches!(round.order, Comparator::Reversed);
        let rest = |slot: &Slot, skipped: usize| {
            let record = self.record(slot);
            let part = if round.is_in_duplicate { record.payload } else { record.key };
            if reversed { &part[..part.len() - skipped] } else { &part[skipped..] }
        };
        let first = rest(&slots[0], round.equal);
        let mut shared = first.len();
        for slot in &slots[1..] {
            shared = shared.min(shared_len(first, rest(slot, round.equal), reversed));
            if shared == 0 {
                break;
            }
        }
        for slot in slots {
            slot.head = head(rest(slot, round.equal + shared), reversed);
        }
        round.equal + shared
    }

    /// Gives `visit` the record of each slot.
    pub fn for_each(&self, slots: &[Slot], visit: &mut Visit<'_>) -> Result<()> {
        for (index, slot) in slots.iter().enumerate() {
            if let Some(coming) = slots.get(index + LOOKAHEAD) {
                prefetch_beside(self.bytes_from(coming.place), 0);
            }
            // Its header has arrived by now, and says where it ends.
            if let Some(coming) = slots.get(index + LOOKAHEAD / 2) {
                prefetch_ends(self.record(coming).payload);
            }
            visit(self.record(slot))?;
        }
        Ok(())
    }
}

fn sort_by_heads(slots: &mut [Slot]) {
    slots.sort_unstable_by_key(|slot| slot.head);
}

/// A number that sorts as `bytes` do: the first seven in comparing order, padded with zeros, and then the length up to 8.
#[inline]
fn head(bytes: &[u8], reversed: bool) -> u64 {
    let word = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(first), _) if !reversed => u64::from_be_bytes(*first),
        (_, Some(last)) => u64::from_le_bytes(*last),
        _ => (0..bytes.len()).fold(0, |word, nth| {
            word | u64::from(bytes[if reversed { bytes.len() - 1 - nth } else { nth }]) << (56 - 8 * nth)
        }),
    };
    word & !0xff | bytes.len().min(HEAD_BYTES + 1) as u64
}

/// Like `Vec::with_capacity`, but a lack of memory is an error.
pub fn try_with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(capacity).map_err(|_| os::out_of_memory())?;
    Ok(items)
}
