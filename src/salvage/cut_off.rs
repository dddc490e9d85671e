//! The pages of the last commit that lost branches have cut off from their table.
//!
//! A page does not say which table it belongs to, and two tables may have subtrees with the same keys, height and count.
//! The owner can only be found by elimination: a page that the last commit uses, and that no link leads to, lies below a
//! lost branch. If only one table has lost branches, the page is that table's.

use super::damaged_file::DamagedFile;
use super::guess;
use super::named_tables::{Name, Named, read_tree};
use crate::os::saturate;
use crate::page::{Layout, Meta, PageNo};
use crate::space::{Extent, Inline, Record};

pub struct CutOff {
    /// The only table that has lost branches.
    pub owner: Name,
    /// By page number. The pages of the catalog, the freelist and overflow values count too, but no fragment has those.
    pages: Vec<bool>,
}

impl CutOff {
    /// `named` must be all the tables of the last commit. Returns `None` unless the freelist is whole, and exactly one
    /// table has lost branches.
    pub fn find(damaged: &DamagedFile, named: &[(Name, Named)]) -> Option<CutOff> {
        let mut owners =
            named.iter().filter(|(_, named)| named.table.holes.iter().any(|hole| hole.level > 0));
        let (Some((owner, _)), None) = (owners.next(), owners.next()) else { return None };
        let meta = damaged.metas.first()?;
        let mut pages = vec![true; saturate(meta.end.min(damaged.end).0)];
        let linked = named.iter().flat_map(|(_, Named { table, seen, .. })| {
            let lost = table.holes.iter().map(|hole| hole.link.page());
            seen.iter().copied().chain(lost).map(|start| Extent { start, len: 1 })
        });
        let wal = meta.wal.map(|wal| Extent { start: wal.start, len: wal.pages });
        for Extent { start, len } in free_extents(damaged, meta)?.into_iter().chain(wal).chain(linked) {
            pages.iter_mut().skip(saturate(start.0)).take(saturate(len)).for_each(|page| *page = false);
        }
        Some(CutOff { owner: owner.clone(), pages })
    }

    pub fn contains(&self, page: PageNo) -> bool {
        self.pages.get(saturate(page.0)) == Some(&true)
    }
}

/// Returns a commit's free pages, or `None` if any part of its freelist is lost.
fn free_extents(damaged: &DamagedFile, meta: &Meta) -> Option<Vec<Extent>> {
    let Inline { reserve: mut free, groups } = Inline::of(meta).ok()?;
    free.extend(groups.into_iter().flat_map(|group| group.extents));
    let tree = Some(read_tree(damaged, &meta.freelist)).filter(|tree| tree.holes.is_empty())?;
    for part in tree.parts() {
        let page = damaged.target(&part.leaf)?;
        for entry in guess::entries(&page, &Layout::default(), damaged.size)? {
            match Record::decode(entry.key, entry.value, &(damaged.size.first_page()..meta.end))? {
                Record::Group(group) => free.extend(group.extents),
                Record::ByEnd(extent) => free.push(extent),
                Record::ByLength(_) => {}
            }
        }
    }
    Some(free)
}
