//! The parts of a compaction that only a scrub needs: proving that no branch holds a deleted key, and zeroing free pages.
//!
//! A sweep beside other writers can miss separators: a renamed table moves behind it, and in a custom order deletes
//! shift the entries under it. So one snapshot is searched for obsolete separators, and another sweep replaces those.
//! Each further search keeps only what the one before found, so that keys deleted meanwhile add no work. Each further
//! sweep takes longer steps, so that even if a writer makes every sweep miss something, the last one is a single transaction.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::STEP_TIME;
use super::sweep::Sweep;
use super::sweep_limit::SweepLimit;
use crate::error::Result;
use crate::page::{CommitId, Fill, PageNo};
use crate::space::Extent;
use crate::store::{Connection, Role, trees};
use crate::tree::{ObsoleteSeparators, SweepTarget, Tree};
use crate::txn::{Relocator, Snapshot};

/// The most pages that are read and zeroed at once.
const ERASE_BATCH: u64 = 128;

/// Returns the sweep that replaces what `last` has missed, or `None` if it missed nothing. It takes no lock.
pub fn sweep_after(connection: &Arc<Connection>, last: &Sweep) -> Result<Option<Sweep>> {
    let SweepTarget::OldSeparators(among) = &last.target else { unreachable!("a scrub made the sweep") };
    let snapshot = Snapshot::new(connection)?;
    let (obsolete, limit) =
        (search(&snapshot, among.as_deref()), SweepLimit::of(snapshot.meta(), Fill::FULL));
    snapshot.remove_holder();
    let Some(obsolete) = Some(obsolete?).filter(|obsolete| !obsolete.is_empty()) else { return Ok(None) };
    let mut sweep = Sweep::new(SweepTarget::OldSeparators(Some(Arc::new(obsolete))), limit);
    if among.is_some() {
        sweep.step_scale = last.step_scale.saturating_mul(4);
    }
    Ok(Some(sweep))
}

fn search(snapshot: &Snapshot, among: Option<&ObsoleteSeparators>) -> Result<ObsoleteSeparators> {
    let mut obsolete = ObsoleteSeparators::default();
    for tree in trees(snapshot.meta(), snapshot.pages(), CommitId(0)) {
        let (role, record) = tree?;
        let mut add = || obsolete.add_from(&Tree::table(snapshot.pages(), &record), among);
        match role {
            Role::Table(name) => add().map_err(|error| error.in_table(Some(name)))?,
            Role::Main | Role::Catalog => add()?,
            Role::Snapshots | Role::Freelist => {}
        }
    }
    Ok(obsolete)
}

/// Zeroes the free pages of a range, for about the time that writing `pages` takes. Returns where to go on, if
/// there are more. Pages that are zero already are left alone, so no hole in the file is filled.
pub fn erase_free_pages(
    connection: &Connection,
    relocator: &mut Relocator,
    range: Range<PageNo>,
    pages: u64,
) -> Result<Option<PageNo>> {
    let (size, start) = (connection.page_size(), Instant::now());
    // An aborted transaction or a lowered end may have left data beyond the end.
    let file_end = PageNo(size.pages_for(connection.file().len()?));
    let (mut buffer, mut from, mut left) = (Vec::new(), range.start, pages);
    loop {
        let available = relocator.next_available(from, file_end)?;
        let Some(available) = available.filter(|available| available.start < range.end) else {
            return Ok(None);
        };
        let extent = Extent { len: available.len.min(left).min(ERASE_BATCH), ..available };
        buffer.clear();
        buffer.resize(size.span(extent.len) as usize, 0);
        let mut offset = size.offset(extent.start);
        connection.file().read(offset, &mut buffer)?;
        let is_blank =
            Vec::from_iter(buffer.chunks(size.bytes()).map(|page| page.iter().all(|&byte| byte == 0)));
        buffer.fill(0);
        for alike in is_blank.chunk_by(|one, next| one == next) {
            let len = size.span(alike.len() as u64);
            if !alike[0] {
                connection.file().write(offset, &buffer[..len as usize])?;
            }
            offset += len;
        }
        (from, left) = (extent.end(), left - extent.len);
        if left == 0 || start.elapsed() >= STEP_TIME {
            return Ok(Some(from));
        }
    }
}
