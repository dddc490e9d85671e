//! Restoring from a directory of pieces, and verifying one.

use std::path::Path;
use std::sync::Arc;

use super::assembly::Assembly;
use super::directory::Directory;
use super::directory_lock::ReadLock;
use super::entry::access_of;
use super::index::Index;
use super::piece_header::{Backup, Content};
use super::selection::Choice;
use crate::admin::Progress;
use crate::admin::image::create_file;
use crate::admin::meter::Meter;
use crate::error::Result;
use crate::os::{Disk, FileAccess};
use crate::store::Location;

/// Where a restore goes.
pub struct NewFile {
    pub location: Location,
    pub disk: Arc<dyn Disk>,
}

impl NewFile {
    pub(super) fn assemble(
        self,
        access: FileAccess,
        add: impl FnOnce(&mut Assembly<'_>) -> Result<Backup>,
    ) -> Result<Backup> {
        create_file(&self.location, access, self.disk, |file| {
            let mut assembly = Assembly::new(Some((file, &self.location.data)));
            let backup = add(&mut assembly)?;
            assembly.finish().map(|()| backup)
        })
    }
}

/// Without a `mode`, the new file is no more open than the backups.
pub fn restore(
    dir: &Path,
    choice: Choice,
    to: NewFile,
    mode: Option<u32>,
    report: &mut dyn FnMut(Progress),
) -> Result<Backup> {
    let _reading = ReadLock::take(dir);
    let directory = Directory::read_backups(dir)?;
    let chain = directory.chain(choice)?;
    let access = match mode {
        Some(mode) => FileAccess::Mode(mode),
        None => FileAccess::Like(access_of(&chain, &to.location.data)?),
    };
    let mut meter = Meter::new(chain.iter().map(|piece| piece.totals.bytes).sum(), report);
    let restored = to.assemble(access, |assembly| {
        // The database may once have been far larger, and the disk need not have room for that.
        if let [_, .., last] = &chain[..] {
            assembly.want(&last.header.meta, Index::new(&chain).first_pages()?)?;
        }
        let last = chain.iter().try_fold(None, |_, piece| assembly.add_file(*piece, &mut meter).map(Some))?;
        last.ok_or_else(|| choice.not_found())
    });
    restored.inspect(|_| meter.finish())
}

pub fn verify(dir: &Path, report: &mut dyn FnMut(Progress)) -> Result<Vec<Result<Backup>>> {
    let _reading = ReadLock::take(dir);
    Ok(verify_from(&Directory::read_backups(dir)?, 0, report))
}

/// Surveys a directory, and checks every byte of the backups from the number of a full one on.
pub(super) fn verify_from(
    directory: &Directory,
    first: u64,
    report: &mut dyn FnMut(Progress),
) -> Vec<Result<Backup>> {
    let pieces =
        directory.entries.iter().filter(|entry| entry.number >= first).flat_map(|entry| entry.piece());
    let (mut assembly, mut meter) =
        (Assembly::new(None), Meter::new(pieces.map(|piece| piece.totals.bytes).sum(), report));
    let mut outcomes = directory.survey(&mut |piece| match piece.header.content {
        _ if piece.header.number < first => Ok(()),
        Content::Pages => assembly.add_file(piece, &mut meter).map(drop),
        Content::IndexOnly => piece.read(|reader| reader.skip_to_end()),
    });
    let twins = directory
        .twins
        .iter()
        .filter(|twin| twin.number >= first && !twin.is_link)
        .flat_map(|twin| twin.piece());
    outcomes.extend(twins.filter_map(|twin| twin.read(|reader| reader.skip_to_end()).err()).map(Err));
    meter.finish();
    outcomes
}
