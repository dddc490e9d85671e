//! Our tools beside LMDB's, which must be on the `PATH`. What a tool writes is timed until it is on disk.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::clock::Clock;
use super::interface::{Interface, Put};
use super::operations::{sorted, verify};
use super::shapes::{Entry, Shape};

pub const OPERATIONS: [&str; 5] = ["stat", "copy", "compact", "dump", "load"];

/// `prefix` and a word such as `stat` name a tool. The interface writes the source, and checks the results.
pub fn run<I: Interface>(
    library: &I::Library,
    prefix: &str,
    dir: &Path,
    shape: &Shape,
    entries: &[Entry],
    clock: &mut Clock,
) -> Result<()> {
    let tool = |name: &str, arguments: &[&str]| {
        let program = format!("{prefix}{name}");
        let output =
            Command::new(&program).args(arguments).current_dir(dir).output().context(program.clone())?;
        ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    let sync = |path: &str| anyhow::Ok(File::open(dir.join(path))?.sync_all()?);

    fs::create_dir(dir.join("source"))?;
    I::create(library, &dir.join("source"), shape)?.put(Put::Plain, entries)?;
    sync("source/data.mdb")?;

    if clock.wants("stat") {
        let report = clock.time("stat", 1, || tool("stat", &["-a", "source"]))?;
        let count = entries.iter().filter(|entry| entry.table == 0).count();
        ensure!(report.contains(&format!("Entries: {count}\n")), "stat did not count {count} entries");
    }
    if clock.wants("dump") || clock.wants("load") {
        clock.time("dump", entries.len(), || {
            tool("dump", &["-a", "-f", "dump", "source"]).and(sync("dump"))
        })?;
    }
    // A dump is checked by loading it.
    let writers: [(_, _, &[_], _); 3] = [
        ("copy", "copy", &["source", "target"], false),
        ("compact", "copy", &["-c", "source", "target"], false),
        ("load", "load", &["-f", "dump", "target"], clock.wants("dump")),
    ];
    let (model, target) = (sorted(shape, entries), dir.join("target"));
    for (operation, name, arguments, is_needed) in writers {
        if is_needed || clock.wants(operation) {
            fs::create_dir(&target)?;
            clock.time(operation, entries.len(), || {
                tool(name, arguments).and(sync("target/data.mdb")).and(sync("target"))
            })?;
            verify(&I::create(library, &target, shape)?, &model).context(operation)?;
            fs::remove_dir_all(&target)?;
        }
    }
    Ok(())
}
