//! Stores time series as sorted duplicates: writes them, queries them, deletes the middle half of
//! each and queries again.
//!
//! ```text
//! cargo run --release --example time_series -- [DIR] [--points N]
//! ```

use std::error::Error;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use mdbx_store::{CopyOptions, Durability, Env, Multi, Options, TableDef};

/// Time, sequence number and reading. Integers are stored big-endian, so points sort by time.
type Point = (u64, u64, [u8; 10]);

/// From the id of a series to its points.
const SERIES: TableDef<u64, Point, Multi> = TableDef::new("series");

const POINTS_PER_SERIES: u64 = 200;
const POINTS_PER_COMMIT: u64 = 1_000;
/// The rounds whose points are deleted.
const MIDDLE: Range<u64> = POINTS_PER_SERIES / 4..POINTS_PER_SERIES * 3 / 4;

const USAGE: &str = "usage: time_series [DIR] [--points N]

  DIR         where to leave the database (default: a temporary folder)
  --points N  how many points to write, a multiple of 200 (default: 2000000)";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    match parse_and_run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("time_series: {error}");
            ExitCode::FAILURE
        }
    }
}

fn parse_and_run() -> Result<()> {
    let (mut dir, mut points) = (None, 2_000_000);
    let mut arguments = env::args_os().skip(1);
    while let Some(argument) = arguments.next() {
        let text = argument.to_string_lossy();
        if text == "-h" || text == "--help" {
            println!("{USAGE}");
            return Ok(());
        } else if text == "--points" {
            points = parse_points(&arguments.next().unwrap_or_default().to_string_lossy())?;
        } else if let Some(number) = text.strip_prefix("--points=") {
            points = parse_points(number)?;
        } else if text.starts_with('-') || dir.is_some() {
            return Err(format!("unexpected argument `{text}`\n{USAGE}").into());
        } else {
            dir = Some(PathBuf::from(argument));
        }
    }

    let series = points / POINTS_PER_SERIES;
    match dir {
        Some(dir) => run(&dir, series, None),
        None => {
            let scratch = tempfile::tempdir()?;
            run(&scratch.path().join("series"), series, Some(&scratch.path().join("copy")))
        }
    }
}

fn parse_points(text: &str) -> Result<u64> {
    let points = text.replace([',', '_'], "").parse::<u64>().ok();
    let points = points.filter(|points| *points > 0 && points % POINTS_PER_SERIES == 0);
    Ok(points.ok_or(format!("--points takes a positive multiple of {POINTS_PER_SERIES}, not `{text}`"))?)
}

fn run(dir: &Path, series: u64, copy: Option<&Path>) -> Result<()> {
    // Commits do not wait for the disk. Closing makes them all durable.
    let env = Options::new().durability(Durability::Deferred).sync_interval(None).open(dir)?;
    if env.info()?.commit_id() > 0 {
        return Err(format!("{} already holds data; name a new folder", dir.display()).into());
    }
    println!("{series} series of {POINTS_PER_SERIES} points in {}\n", dir.display());
    println!("{:<8} {:>12} {:>10} {:>10} {:>10}", "step", "points", "ns/point", "file MiB", "used MiB");

    step("write", &env, || write(&env, series))?;
    step("query", &env, || query(&env, series, 0..0))?;
    step("delete", &env, || delete_middle(&env, series))?;
    let left = step("query", &env, || query(&env, series, MIDDLE))?;
    if let Some(copy) = copy {
        let start = Instant::now();
        env.read()?.copy_to(copy, CopyOptions::new().compact(true))?;
        let nanoseconds = start.elapsed().as_nanos();
        let copy = Env::open(copy)?;
        print_line("compact", &copy, left, nanoseconds)?;
        let each = fs::metadata(copy.data_path())?.len() as f64 / left as f64;
        println!("\nThe compacted copy takes {each:.1} bytes a point.");
    }
    Ok(env.close()?)
}

/// Times `work`, which gives the number of points that it handled.
fn step(name: &str, env: &Env, work: impl FnOnce() -> Result<u64>) -> Result<u64> {
    let start = Instant::now();
    let points = work()?;
    print_line(name, env, points, start.elapsed().as_nanos())?;
    Ok(points)
}

fn print_line(name: &str, env: &Env, points: u64, nanoseconds: u128) -> Result<()> {
    let info = env.info()?;
    let used = (info.pages() - info.free_pages()) * info.page_size() as u64;
    let [file, used] = [info.file_size(), used].map(|bytes| bytes as f64 / f64::from(1 << 20));
    println!("{name:<8} {points:>12} {:>10.1} {file:>10.1} {used:>10.1}", nanoseconds as f64 / points as f64);
    Ok(())
}

/// Microseconds since 1970. Every series gets a point each ten seconds.
fn time_of(round: u64) -> u64 {
    1_700_000_000_000_000 + round * 10_000_000
}

fn reading_of(sequence: u64) -> [u8; 10] {
    let mut reading = [0; 10];
    reading[2..].copy_from_slice(&sequence.wrapping_mul(0x9E37_79B9_7F4A_7C15).to_be_bytes());
    reading
}

/// Adds a point to each series in turn, round after round, as they would arrive from many sensors.
fn write(env: &Env, series: u64) -> Result<u64> {
    let points = series * POINTS_PER_SERIES;
    for first in (0..points).step_by(POINTS_PER_COMMIT as usize) {
        let mut txn = env.write()?;
        let mut table = txn.table_mut(SERIES)?;
        for sequence in first..points.min(first + POINTS_PER_COMMIT) {
            table.insert(sequence % series, (time_of(sequence / series), sequence, &reading_of(sequence)))?;
        }
        txn.commit()?;
    }
    Ok(points)
}

/// Reads every series, and checks that it holds the points of exactly the rounds outside `deleted`.
fn query(env: &Env, series: u64, deleted: Range<u64>) -> Result<u64> {
    let txn = env.read()?;
    let table = txn.table(SERIES)?;
    let mut points = 0;
    for id in 0..series {
        let mut rounds = (0..deleted.start).chain(deleted.end..POINTS_PER_SERIES);
        for point in table.values(id, ..)? {
            let (time, sequence, reading) = point?;
            let expected = rounds.next().map(|round| (time_of(round), round * series + id));
            if expected != Some((time, sequence)) || *reading != reading_of(sequence) {
                return Err(format!("series {id} has a wrong point at time {time}").into());
            }
            points += 1;
        }
        if let Some(round) = rounds.next() {
            return Err(format!("series {id} lacks its point at time {}", time_of(round)).into());
        }
    }
    Ok(points)
}

/// One commit for each series.
fn delete_middle(env: &Env, series: u64) -> Result<u64> {
    let before = |round| (time_of(round), 0, &[0; 10]);
    let mut points = 0;
    for id in 0..series {
        let mut txn = env.write()?;
        points += txn.table_mut(SERIES)?.delete_values(id, before(MIDDLE.start)..before(MIDDLE.end))?;
        txn.commit()?;
    }
    Ok(points)
}
