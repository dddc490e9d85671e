//! Proving that the pages which an increment leaves out are the ones that its chain holds.
//!
//! A data file that was rolled back to an older copy of itself keeps its UUID, lineage and inode, and then uses commit ids
//! again. A link of the new history can equal one of the old and lead to other bytes, since its checksum has only 32 bits.
//! Nothing in the file shows such a rollback. So unless the database has been open ever since the last backup, the shared
//! pages are compared by content.

use twox_hash::XxHash3_64;

use super::entry::Piece;
use super::index::Known;
use super::node::Rank;
use super::piece_header::stored_sum;
use super::piece_reader::Frame;
use super::placed::Placed;
use super::source::Item;
use crate::error::Result;
use crate::page::Link;
use crate::tree::Pages;

/// The hash that a pipe's index keeps in place of a page. Its seed makes it independent of the link's checksum.
pub fn digest_of(bytes: &[u8]) -> u64 {
    stored_sum(XxHash3_64::oneshot_with_seed(1, bytes))
}

pub enum Comparison {
    Equal,
    Different,
    /// The chain has neither the bytes nor a digest of some shared page, as in an index of an earlier release.
    Unknown,
}

/// Compares all that a snapshot with these roots shares with a chain. It reads both of them whole.
pub fn compare_shared(
    chain: &[Piece<'_>],
    known: &Known,
    roots: Vec<Item>,
    pages: &Pages,
) -> Result<Comparison> {
    let mut shared = shared_links(known, roots, pages)?;
    // Where several pieces have a link, a restore ends up with the bytes of the newest.
    for piece in chain.iter().rev() {
        let is_equal = piece.read(|mut reader| {
            let mut is_equal = true;
            while is_equal {
                match reader.next()? {
                    Frame::Data(link, rank) if shared.remove(&link, 1) => {
                        let mut rest = bytes_of(&link, rank, pages)?;
                        reader.data(&link, rank, &mut |_, part| {
                            is_equal &= rest.split_off(..part.len()) == Some(part);
                            Ok(())
                        })?;
                    }
                    Frame::Data(link, rank) => reader.data(&link, rank, &mut |_, _| Ok(()))?,
                    Frame::Digest(link, rank, digest) if shared.remove(&link, 1) => {
                        is_equal = digest_of(bytes_of(&link, rank, pages)?) == digest;
                    }
                    Frame::Digest(..) | Frame::Node(_) => {}
                    Frame::End(_) => break,
                }
            }
            Ok(is_equal)
        })?;
        if !is_equal {
            return Ok(Comparison::Different);
        }
    }
    Ok(if shared.pages().next().is_none() { Comparison::Equal } else { Comparison::Unknown })
}

/// Returns the first page of each link that is known, or lies below a known one.
fn shared_links(known: &Known, roots: Vec<Item>, pages: &Pages) -> Result<Placed> {
    let (mut shared, mut waiting) =
        (Placed::default(), Vec::from_iter(roots.into_iter().map(|root| (root, false))));
    let mut links_left = pages.end().0;
    while let Some((item, is_below_shared)) = waiting.pop() {
        links_left = links_left.checked_sub(1).ok_or_else(|| item.linked_twice())?;
        let is_shared = is_below_shared || known.get(&item).is_some();
        if is_shared {
            shared.add(&item.link, 1);
        }
        if item.may_hold_links() {
            waiting.extend(item.read(pages)?.1.into_iter().map(|below| (below, is_shared)));
        }
    }
    Ok(shared)
}

fn bytes_of<'p>(link: &Link, rank: Rank, pages: &'p Pages) -> Result<&'p [u8]> {
    if rank == Rank::VALUE { pages.overflow(link) } else { pages.page(link, |_| ()) }
}
