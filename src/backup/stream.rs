//! Restoring and verifying pieces that follow one another in a stream.

use std::io::{self, BufReader, Read};

use super::assembly::Assembly;
use super::bad;
use super::piece_header::{Backup, Header};
use super::piece_reader::PieceReader;
use super::restoring::NewFile;
use super::selection::{Choice, clock_jumped, commit_in_doubt, missing_at_that_time, require_trusted_time};
use crate::admin::Progress;
use crate::admin::meter::Meter;
use crate::error::{Error, ErrorKind, Result};
use crate::os::{DataFile, FileAccess};

pub fn restore_stream(
    input: &mut dyn Read,
    choice: Choice,
    (to, access): (NewFile, FileAccess),
    report: &mut dyn FnMut(Progress),
) -> Result<Backup> {
    let mut meter = Meter::new(0, report);
    let restored = to.assemble(access, |assembly| {
        add_stream(assembly, input, choice, &mut meter)?.pop().ok_or_else(|| choice.not_found())
    });
    restored.inspect(|_| meter.finish())
}

pub fn verify_stream(input: &mut dyn Read, report: &mut dyn FnMut(Progress)) -> Result<Vec<Backup>> {
    let mut meter = Meter::new(0, report);
    let backups = add_stream(&mut Assembly::new(None), input, Choice::Newest, &mut meter)?;
    if let Some([before, _]) =
        backups.array_windows().find(|[before, next]| next.number() > before.number() + 1)
    {
        return Err(bad(format!("backup {} is missing", before.number() + 1)));
    }
    meter.finish();
    Ok(backups)
}

/// Adds pieces up to the chosen one. A stream cannot go back, so the first piece that does not fit the choice, after
/// one that does, ends it.
fn add_stream(
    assembly: &mut Assembly<'_>,
    input: &mut dyn Read,
    choice: Choice,
    meter: &mut Meter<'_>,
) -> Result<Vec<Backup>> {
    let (mut input, mut added) =
        (BufReader::with_capacity(4 * DataFile::MAX_WRITE, input), Vec::<Backup>::new());
    let place = |error: Error, added: &[Backup]| match (error.kind(), added.last()) {
        (ErrorKind::BadBackup(problem), Some(last)) => {
            bad(format!("after backup {}: {problem}", last.number()))
        }
        _ => error,
    };
    let is_met = |assembly: &Assembly<'_>| assembly.last.as_ref().is_some_and(|last| choice.admits(last));
    while !(is_met(assembly) && matches!(choice, Choice::Number(_))) {
        let Some(reader) = PieceReader::start(&mut input, None).map_err(|error| place(error, &added))? else {
            break;
        };
        let (header, last) = (&reader.header, assembly.last.as_ref());
        if let Some(last) =
            last.filter(|last| !matches!(choice, Choice::Number(_)) && is_out_of_order(last, header))
        {
            let (number, last) = (header.number, last.number);
            return Err(bad(format!(
                "backup {number} follows the newer backup {last}; give them oldest first"
            )));
        }
        if choice.admits(header) || !(is_met(assembly) || matches!(choice, Choice::At(_))) {
            added.push(assembly.add(reader, meter)?);
            continue;
        }
        if let Choice::At(_) = choice {
            if let Some(next) = last.map(|last| last.number + 1).filter(|&next| next < header.number) {
                return Err(missing_at_that_time(next));
            }
            let too_new = header.number;
            if reader.skip_to_end().is_ok() {
                refuse_older_time(&mut input, choice, too_new)?;
            }
        } else if let Some(found) = last.map(|last| last.number) {
            reader
                .skip_to_end()
                .and_then(|()| refuse_same_commit(&mut input, choice))
                .map_err(|cause| commit_in_doubt(found, cause))?;
        }
        break;
    }
    if let Choice::At(_) = choice {
        require_trusted_time(added.iter().map(|backup| (backup.number(), backup.time())))?;
    }
    // The rest is read so that the writer of the stream does not fail.
    io::copy(&mut input, &mut io::sink())?;
    if is_met(assembly) { Ok(added) } else { Err(choice.not_found()) }
}

/// Whether a full backup is older than the piece before it. Numbers start again with a new index, and both clocks and
/// commit ids can go back, so it takes two of the three to say so. An increment is held to its parent anyway.
fn is_out_of_order(last: &Header, next: &Header) -> bool {
    if next.parent.is_some() || next.id == last.id {
        return false;
    }
    let (is_earlier, has_no_higher_number) =
        (next.nanoseconds < last.nanoseconds, next.number <= last.number);
    match next.meta.is_in_history_of(&last.meta).then(|| next.meta.id.cmp(&last.meta.id)) {
        Some(std::cmp::Ordering::Greater) => false,
        Some(std::cmp::Ordering::Less) => is_earlier || has_no_higher_number,
        _ => is_earlier && has_no_higher_number,
    }
}

/// Fails if the rest of a stream has a backup that is as old as the choice asks, although backup `too_new` was not. Damage
/// there is no reason to withhold an earlier backup.
fn refuse_older_time(input: &mut dyn Read, choice: Choice, too_new: u64) -> Result<()> {
    while let Ok(Some(reader)) = PieceReader::start(input, None) {
        if choice.admits(&reader.header) {
            return Err(clock_jumped(too_new, reader.header.number));
        }
        if reader.skip_to_end().is_err() {
            break;
        }
    }
    Ok(())
}

/// Fails if the rest of a stream has, or may have, another backup of the chosen commit id.
fn refuse_same_commit(input: &mut dyn Read, choice: Choice) -> Result<()> {
    while let Some(reader) = PieceReader::start(input, None)? {
        if choice.admits(&reader.header) {
            return Err(bad(format!("backup {} has that id too", reader.header.number)));
        }
        reader.skip_to_end()?;
    }
    Ok(())
}
