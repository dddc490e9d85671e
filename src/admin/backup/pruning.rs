//! Removing old backups. What the oldest that stays needs of them is first merged into it.

use std::fs;
use std::io::{BufReader, Seek};
use std::path::Path;
use std::sync::Arc;

use super::assembly::Assembly;
use super::bad;
use super::header::{Content, Header};
use super::index::Index;
use super::reader::{Frame, PieceReader};
use super::restoring::add_file;
use super::shelf::{Choice, LOCK, Piece, Shelf, Turn};
use super::writer::PieceWriter;
use crate::admin::Progress;
use crate::admin::meter::Meter;
use crate::error::{Error, Result};
use crate::os::{self, DataFile, Disk};
use crate::page::Link;

/// Gives the number of backups that were removed.
pub fn prune(
    dir: &Path,
    oldest: Choice,
    disk: Arc<dyn Disk>,
    report: &mut dyn FnMut(Progress),
) -> Result<u64> {
    // Before a lock file is put in what may be the wrong directory.
    Shelf::read_either(dir)?.chain(oldest)?;
    let _turn = Turn::take(dir)?;
    let shelf = Shelf::read_either(dir)?;
    let chain = shelf.chain(oldest)?;
    let kept = *chain.last().ok_or_else(|| oldest.not_found())?;
    let is_merged = chain.len() > 1;
    let is_doomed = |number, path: &Path| number <= kept.header.number && (is_merged || path != kept.path);
    let mut doomed: Vec<_> = shelf
        .entries
        .iter()
        .chain(&shelf.twins)
        .filter(|entry| is_doomed(entry.number, &entry.path))
        .collect();
    let read_back =
        if is_merged { kept.header.meta.identity.page_size.span(kept.header.meta.used_pages()) } else { 0 };
    let mut meter = Meter::new(
        chain.iter().map(|piece| piece.totals.bytes).sum::<u64>().saturating_add(read_back),
        report,
    );
    let blame = |error, path| Error::from(error).at(path);
    if is_merged {
        let header = Header { parent: None, ..kept.header.clone() };
        let access = (
            os::FileAccess::for_copy(None, kept.path, kept.path).map_err(|error| blame(error, kept.path))?,
            disk.clone(),
        );
        shelf.add(&header, access, |file, path| {
            merge(&chain, PieceWriter::to_file(file, path, &header)?, &mut meter)?;
            if header.content == Content::Pages { verify(file, path, &mut meter) } else { Ok(()) }
        })?;
    } else if !doomed.is_empty() && kept.header.content == Content::Pages {
        // Nothing is given up for a backup that is damaged, or that whoever wrote it has not synced.
        add_file(&mut Assembly::new(None), kept, &mut meter)?;
        // Windows syncs only through a handle that may write.
        let file = os::open(kept.path, fs::File::options().read(true).write(cfg!(windows)));
        let synced = file.and_then(|file| disk.sync(&file));
        synced.and_then(|()| os::sync_path(kept.path, &*disk)).map_err(|error| blame(error, kept.path))?;
    }
    // In this order, all that an interruption leaves can still be restored.
    doomed.sort_by_key(|entry| std::cmp::Reverse(entry.number));
    doomed
        .iter()
        .try_for_each(|entry| fs::remove_file(&entry.path).map_err(|error| blame(error, &entry.path)))?;
    os::sync_path(&dir.join(LOCK), &*disk).map_err(|error| blame(error, dir))?;
    meter.finish();
    Ok(shelf.entries.partition_point(|entry| entry.number < kept.header.number) as u64)
}

/// Copies the frames that the chain's last commit uses. A link that left and came back is in several pieces, and
/// taking the first keeps each node after all that it lists.
fn merge(chain: &[Piece<'_>], mut writer: PieceWriter<'_>, meter: &mut Meter<'_>) -> Result<()> {
    let mut data = Index::new(chain).all()?;
    let (mut nodes, mut top) = (data.with_nodes(), None);
    for piece in chain {
        piece.read(|mut reader| {
            let mut passed = 0;
            loop {
                match reader.next()? {
                    Frame::Data(link, rank, bytes) if data.remove(&link).is_some() => {
                        writer.data(&link, rank, bytes)?
                    }
                    Frame::Node(node) if node.link == Link::default() => top = Some(node),
                    Frame::Node(node) if nodes.remove(&node.link).is_some() => writer.node(&node)?,
                    Frame::Data(..) | Frame::Node(_) => {}
                    Frame::End(_) => return Ok(()),
                }
                meter.pass(reader.offset() - std::mem::replace(&mut passed, reader.offset()));
            }
        })?;
    }
    top.iter().try_for_each(|top| writer.node(top))?;
    writer.finish().map(drop)
}

fn verify(file: &DataFile, path: &Path, meter: &mut Meter<'_>) -> Result<()> {
    let mut input = BufReader::with_capacity(4 * DataFile::MAX_WRITE, file.as_file());
    input.rewind().map_err(|error| Error::from(error).at(path))?;
    let reader =
        PieceReader::start(&mut input, Some(path))?.ok_or_else(|| bad("the backup is empty").at(path))?;
    Assembly::new(None).add(reader, meter).map(drop)
}
