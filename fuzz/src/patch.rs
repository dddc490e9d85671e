//! Edits that can turn a file into any other, but leave the bytes that they do not touch in place.
//!
//! A fuzzer that mutates a paged file directly shifts all later pages with each insertion, and so mostly
//! makes files that are refused at once.

use arbitrary::Arbitrary;

#[derive(Arbitrary, Debug)]
pub enum Patch {
    Set(Place, u8),
    Add(Place, i8),
    Write(Place, Vec<u8>),
    Fill(Place, u8, u8),
    Copy { from: Place, to: Place, len: u8 },
    CopyPage { from: u8, to: u8 },
    Resize { pages: u8, less: u8 },
}

/// A page has most of its structure near its two ends.
#[derive(Arbitrary, Debug)]
pub enum Place {
    Header { page: u8, offset: u8 },
    Start { page: u8, offset: u16 },
    End { page: u8, offset: u8 },
    Anywhere { page: u8, offset: u16 },
}

impl Place {
    fn in_file(&self, len: usize, page_size: usize) -> usize {
        let (page, offset) = match *self {
            Place::Header { page, offset } => (page, usize::from(offset) % 48),
            Place::Start { page, offset } => (page, usize::from(offset) % (page_size / 8)),
            Place::End { page, offset } => (page, page_size - 1 - usize::from(offset)),
            Place::Anywhere { page, offset } => (page, usize::from(offset) % page_size),
        };
        (usize::from(page) % len.div_ceil(page_size) * page_size + offset) % len
    }
}

/// Applies the patches to a file that is not empty.
pub fn apply(file: &[u8], page_size: usize, patches: &[Patch]) -> Vec<u8> {
    let mut file = file.to_vec();
    for patch in patches {
        let len = file.len();
        let read = |at: usize, most: usize| file[at..len.min(at + most)].to_vec();
        let find = |place: &Place| place.in_file(len, page_size);
        let page = |page: u8| find(&Place::Header { page, offset: 0 });
        let (at, bytes) = match patch {
            Patch::Set(place, byte) => (find(place), vec![*byte]),
            Patch::Add(place, step) => (find(place), vec![file[find(place)].wrapping_add_signed(*step)]),
            Patch::Write(place, bytes) => (find(place), bytes.clone()),
            Patch::Fill(place, byte, count) => (find(place), vec![*byte; usize::from(*count)]),
            Patch::Copy { from, to, len: count } => (find(to), read(find(from), usize::from(*count))),
            Patch::CopyPage { from, to } => (page(*to), read(page(*from), page_size)),
            Patch::Resize { pages, less } => {
                file.resize((usize::from(*pages) + 1) * page_size - usize::from(*less), 0);
                continue;
            }
        };
        file[at..].iter_mut().zip(bytes).for_each(|(old, new)| *old = new);
    }
    file
}
