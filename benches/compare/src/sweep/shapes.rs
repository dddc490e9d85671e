//! The inputs: how a store is laid out, and what its entries look like.

use std::cmp::Ordering;

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Unique,
    /// Sorted duplicates, all of one length.
    Duplicates,
    /// Sorted duplicates, with [`descending`] as the comparator of keys and of values.
    Compared,
}

pub struct Shape {
    pub name: &'static str,
    pub tables: usize,
    pub kind: Kind,
    /// The number of entries at scale 1.
    count: usize,
    /// Makes the key and the value of the entry that has this serial number. No two entries are alike.
    make: fn(&mut Rng, u64) -> [Vec<u8>; 2],
}

#[derive(Clone)]
pub struct Entry {
    pub table: usize,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

pub const SHAPES: [Shape; 9] = [
    Shape::new("hashes", 100_000, |rng, _| [noise(rng, 32), noise(rng, 70)]),
    Shape::new("tenfold", 1_000_000, |rng, _| [noise(rng, 32), noise(rng, 70)]),
    Shape::new("prefixes", 100_000, |rng, serial| [path(rng, serial), noise(rng, 40)]),
    Shape::new("tiny", 200_000, |rng, serial| [scattered(serial as u32), noise(rng, serial as usize % 3)]),
    Shape::new("pages", 20_000, |rng, _| [noise(rng, 12), noise_between(rng, 500, 6000)]),
    Shape::new("huge", 200, |rng, _| [noise(rng, 12), noise_between(rng, 100_000, 1_000_000)]),
    Shape { tables: 1000, ..Shape::new("tables", 100_000, |rng, _| [noise(rng, 16), noise(rng, 50)]) },
    Shape { tables: 6, kind: Kind::Duplicates, ..Shape::new("postings", 200_000, posting) },
    Shape { tables: 6, kind: Kind::Compared, ..Shape::new("comparators", 100_000, posting) },
];

pub fn descending(a: &[u8], b: &[u8]) -> Ordering {
    b.cmp(a)
}

pub fn table_name(table: usize) -> String {
    format!("table-{table}")
}

impl Shape {
    const fn new(name: &'static str, count: usize, make: fn(&mut Rng, u64) -> [Vec<u8>; 2]) -> Shape {
        Shape { name, tables: 1, kind: Kind::Unique, count, make }
    }

    /// Returns the same entries on every call, in the order of their arrival.
    pub fn entries(&self, scale: f64) -> Vec<Entry> {
        let mut rng = Rng::with_seed(1);
        let entry = |serial| {
            let [key, value] = (self.make)(&mut rng, serial);
            Entry { table: rng.usize(..self.tables), key, value }
        };
        (0..scaled(self.count, scale)).map(entry).collect()
    }

    /// The order in which scans of one table after another give the entries.
    pub fn compare(&self, a: &Entry, b: &Entry) -> Ordering {
        let order = (&a.key, &a.value).cmp(&(&b.key, &b.value));
        a.table.cmp(&b.table).then(if self.kind == Kind::Compared { order.reverse() } else { order })
    }
}

pub fn scaled(count: usize, scale: f64) -> u64 {
    ((count as f64 * scale) as u64).max(20)
}

fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

fn noise_between(rng: &mut Rng, least: usize, most: usize) -> Vec<u8> {
    let len = rng.usize(least..=most);
    noise(rng, len)
}

/// The factor is odd, so no two numbers give the same bytes.
fn scattered(number: u32) -> Vec<u8> {
    number.wrapping_mul(0x9e37_79b1).to_be_bytes().to_vec()
}

/// About 200 bytes, which differ in a few places that lie far apart.
fn path(rng: &mut Rng, serial: u64) -> Vec<u8> {
    let folder = "/a/folder/with/a/long/name".repeat(3);
    format!("https://example.com{folder}/{}{folder}/{}/{serial}", rng.u8(..8), rng.u8(..40)).into_bytes()
}

/// An entry of an inverted index: a few terms are in many documents, and most are in few.
fn posting(rng: &mut Rng, serial: u64) -> [Vec<u8>; 2] {
    let term = 50_000_f64.powf(rng.f64()) as u32;
    [scattered(term), serial.to_be_bytes().to_vec()]
}
