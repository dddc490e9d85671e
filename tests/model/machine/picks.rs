//! Turning a program's picks into keys and values that suit a table.

use std::ops::{Bound, Range};

use super::model::{Data, Model};
use super::program::{Blob, Kind, Pick, Size, Sort, Span};

/// What the tail of a blob repeats. Its length is a prime, so that no two pages of a value are alike.
static FILLER: [u8; 1021] = {
    let (mut filler, mut at) = ([0; 1021], 0);
    while at < filler.len() {
        filler[at] = (at ^ at >> 8) as u8;
        at += 1;
    }
    filler
};

pub type Bounds = (Bound<Data>, Bound<Data>);

pub fn borrowed((start, end): &Bounds) -> (Bound<&[u8]>, Bound<&[u8]>) {
    (start.as_ref().map(|item| &**item), end.as_ref().map(|item| &**item))
}

/// The place so many 65,536ths through `ranks`.
pub fn scale(share: u16, ranks: Range<usize>) -> usize {
    ranks.start + ((ranks.len() * usize::from(share)) >> 16)
}

/// What a key or a value must look like to be accepted.
struct Mould {
    order: Sort,
    width: Option<usize>,
    multiple_of: usize,
    /// What relative sizes are measured against.
    limit: usize,
    /// The value of a table without duplicates may pass `limit`, and then gets pages of its own.
    may_exceed: bool,
}

impl Model {
    pub fn key(&self, pick: &Pick) -> Data {
        let order = self.shape.key_order;
        let limit = self.max_key - self.value_width().unwrap_or(0);
        let stored = |share| self.nth(scale(share, 0..self.len())).unwrap_or_default().0;
        self.resolve(
            pick,
            &Mould { order, width: order.width(), multiple_of: 1, limit, may_exceed: false },
            stored,
        )
    }

    pub fn value(&self, key: &Data, pick: &Pick) -> Data {
        let (order, multiple_of, room, may_exceed) = match self.shape.kind {
            Kind::Unique => (Sort::Bytes, 1, self.page_size / 2, true),
            Kind::Multi { value_order, .. } => (value_order, self.shape.align(), self.max_key, false),
        };
        let limit = room.saturating_sub(key.len());
        let stored = |share| self.nth(scale(share, self.key_ranks(key))).unwrap_or_default().1;
        self.resolve(
            pick,
            &Mould { order, width: self.value_width(), multiple_of, limit, may_exceed },
            stored,
        )
    }

    pub fn entry(&self, key: &Pick, value: &Pick) -> (Data, Data) {
        let key = self.key(key);
        let value = self.value(&key, value);
        (key, value)
    }

    pub fn key_bounds(&self, Span(start, end): &Span) -> Bounds {
        (start.as_ref().map(|pick| self.key(pick)), end.as_ref().map(|pick| self.key(pick)))
    }

    pub fn value_bounds(&self, key: &Data, Span(start, end): &Span) -> Bounds {
        (start.as_ref().map(|pick| self.value(key, pick)), end.as_ref().map(|pick| self.value(key, pick)))
    }

    /// At most `size` leading bytes.
    pub fn leading(&self, item: &Data, size: Size) -> Data {
        item[..self.size(size, item.len()).min(item.len())].into()
    }

    fn value_width(&self) -> Option<usize> {
        let Kind::Multi { value_order, fixed_width } = self.shape.kind else { return None };
        value_order
            .width()
            .or(fixed_width.map(|width| usize::from(width).next_multiple_of(self.shape.align())))
    }

    fn size(&self, size: Size, limit: usize) -> usize {
        match size {
            Size::Bytes(bytes) => bytes.into(),
            Size::Share(share) => limit * usize::from(share) / 255,
            Size::Under(bytes) => limit.saturating_sub(bytes.into()),
            Size::Pages(pages, bytes) => {
                (self.page_size * usize::from(pages % 20)).saturating_add_signed(bytes.into())
            }
        }
    }

    /// Picks that start from a stored item ignore the mould, so some of them must be refused.
    fn resolve(&self, pick: &Pick, mould: &Mould, stored: impl Fn(u16) -> Data) -> Data {
        let mut bytes = match pick {
            Pick::Stored(share) => return stored(*share),
            Pick::Longer(share) => return [&stored(*share)[..], &[0]].concat()[..].into(),
            Pick::Shorter(share) => {
                return stored(*share).split_last().map_or(&[][..], |(_, rest)| rest).into();
            }
            Pick::Literal(bytes) => bytes.clone(),
            Pick::Made(blob) => self.make(blob, mould),
        };
        let len = mould.width.unwrap_or(bytes.len()).next_multiple_of(mould.multiple_of);
        bytes.resize(len, 0);
        // So that a stem is where comparing starts.
        if matches!(mould.order, Sort::Reversed | Sort::Integer32 | Sort::Integer64) {
            bytes.reverse();
        }
        bytes[..].into()
    }

    fn make(&self, blob: &Blob, mould: &Mould) -> Vec<u8> {
        let most = match mould.width {
            Some(width) => width,
            None if mould.may_exceed => usize::MAX,
            None => mould.limit - mould.limit % mould.multiple_of,
        };
        let mut bytes = if blob.grouped { (blob.number / 4).to_be_bytes().to_vec() } else { Vec::new() };
        let stem_end = bytes.len() + self.size(blob.stem, mould.limit);
        bytes.resize(stem_end.min(most.saturating_sub(2)), b's');
        bytes.extend(blob.number.to_be_bytes());
        let end = most.min(bytes.len() + self.size(blob.tail, mould.limit));
        let mut filler = &FILLER[usize::from(blob.number) % FILLER.len()..];
        while bytes.len() < end {
            bytes.extend_from_slice(filler);
            filler = &FILLER;
        }
        bytes.truncate(end);
        bytes
    }
}
