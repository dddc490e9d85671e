//! A damaged file gives right data or an error that names the page, and never a panic, a signal, a hang or a
//! huge allocation.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use crate::machine::META_PAGES_LEN;
use crate::scale::seeds;
use crate::specimen::{Ending, Specimen, Tally};

const KINDS: [(usize, Ending); 6] = [
    (4096, Ending::Closed),
    (4096, Ending::Unclean),
    (4096, Ending::Streamed),
    (4096, Ending::Closed),
    (16 << 10, Ending::Closed),
    (8 << 10, Ending::Unclean),
];

fn sweep(salt: u64, damage: impl Fn(&mut Vec<u8>, &Specimen, &mut Rng)) -> Tally {
    let (name, mut tally) = (std::thread::current().name().unwrap_or_default().to_owned(), Tally::default());
    for seed in seeds(KINDS.len() as u64, 12) {
        let (page_size, ending) = KINDS[seed as usize % KINDS.len()];
        let specimen = Specimen::new(page_size, ending, &mut Rng::with_seed(salt << 32 | seed));
        for case in seeds(6, 125) {
            let (rng, mut file) =
                (&mut Rng::with_seed(salt << 32 | seed << 16 | case), specimen.file.clone());
            while file == specimen.file {
                damage(&mut file, &specimen, rng);
            }
            let examined = catch_unwind(AssertUnwindSafe(|| specimen.examine(&file, rng, &mut tally)));
            assert!(examined.is_ok(), "seed {seed}, case {case}, {ending:?}");
        }
    }
    println!("{name}: {tally:?}");
    tally
}

fn data_page(specimen: &Specimen, rng: &mut Rng) -> Range<usize> {
    let size = specimen.page_size;
    let start = rng.usize((META_PAGES_LEN as usize).div_ceil(size)..specimen.file.len() / size) * size;
    start..start + size
}

#[test]
fn flipped_bits() {
    let tally = sweep(1, |file, specimen, rng| {
        for _ in 0..rng.u32(1..4) {
            let page = data_page(specimen, rng);
            file[rng.usize(page)] ^= 1 << rng.u32(..8);
        }
    });
    assert!(tally.read_errors > 0);
}

/// The start of a page holds its counts, offsets and links, which steer a reader that has no checksums.
#[test]
fn changed_page_headers() {
    let tally = sweep(2, |file, specimen, rng| {
        let (page, reach) = (data_page(specimen, rng), [8, 24, 256][rng.usize(..3)]);
        for _ in 0..rng.u32(1..4) {
            file[page.start + rng.usize(..reach)] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
        }
    });
    assert!(tally.read_errors > 0);
}

#[test]
fn zeroed_and_overwritten_pages() {
    let tally = sweep(3, |file, specimen, rng| {
        let page = &mut file[data_page(specimen, rng)];
        match rng.u32(..4) {
            0 => rng.fill(page),
            1 => page.fill(0xff),
            _ => page.fill(0),
        }
    });
    assert!(tally.read_errors > 0);
}

/// A write that the disk lost. The page is sound in itself.
#[test]
fn older_versions_of_pages() {
    let tally = sweep(4, |file, specimen, rng| {
        let page = data_page(specimen, rng);
        if let Some(older) = specimen.older[rng.usize(..specimen.older.len())].get(page.clone()) {
            file[page].copy_from_slice(older);
        }
    });
    assert!(tally.read_errors > 0);
}

#[test]
fn swapped_pages() {
    let tally = sweep(5, |file, specimen, rng| {
        let (a, b) = (data_page(specimen, rng), data_page(specimen, rng));
        file[a.clone()].copy_from_slice(&specimen.file[b.clone()]);
        file[b].copy_from_slice(&specimen.file[a]);
    });
    assert!(tally.read_errors > 0);
}

#[test]
fn damaged_meta_slots() {
    let tally = sweep(6, |file, specimen, rng| {
        let start = rng.usize(..4) * 4096;
        let slot = start..start + 4096;
        match rng.u32(..6) {
            0 => file[slot].fill(0),
            1 => rng.fill(&mut file[slot]),
            2 => file[slot.clone()].copy_from_slice(&specimen.older[rng.usize(..3)][slot]),
            3 => {
                let both_durable = rng.usize(..300)..rng.usize(4200..META_PAGES_LEN as usize);
                rng.fill(&mut file[both_durable]);
            }
            _ => file[start + rng.usize(..400)] ^= 1 << rng.u32(..8),
        }
    });
    assert!(tally.harmless > 0 && tally.refused > 0);
}

#[test]
fn truncation() {
    let tally = sweep(7, |file, specimen, rng| {
        file.truncate(match rng.u32(..4) {
            0 => rng.usize(..META_PAGES_LEN as usize),
            1 => data_page(specimen, rng).start,
            2 => file.len() - rng.usize(1..4 * specimen.page_size),
            _ => rng.usize(..file.len()),
        });
    });
    assert!(tally.refused > 0);
}
