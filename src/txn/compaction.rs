//! The write transaction of one step of a compaction. It changes where entries lie, and never what they are.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::output::Output;
use super::shared::Shared;
use super::state::Unshared;
use super::{Ration, Wanted, Writer, WriterCache};
use crate::error::{Error, Result};
use crate::page::{Link, Meta, PageNo, TreeRecord};
use crate::space::Extent;
use crate::store::{Route, Upkeep, Wait};
use crate::tree::{Bookmark, Cursor, Finding, Path, Point, Quarry, Spot, Tree, TreeMut, Work};

/// A step starts no more work after this long, which bounds it where pages come from a slow disk.
const STEP_TIME: Duration = Duration::from_millis(15);
/// Reading this many pages costs about as much as rewriting one.
const READS_A_WRITE: u64 = 4;
/// The pages that are repacked together.
const WINDOW: std::ops::RangeInclusive<u64> = 4..=128;

/// One pass over all trees, in steps.
#[derive(Clone)]
pub struct Sweep {
    pub quarry: Quarry,
    /// Overflow values leave the range in any direction, and not only downwards.
    evicts: bool,
    ration: Ration,
    /// The ration ran out, so part of a tree or some tables were passed over.
    pub was_outrun: bool,
    /// Each step may take this many times the usual pages and time.
    pub haste: u32,
    tree: Swept,
    spot: Spot,
    /// It is kept from one step to the next, if the tree can be searched.
    bookmark: Option<Bookmark>,
    /// The pages that were looked at or moved.
    pub pages_handled: u64,
    pub pages_saved: u64,
    /// The pages of the overflow values that found no place below the range, and of the longest of them.
    pub stuck_pages: u64,
    pub longest_stuck: u64,
}

/// In the order of a sweep. Each one's changes are recorded in those after it.
#[derive(Clone, PartialEq, Eq)]
enum Swept {
    Main,
    Table(Box<[u8]>),
    Catalog,
    Freelist,
    Nothing,
}

impl Sweep {
    pub fn new(quarry: Quarry, ration: Ration) -> Sweep {
        let (spot, pages_handled, pages_saved, stuck_pages, longest_stuck) = Default::default();
        Sweep {
            quarry,
            evicts: false,
            ration,
            was_outrun: false,
            haste: 1,
            tree: Swept::Main,
            spot,
            bookmark: None,
            pages_handled,
            pages_saved,
            stuck_pages,
            longest_stuck,
        }
    }

    pub fn evicting(quarry: Quarry, ration: Ration) -> Sweep {
        Sweep { evicts: true, ..Sweep::new(quarry, ration) }
    }

    pub fn is_over(&self) -> bool {
        self.tree == Swept::Nothing
    }

    /// Moves on within the current tree, or to its next level if the ration allows no more of this one.
    fn pass_to(&mut self, next: Spot, tree: &TreeRecord) {
        let from = if next.level == self.spot.level { self.spot.rank } else { 0 };
        self.spot = next;
        if !self.ration.pass(tree, next.level, next.rank.saturating_sub(from)) && next.rank < tree.entries() {
            (self.spot, self.was_outrun) = (Spot { level: next.level + 1, rank: 0 }, true);
        }
    }

    fn move_to(&mut self, tree: Swept) {
        self.ration.leave_tree();
        (self.tree, self.spot) = (tree, Spot::default());
        if matches!(self.tree, Swept::Table(_)) && !self.ration.allows_more_tables() {
            (self.tree, self.was_outrun) = (Swept::Catalog, true);
        }
    }
}

pub struct Mover {
    writer: Writer,
    has_changed: bool,
    has_released_all: bool,
}

impl Mover {
    /// Waits for the writer lock. No page of `avoided` will be written. It releases up to `releases` due extents.
    pub fn begin(cache: &Arc<WriterCache>, avoided: &[Extent], releases: u64) -> Result<Mover> {
        let mut writer = loop {
            if let Some(writer) = Writer::begin(cache, Wait::Forever)? {
                break writer;
            }
        };
        let Shared { guard, space, .. } = &mut writer.shared;
        guard.resizer().ask_to_pack_low(true);
        let has_released_all = space.get_mut().begin_packing(avoided, releases, guard)?;
        Ok(Mover { writer, has_changed: false, has_released_all })
    }

    pub fn head(&self) -> &Meta {
        &self.writer.own.base
    }

    pub fn usable_below(&mut self, limit: PageNo, most: u64) -> Result<u64> {
        self.writer.shared.space.get_mut().usable_below(limit, most)
    }

    /// Has the commit store what was released and give back a free tail. Tells whether that leaves nothing due.
    pub fn tidy(&mut self) -> Result<bool> {
        self.has_changed |= self.writer.shared.space.get_mut().has_tidied()?;
        Ok(self.has_released_all)
    }

    /// Goes on with a sweep until it has written about this many pages, or one overflow value.
    pub fn sweep(&mut self, sweep: &mut Sweep, pages: u64) -> Result<()> {
        self.sweep_on(sweep, pages).map_err(|error| match &sweep.tree {
            Swept::Table(name) => error.in_table(Some(name)),
            _ => error,
        })
    }

    fn sweep_on(&mut self, sweep: &mut Sweep, pages: u64) -> Result<()> {
        let (start, time) = (Instant::now(), STEP_TIME * sweep.haste);
        let mut reads_left = (pages * READS_A_WRITE).saturating_mul(sweep.haste.into());
        if let Some((bookmark, tree)) = sweep.bookmark.take().zip(self.searchable(&sweep.tree)?) {
            sweep.spot = tree.resume(sweep.spot, &bookmark)?;
        }
        while !sweep.is_over() && reads_left > 0 {
            let window = (reads_left / READS_A_WRITE).clamp(*WINDOW.start(), *WINDOW.end());
            let cost = self.advance(sweep, window as usize)?;
            reads_left = if start.elapsed() < time { reads_left.saturating_sub(cost) } else { 0 };
        }
        if let Some(tree) = self.searchable(&sweep.tree)? {
            sweep.bookmark = tree.bookmark(sweep.spot)?;
        }
        Ok(())
    }

    /// Opens the tree, if it is a table that still exists.
    fn table_number(&mut self, tree: &Swept) -> Result<Option<usize>> {
        match tree {
            Swept::Table(name) => self.writer.open_existing(name),
            _ => Ok((*tree == Swept::Main).then_some(0)),
        }
    }

    /// The catalog, or a table that has no custom order.
    fn searchable(&mut self, tree: &Swept) -> Result<Option<Tree<'_>>> {
        let Some(number) = self.table_number(tree)? else {
            return Ok((*tree == Swept::Catalog).then(|| self.writer.own.catalog.view()));
        };
        let table = self.writer.own.tables.get(number);
        let (orders, missing) = Wanted::default().orders(&table.status.layout);
        Ok((!missing.is_set()).then(|| table.tree().view().with_orders(orders)))
    }

    /// Does one piece of work, and gives its cost in pages read.
    fn advance(&mut self, sweep: &mut Sweep, window: usize) -> Result<u64> {
        let number = self.table_number(&sweep.tree)?;
        let (Unshared { tables, catalog, .. }, shared) = (&mut *self.writer.own, &mut self.writer.shared);
        let find = |tree: &TreeMut| {
            let finding = tree.find_work(&sweep.quarry, sweep.spot, window)?;
            Ok::<_, Error>(finding.map(|finding| (finding, *tree.record())))
        };
        let finding = match (&sweep.tree, number) {
            (_, Some(number)) => find(tables.get(number).tree())?,
            (Swept::Catalog, _) => find(catalog)?,
            // Every step changes it, so there would be no end to any other work.
            (Swept::Freelist, _) if matches!(sweep.quarry, Quarry::PagesIn(_)) => {
                find(shared.space.get_mut().freelist_tree())?
            }
            _ => None,
        };
        let Some((Finding { work, next, pages_read }, record)) = finding else {
            sweep.move_to(self.tree_after(&sweep.tree)?);
            return Ok(1);
        };
        sweep.pass_to(next, &record);
        let written = match (work, number) {
            (None, _) => 0,
            (Some(Work::Value(path, link)), Some(number)) => self.move_value(sweep, number, path, link)?,
            (Some(Work::Value(_, link)), None) => {
                return Err(Error::damaged(link.page().0, "only a table may link to a large value"));
            }
            (Some(Work::Pages(chore)), _) => {
                let pages = chore.pages() + 1;
                sweep.pages_saved += chore.pages_saved();
                match number {
                    Some(number) => tables.lend(number).0.change(shared, |tree| tree.carry_out(chore)),
                    None if sweep.tree == Swept::Catalog => catalog.carry_out(chore),
                    None => shared.space.get_mut().freelist_tree().carry_out(chore),
                }?;
                pages
            }
        };
        self.has_changed |= written > 0;
        sweep.pages_handled += pages_read.max(written);
        Ok(pages_read + written * READS_A_WRITE)
    }

    fn tree_after(&self, tree: &Swept) -> Result<Swept> {
        let from = match tree {
            Swept::Main => Point::before(&[]),
            Swept::Table(name) => Point::after(name),
            Swept::Catalog => return Ok(Swept::Freelist),
            Swept::Freelist | Swept::Nothing => return Ok(Swept::Nothing),
        };
        let mut names = Cursor::new(self.writer.catalog()?);
        names.seek_gap(from)?;
        names.next()?;
        match (names.key(), tree) {
            (Some(next), Swept::Table(name)) if next <= &**name => Err(names.malformed()),
            (next, _) => Ok(next.map_or(Swept::Catalog, |name| Swept::Table(name.into()))),
        }
    }

    /// Gives the pages written.
    fn move_value(&mut self, sweep: &mut Sweep, table: usize, path: Path, old: Link) -> Result<u64> {
        let (tables, shared) = (&mut self.writer.own.tables, &mut self.writer.shared);
        let (bytes, mut space) = (old.count(), shared.space.lock());
        let pages = shared.guard.page_size().pages_for(bytes);
        let target = match sweep.evicts {
            true => Some(space.allocate(pages, &shared.guard)?),
            false => space.allocate_below(pages, old.page())?,
        };
        if matches!(&sweep.quarry, Quarry::ValuesIn(range) if target.is_none_or(|page| page >= range.start)) {
            (sweep.stuck_pages, sweep.longest_stuck) =
                (sweep.stuck_pages + pages, sweep.longest_stuck.max(pages));
        }
        let Some(target) = target else { return Ok(0) };
        tables.lend(table).0.change(shared, |tree| {
            tree.set_pages(
                Output::new(&shared.guard, &mut space)
                    .write_at(target, shared.pages.overflow_to_copy(&old)?)?,
            );
            tree.relink(path, &old, Link::stored(target, tree.birth(), bytes, true, old.checksum()))
        })?;
        Ok(pages + 1)
    }

    /// Zeroes the usable pages of a range, for about the time that writing `pages` takes. Gives where to go on, if
    /// there are more. Pages that are zero already are left alone, so no hole in the file is filled.
    pub fn erase(&mut self, range: Range<PageNo>, pages: u64) -> Result<Option<PageNo>> {
        let Shared { guard, space, .. } = &mut self.writer.shared;
        let (size, space, start) = (guard.page_size(), space.get_mut(), Instant::now());
        // An aborted transaction or a lowered end may have left data beyond the end.
        let file_end = PageNo(size.pages_for(guard.file().len()?));
        let (mut buffer, mut from, mut left) = (Vec::new(), range.start, pages);
        loop {
            let spare = from.max(space.end());
            let spare = (spare < file_end).then(|| Extent { start: spare, len: file_end.0 - spare.0 });
            let usable = space.next_usable(from)?.or(spare);
            let Some(usable) = usable.filter(|usable| usable.start < range.end) else { return Ok(None) };
            let extent = Extent { len: usable.len.min(left).min(*WINDOW.end()), ..usable };
            buffer.clear();
            buffer.resize(size.span(extent.len) as usize, 0);
            let mut offset = size.offset(extent.start);
            guard.file().read(offset, &mut buffer)?;
            let is_blank =
                Vec::from_iter(buffer.chunks(size.bytes()).map(|page| page.iter().all(|&byte| byte == 0)));
            buffer.fill(0);
            for alike in is_blank.chunk_by(|one, next| one == next) {
                let len = size.span(alike.len() as u64);
                if !alike[0] {
                    guard.file().write(offset, &buffer[..len as usize])?;
                }
                offset += len;
            }
            (from, left) = (extent.end(), left - extent.len);
            if left == 0 || start.elapsed() >= STEP_TIME {
                return Ok(Some(from));
            }
        }
    }

    /// Cuts the file towards the head's end, unless a pin is older than that end. Tells whether to go on.
    pub fn trim(&self) -> Result<bool> {
        self.writer.shared.guard.resizer().cut_a_slice()
    }

    /// Commits without a sync, if anything was done, and tells whether it did.
    pub fn finish(self, drops_wal: bool) -> Result<bool> {
        let Mover { mut writer, has_changed, .. } = self;
        let upkeep = if drops_wal && writer.own.base.wal.is_some() { Upkeep::Drop } else { Upkeep::Keep };
        if !has_changed && upkeep == Upkeep::Keep {
            return Ok(false);
        }
        writer.connection().check_writable()?;
        // As for a direct commit, no page goes through the writable map, since a sync follows.
        writer.write_pages(Route::Direct, upkeep)?;
        let (base, shared) = (&mut writer.own.base, &mut writer.shared);
        shared.guard.commit(base, Route::Deferred, &mut Vec::new(), shared.pages.mapping()).map(|()| true)
    }
}
