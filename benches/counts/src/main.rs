//! Prints the instructions and allocations of the hot paths, and fails if one has risen by over 5%.
//!
//! It runs itself under callgrind, once for each row. A folder as its argument keeps the profiles.

mod heap;
mod work;

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

const TOLERANCE: f64 = 1.05;
const RETRIES: usize = 5;

struct Row {
    name: &'static str,
    /// Returns the allocations.
    run: fn(&Path) -> mdbx_store::Result<u64>,
    /// For one operation on x86-64, as docs/performance.md publishes them.
    instructions: u64,
}

const ROWS: [Row; 3] = [
    Row { name: "get", run: work::gets, instructions: 686 },
    Row { name: "get-in-own-transaction", run: work::gets_in_own_transactions, instructions: 1637 },
    Row { name: "commit", run: work::commits, instructions: 22_094 },
];

/// Returns the instructions and the allocations of all the row's operations.
fn measure(row: &Row, profiles: &Path) -> Result<(u64, u64), Box<dyn Error>> {
    let (dir, profile) = (tempfile::tempdir()?, profiles.join(row.name));
    work::load(dir.path())?;
    let output = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", "--toggle-collect=counts::work::counted*"])
        .arg(format!("--callgrind-out-file={}", profile.display()))
        .arg(env::current_exe()?)
        .arg(row.name)
        .arg(dir.path())
        .output()
        .map_err(|error| format!("valgrind could not be started: {error}"))?;
    if !output.status.success() {
        return Err(format!("{}: {}", row.name, String::from_utf8_lossy(&output.stderr)).into());
    }
    let profile = fs::read_to_string(profile)?;
    let total = profile.lines().find_map(|line| line.strip_prefix("totals: ")).filter(|total| *total != "0");
    Ok((total.ok_or("callgrind counted nothing")?.parse()?, String::from_utf8(output.stdout)?.parse()?))
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(env::args().skip(1));
    if let [name, dir] = &arguments[..] {
        let row = ROWS.iter().find(|row| row.name == name).ok_or("there is no such row")?;
        print!("{}", (row.run)(dir.as_ref())?);
        return Ok(());
    }
    let (scratch, mut risen) = (tempfile::tempdir()?, Vec::new());
    println!("{:<24}{:>14}{:>12}{:>14}", "", "instructions", "published", "allocations");
    for row in &ROWS {
        let profiles = arguments.first().map_or(scratch.path(), Path::new);
        let (mut instructions, mut allocations) = measure(row, profiles)?;
        // Pages are verified again every eight seconds, and a run that this falls into counts the hashing.
        for _ in 0..RETRIES {
            if instructions as f64 > (row.instructions * work::COUNTED as u64) as f64 * TOLERANCE {
                (instructions, allocations) = measure(row, profiles)?.min((instructions, allocations));
            }
        }
        let [instructions, allocations] =
            [instructions, allocations].map(|n| n as f64 / work::COUNTED as f64);
        println!("{:<24}{instructions:>14.0}{:>12}{allocations:>14}", row.name, row.instructions);
        if instructions > row.instructions as f64 * TOLERANCE || allocations > 0.0 {
            risen.push(row.name);
        }
    }
    if risen.is_empty() { Ok(()) } else { Err(format!("these have risen: {}", risen.join(", ")).into()) }
}
