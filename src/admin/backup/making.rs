//! Making a backup of a snapshot.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use super::header::{Backup, Content, Header, Totals};
use super::index::{Index, Known};
use super::node::{Child, Node};
use super::shelf::{Choice, Shelf, Turn};
use super::source::Item;
use super::writer::PieceWriter;
use crate::admin::Progress;
use crate::admin::meter::Meter;
use crate::admin::page_set::PageSet;
use crate::error::{Error, ErrorKind, Result};
use crate::os;
use crate::page::{Link, Meta};
use crate::space::Inline;
use crate::tree::{Pages, Verify};
use crate::txn::Snapshot;

/// Where a backup goes.
pub enum Target<'t> {
    Directory(&'t Path),
    /// Without a directory for its index, the backup is full, and none can follow it.
    Stream {
        out: &'t mut dyn Write,
        index: Option<&'t Path>,
    },
}

/// What is settled before the first byte is written.
struct Plan {
    header: Header,
    known: Known,
    new_bytes: u64,
    broken_chain: Option<Error>,
}

pub fn back_up(
    snapshot: &Snapshot,
    to: Target<'_>,
    full: bool,
    report: &mut dyn FnMut(Progress),
) -> Result<Backup> {
    let pages = &snapshot.pages().verifying(Verify::Always);
    pages.check_process()?;
    let mut plan = Plan::full(snapshot.meta())?;
    let (dir, content, stream) = match to {
        Target::Directory(dir) => (dir, Content::Pages, None),
        Target::Stream { out, index: Some(dir) } => (dir, Content::IndexOnly, Some(out)),
        Target::Stream { out, index: None } => {
            let totals = plan.write(pages, vec![PieceWriter::to_stream(out, &plan.header)?], report)?;
            return Ok(plan.header.describe(totals, None));
        }
    };
    fs::create_dir_all(dir).map_err(|error| Error::from(error).at(dir))?;
    let _turn = Turn::take(dir)?;
    let shelf = Shelf::read(dir, content)?;
    if let Some(last) = shelf.entries.last() {
        plan.header.number = last.number + 1;
        match if full { Ok(()) } else { plan.build_on(&shelf, pages) } {
            Err(error) if matches!(error.kind(), ErrorKind::BadBackup(_)) => plan.broken_chain = Some(error),
            result => result?,
        }
    }
    // Whoever may not read the database may not read its backups.
    let access =
        (snapshot.store().access_for_copy(&dir.join("backup"))?, snapshot.store().config().disk.clone());
    let kept = Header { content, ..plan.header.clone() };
    let (totals, path) = shelf.add(&kept, access, |file, path| {
        let sent = stream.map(|out| PieceWriter::to_stream(out, &plan.header));
        let writers = sent.into_iter().chain([PieceWriter::to_file(file, path, &kept)]);
        plan.write(pages, writers.collect::<Result<_>>()?, report)
    })?;
    let mut backup = plan.header.describe(totals, (content == Content::Pages).then_some(&path));
    backup.broken_chain = plan.broken_chain;
    Ok(backup)
}

impl Plan {
    fn full(meta: &Meta) -> Result<Plan> {
        let mut meta = Meta { synced_through: meta.id, ..meta.clone() };
        Inline::release_log(&mut meta)?;
        let new_bytes = meta.identity.page_size.span(meta.used_pages());
        let nanoseconds = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64);
        let id = os::random_id().max(1);
        let header = Header { content: Content::Pages, number: 1, id, parent: None, nanoseconds, meta };
        Ok(Plan { header, known: Known::default(), new_bytes, broken_chain: None })
    }

    /// The backup stays a full one if it shares nothing with the newest.
    fn build_on(&mut self, shelf: &Shelf, pages: &Pages) -> Result<()> {
        let chain = shelf.chain(Choice::Newest)?;
        let parent = chain.last().filter(|last| last.header.meta.identity.page_size == pages.size());
        let Some(parent) = parent else { return Ok(()) };
        let overlap = Index::new(&chain).compare(Item::roots(&self.header.meta), pages)?;
        if overlap.shares_any {
            (self.header.parent, self.known, self.new_bytes) =
                (Some(parent.header.id), overlap.known, overlap.new_bytes);
        }
        Ok(())
    }

    /// Gives the totals of the first writer.
    fn write(
        &self,
        pages: &Pages,
        writers: Vec<PieceWriter<'_>>,
        report: &mut dyn FnMut(Progress),
    ) -> Result<Totals> {
        let (seen, meter) = (PageSet::new(pages.end()), Meter::new(self.new_bytes, report));
        let mut copier = Copier { plan: self, pages, writers, seen, meter };
        copier.copy_below(Link::default(), Item::roots(&self.header.meta))?;
        let totals = copier.writers.into_iter().map(PieceWriter::finish).collect::<Result<Vec<_>>>()?;
        copier.meter.finish();
        Ok(totals[0])
    }
}

struct Copier<'c, 'w, 'm> {
    plan: &'c Plan,
    pages: &'c Pages,
    writers: Vec<PieceWriter<'w>>,
    seen: PageSet,
    meter: Meter<'m>,
}

impl Copier<'_, '_, '_> {
    /// Writes what is new among the links that a page holds, and then the page's node.
    fn copy_below(&mut self, link: Link, below: Vec<Item>) -> Result<()> {
        let known = &self.plan.known;
        self.pages
            .read_ahead_all(below.iter().filter(|item| known.get(item).is_none()).map(|item| item.link));
        let children = below.iter().map(|item| known.get(item).map_or_else(|| self.copy(item), Ok));
        let node = Node { link, children: children.collect::<Result<_>>()? };
        self.writers.iter_mut().try_for_each(|writer| writer.node(&node))
    }

    fn copy(&mut self, item: &Item) -> Result<Child> {
        let ((bytes, below), link, rank) = (item.read(self.pages)?, item.link, item.rank());
        if self.seen.add(link.page(), self.pages.size().pages_for(bytes.len() as u64)).is_some() {
            return Err(item.linked_twice());
        }
        self.writers.iter_mut().try_for_each(|writer| writer.data(&link, rank, bytes))?;
        self.meter.pass(bytes.len() as u64);
        let holder = (!below.is_empty()).then_some(self.plan.header.number);
        if holder.is_some() {
            self.copy_below(link, below)?;
        }
        Ok(Child { link, rank, holder })
    }
}
