//! Edits that can turn a file into any other, but leave the bytes that they do not touch in place.
//!
//! A fuzzer that mutates a paged file directly shifts all later pages with each insertion, and so mostly
//! makes files that are refused at once.

use arbitrary::Arbitrary;

const BLOCK: usize = 4096;

#[derive(Arbitrary, Debug)]
pub enum Patch {
    Set(Place, u8),
    Add(Place, i8),
    Write(Place, Vec<u8>),
    Fill(Place, u8, u8),
    Copy { from: Place, to: Place, len: u8 },
    CopyBlock { from: u8, to: u8 },
    Resize { blocks: u8, less: u8 },
}

/// A page has most of its structure near its two ends.
#[derive(Arbitrary, Debug)]
pub enum Place {
    Header { block: u8, offset: u8 },
    Start { block: u8, offset: u16 },
    End { block: u8, offset: u8 },
    Anywhere { block: u8, offset: u16 },
}

impl Place {
    fn in_file(&self, len: usize) -> usize {
        let (block, offset) = match *self {
            Place::Header { block, offset } => (block, usize::from(offset) % 48),
            Place::Start { block, offset } => (block, usize::from(offset) % 512),
            Place::End { block, offset } => (block, BLOCK - 1 - usize::from(offset)),
            Place::Anywhere { block, offset } => (block, usize::from(offset) % BLOCK),
        };
        (usize::from(block) % len.div_ceil(BLOCK) * BLOCK + offset) % len
    }
}

/// Applies the patches to a file that is not empty.
pub fn apply(file: &[u8], patches: &[Patch]) -> Vec<u8> {
    let mut file = file.to_vec();
    for patch in patches {
        let len = file.len();
        let read = |at: usize, most: usize| file[at..len.min(at + most)].to_vec();
        let block = |block: u8| Place::Header { block, offset: 0 }.in_file(len);
        let (at, bytes) = match patch {
            Patch::Set(place, byte) => (place.in_file(len), vec![*byte]),
            Patch::Add(place, step) => {
                (place.in_file(len), vec![file[place.in_file(len)].wrapping_add_signed(*step)])
            }
            Patch::Write(place, bytes) => (place.in_file(len), bytes.clone()),
            Patch::Fill(place, byte, count) => (place.in_file(len), vec![*byte; usize::from(*count)]),
            Patch::Copy { from, to, len: count } => {
                (to.in_file(len), read(from.in_file(len), usize::from(*count)))
            }
            Patch::CopyBlock { from, to } => (block(*to), read(block(*from), BLOCK)),
            Patch::Resize { blocks, less } => {
                file.resize((usize::from(*blocks) + 1) * BLOCK - usize::from(*less), 0);
                continue;
            }
        };
        file[at..].iter_mut().zip(bytes).for_each(|(old, new)| *old = new);
    }
    file
}
