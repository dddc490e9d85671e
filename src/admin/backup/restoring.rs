//! Restoring and verifying, from a directory or from a stream of pieces.

use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use super::assembly::Assembly;
use super::bad;
use super::header::Backup;
use super::reader::PieceReader;
use super::shelf::{Choice, Piece, Shelf};
use crate::admin::Progress;
use crate::admin::image::create_file;
use crate::admin::meter::Meter;
use crate::error::{Error, ErrorKind, Result};
use crate::os::{DataFile, Disk};
use crate::store::Location;

/// Where a restore goes.
pub struct NewFile {
    pub location: Location,
    pub mode: Option<u32>,
    pub disk: Arc<dyn Disk>,
}

impl NewFile {
    fn assemble(self, add: impl FnOnce(&mut Assembly<'_>) -> Result<Backup>) -> Result<Backup> {
        create_file(
            &self.location,
            self.mode.map_or(crate::os::FileAccess::Private, crate::os::FileAccess::Mode),
            self.disk,
            |file| {
                let mut assembly = Assembly::new(Some((file, &self.location.data)));
                let backup = add(&mut assembly)?;
                assembly.finish().map(|()| backup)
            },
        )
    }
}

pub(super) fn add_file(
    assembly: &mut Assembly<'_>,
    piece: Piece<'_>,
    meter: &mut Meter<'_>,
) -> Result<Backup> {
    let backup = piece.read(|reader| assembly.add(reader, meter))?;
    if backup.bytes() != piece.totals.bytes {
        return Err(bad(format!("other bytes follow backup {}", backup.number())).at(piece.path));
    }
    Ok(backup)
}

pub fn restore(dir: &Path, choice: Choice, to: NewFile, report: &mut dyn FnMut(Progress)) -> Result<Backup> {
    let shelf = Shelf::read_backups(dir)?;
    let chain = shelf.chain(choice)?;
    let mut meter = Meter::new(chain.iter().map(|piece| piece.totals.bytes).sum(), report);
    let restored = to.assemble(|assembly| {
        let last =
            chain.iter().try_fold(None, |_, piece| add_file(assembly, *piece, &mut meter).map(Some))?;
        last.ok_or_else(|| choice.not_found())
    });
    restored.inspect(|_| meter.finish())
}

pub fn verify(dir: &Path, report: &mut dyn FnMut(Progress)) -> Result<Vec<Result<Backup>>> {
    let shelf = Shelf::read_backups(dir)?;
    let bytes = shelf.entries.iter().flat_map(|entry| entry.piece()).map(|piece| piece.totals.bytes).sum();
    let (mut assembly, mut meter) = (Assembly::new(None), Meter::new(bytes, report));
    let outcomes = shelf.survey(|piece| add_file(&mut assembly, piece, &mut meter).map(drop));
    meter.finish();
    Ok(outcomes)
}

pub fn restore_stream(
    input: &mut dyn Read,
    choice: Choice,
    to: NewFile,
    report: &mut dyn FnMut(Progress),
) -> Result<Backup> {
    let mut meter = Meter::new(0, report);
    let restored = to.assemble(|assembly| {
        add_stream(assembly, input, choice, &mut meter)?.pop().ok_or_else(|| choice.not_found())
    });
    restored.inspect(|_| meter.finish())
}

pub fn verify_stream(input: &mut dyn Read, report: &mut dyn FnMut(Progress)) -> Result<Vec<Backup>> {
    let mut meter = Meter::new(0, report);
    let backups = add_stream(&mut Assembly::new(None), input, Choice::Newest, &mut meter)?;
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
        if !choice.admits(&reader.header) && (is_met(assembly) || matches!(choice, Choice::At(_))) {
            let next = added.last().map(|last| last.number() + 1).filter(|next| *next < reader.header.number);
            if let (Choice::At(_), Some(next)) = (choice, next) {
                return Err(bad(format!("backup {next} is missing, and may be the one of that time")));
            }
            break;
        }
        added.push(assembly.add(reader, meter)?);
    }
    // Or whoever writes the stream would fail.
    io::copy(&mut input, &mut io::sink())?;
    if is_met(assembly) { Ok(added) } else { Err(choice.not_found()) }
}
