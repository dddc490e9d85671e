//! What the subcommands for backups share: where backups come from, and how they are shown.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use indicatif::HumanBytes;
use mdbx_store::backup::Backup;
use serde_json::{Value, json};

use super::times::format_time;
use crate::json::print_json;
use crate::launch::{Failure, say};

pub fn is_pipe(path: &Path) -> bool {
    path == Path::new("-")
}

/// Standard input or a file, with its name. `None` for a directory.
pub fn stream(path: &Path) -> Result<Option<(File, &Path)>, Failure> {
    if path.is_dir() {
        return Ok(None);
    }
    if is_pipe(path) && io::stdin().is_terminal() {
        return Err(Failure::Message(
            "backups do not come from a terminal; give DIR, or redirect the input".into(),
        ));
    }
    let (file, name) = match is_pipe(path) {
        true => (crate::stream::as_file(io::stdin()), Path::new("standard input")),
        false => (File::open(path), path),
    };
    Ok(Some((file.map_err(|error| Failure::at(name, error))?, name)))
}

fn kind_of(backup: &Backup) -> &'static str {
    if backup.is_full() { "full" } else { "increment" }
}

pub fn summary(backup: &Backup) -> String {
    let (number, commit, size) = (backup.number(), backup.commit_id(), HumanBytes(backup.bytes()));
    format!("backup {number}: commit {commit} at {}, {}, {size}", format_time(backup.time()), kind_of(backup))
}

/// Prints the backups that can be restored, and complains of each of the others.
pub fn report(backups: &[mdbx_store::Result<Backup>], json: bool) -> Result<ExitCode, Failure> {
    let (mut out, sound) = (io::BufWriter::new(io::stdout().lock()), backups.iter().flatten());
    let problems: Vec<_> =
        backups.iter().filter_map(|backup| backup.as_ref().err()).map(ToString::to_string).collect();
    if json {
        let object = |backup: &Backup| {
            json!({
                "number": backup.number(),
                "commit_id": backup.commit_id(),
                "time": format_time(backup.time()),
                "full": backup.is_full(),
                "pages": backup.pages(),
                "bytes": backup.bytes(),
                "path": backup.path().map(Path::to_string_lossy),
            })
        };
        print_json(
            &mut out,
            &json!({ "backups": sound.map(object).collect::<Value>(), "problems": problems }),
        )?;
    } else {
        writeln!(out, "{:>8} {:>12}  {:<24}  {:<9} {:>12}", "Backup", "Commit", "Time", "Kind", "Size")?;
        for backup in sound {
            let (number, commit, size) =
                (backup.number(), backup.commit_id(), HumanBytes(backup.bytes()).to_string());
            writeln!(
                out,
                "{number:>8} {commit:>12}  {}  {:<9} {size:>12}",
                format_time(backup.time()),
                kind_of(backup)
            )?;
        }
    }
    out.flush()?;
    problems.iter().for_each(say);
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
