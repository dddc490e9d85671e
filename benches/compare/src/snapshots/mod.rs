//! `compare snapshots`: what it costs to keep a snapshot of each of the last 64 blocks and to go back, beside redb's savepoints.

mod ours;
#[cfg(feature = "redb")]
mod redb;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::harness::files;
use crate::records::{Dice, KeyShape, Packed, Records, stamp, word};
use crate::report::{bytes, time};

const WINDOW: u64 = 64;
const BLOCKS: u64 = 4 * WINDOW;
const PUTS_A_BLOCK: u64 = 200;

#[derive(clap::Args)]
pub struct Snapshots {
    /// Multiplies the number of records
    #[arg(short, long, default_value_t = 1.0)]
    scale: f64,
    /// Where the temporary databases go
    #[arg(long, default_value = "/var/tmp")]
    dir: PathBuf,
}

/// A store that can go back. Each call is one synced commit.
trait History: Sized {
    fn create(dir: &Path) -> Result<Self>;

    /// Stores these records. It first keeps the state before them under a number, and gives up an earlier one.
    fn put(&mut self, pairs: &Packed, key_len: usize, keep: Option<u64>, give_up: Option<u64>) -> Result<()>;

    fn roll_back(&mut self, number: u64) -> Result<()>;

    fn scan(&self, see: impl FnMut(&[u8])) -> Result<()>;
}

const ROWS: [&str; 7] = [
    "A block, with no snapshots",
    "A block that creates one snapshot and deletes one",
    "Going back one block",
    "Going back 63 more",
    "Size with no snapshots",
    "Size with 64",
    "The same, 192 blocks later",
];

impl Snapshots {
    pub fn run(&self) -> Result<()> {
        let columns = [
            ("mdbx-store", self.measure::<ours::Ours>()?),
            #[cfg(feature = "redb")]
            ("redb", self.measure::<redb::Redb>()?),
        ];
        let out = &mut io::stdout();
        writeln!(out, "| | {} |", columns.each_ref().map(|(name, _)| *name).join(" | "))?;
        writeln!(out, "|---|{}", "---:|".repeat(columns.len()))?;
        for (index, row) in ROWS.iter().enumerate() {
            writeln!(out, "| {row} | {} |", columns.each_ref().map(|(_, cells)| &*cells[index]).join(" | "))?;
        }
        Ok(())
    }

    fn measure<H: History>(&self) -> Result<[String; ROWS.len()]> {
        let count = ((1e6 * self.scale) as u64).max(PUTS_A_BLOCK);
        let (records, dir) =
            (Records { count, shape: KeyShape::Hash, value_len: 100 }, tempfile::tempdir_in(&self.dir)?);
        let mut chain =
            Chain { store: H::create(dir.path())?, records, versions: vec![0; count as usize], height: 0 };
        chain.store.put(
            &records.pairs((0..count as usize).map(|index| index as u64)),
            records.key_len(),
            None,
            None,
        )?;
        let size = || files::size(dir.path()).map(|size| bytes(size as f64));
        // Too few for mdbx-store to make a WAL, whose pages the sizes would include.
        let plain = median((0..30).map(|_| chain.add_block(None, None)))?;
        let (without, mut states, mut full) = (size()?, Vec::new(), String::new());
        let kept = median((0..BLOCKS).map(|number| {
            if number == WINDOW {
                full = size()?;
            }
            if [BLOCKS - WINDOW, BLOCKS - 1].contains(&number) {
                states.push((number, chain.versions.clone()));
            }
            chain.add_block(Some(number), number.checked_sub(WINDOW))
        }))?;
        let later = size()?;
        let mut back = || chain.roll_back(states.pop().expect("two were kept"));
        Ok([time(plain), time(kept), time(back()?), time(back()?), without, full, later])
    }
}

/// A store, and the block that last wrote each of its records.
struct Chain<H> {
    store: H,
    records: Records,
    versions: Vec<u64>,
    height: u64,
}

/// Both return nanoseconds.
impl<H: History> Chain<H> {
    fn add_block(&mut self, keep: Option<u64>, give_up: Option<u64>) -> Result<f64> {
        self.height += 1;
        let (records, mut dice) = (self.records, Dice::new(self.height));
        let indexes = (0..PUTS_A_BLOCK as usize).map(|_| dice.below(records.count));
        let pairs = Packed::build(records.key_len() + records.value_len, indexes, |index, pair| {
            let (key, value) = pair.split_at_mut(records.key_len());
            records.write_key(index, key);
            stamp(value, index, self.height);
            self.versions[index as usize] = self.height;
        });
        let start = Instant::now();
        self.store.put(&pairs, records.key_len(), keep, give_up).map(|()| start.elapsed().as_nanos() as f64)
    }

    fn roll_back(&mut self, (number, expected): (u64, Vec<u64>)) -> Result<f64> {
        let start = Instant::now();
        self.store.roll_back(number)?;
        let (elapsed, mut found) = (start.elapsed(), Vec::new());
        self.store.scan(|value| found.push(word(value, 8)))?;
        ensure!(found == expected, "the store has not gone back to block {number}");
        Ok(elapsed.as_nanos() as f64)
    }
}

fn median(times: impl Iterator<Item = Result<f64>>) -> Result<f64> {
    let mut times = times.collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}
