//! Turning the last piece of a chain into a full backup.

use std::io::{BufReader, Seek};
use std::path::Path;
use std::sync::Arc;

use super::assembly::Assembly;
use super::bad;
use super::directory::Directory;
use super::entry::{Piece, access_of};
use super::index::Index;
use super::piece_header::{Content, Header};
use super::piece_reader::{Frame, PieceReader};
use super::piece_writer::{PieceWriter, Written};
use crate::admin::Progress;
use crate::admin::meter::Meter;
use crate::error::{Error, Result};
use crate::os::{DataFile, Disk, FileAccess};
use crate::page::Link;

/// Adds the full backup to the directory, verified and synced, and returns its header. The chain must not be empty.
pub fn merge(
    directory: &Directory,
    chain: &[Piece<'_>],
    disk: Arc<dyn Disk>,
    report: &mut dyn FnMut(Progress),
) -> Result<(Header, Written)> {
    let last = chain[chain.len() - 1];
    let header = Header { parent: None, ..last.header.clone() };
    let read_back = header.meta.identity.page_size.span(header.meta.used_pages());
    let bytes = chain.iter().map(|piece| piece.totals.bytes).sum::<u64>().saturating_add(read_back);
    let (mut meter, access) = (Meter::new(bytes, report), FileAccess::Same(access_of(chain, last.path)?));
    let (written, _) = directory.add(&header, (access, disk), |file, path| {
        let written = copy_frames(chain, PieceWriter::to_file(file, path, &header)?, &mut meter)?;
        if header.content == Content::Pages {
            verify(file, path, &mut meter)?;
        }
        Ok(written)
    })?;
    meter.finish();
    Ok((header, written))
}

/// Copies the frames that the chain's last commit uses. A link that left and came back is in several pieces, and
/// taking the first keeps each node after all that it lists.
fn copy_frames(chain: &[Piece<'_>], mut writer: PieceWriter<'_>, meter: &mut Meter<'_>) -> Result<Written> {
    let mut data = Index::new(chain).all()?;
    let (mut nodes, mut top) = (data.with_nodes(), None);
    for piece in chain {
        piece.read(|mut reader| {
            let mut passed = 0;
            loop {
                match reader.next()? {
                    Frame::Data(link, rank) if data.remove(&link).is_some() => {
                        reader
                            .data(&link, rank, &mut |offset, bytes| writer.data(&link, rank, offset, bytes))?
                    }
                    Frame::Data(link, rank) => reader.data(&link, rank, &mut |_, _| Ok(()))?,
                    Frame::Digest(link, rank, digest) if data.remove(&link).is_some() => {
                        writer.digest(&link, rank, digest)?
                    }
                    Frame::Node(node) if node.link == Link::default() => top = Some(node),
                    Frame::Node(node) if nodes.remove(&node.link).is_some() => writer.node(&node)?,
                    Frame::Digest(..) | Frame::Node(_) => {}
                    Frame::End(_) => return Ok(()),
                }
                meter.pass(reader.offset() - std::mem::replace(&mut passed, reader.offset()));
            }
        })?;
    }
    top.iter().try_for_each(|top| writer.node(top))?;
    writer.finish()
}

fn verify(file: &DataFile, path: &Path, meter: &mut Meter<'_>) -> Result<()> {
    let mut input = BufReader::with_capacity(4 * DataFile::MAX_WRITE, file.as_file());
    input.rewind().map_err(|error| Error::from(error).at(path))?;
    let reader =
        PieceReader::start(&mut input, Some(path))?.ok_or_else(|| bad("the backup is empty").at(path))?;
    Assembly::new(None).add(reader, meter).map(drop)
}
