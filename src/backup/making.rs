//! Making a backup of a snapshot.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use super::bad;
use super::comparison::{Comparison, compare_shared};
use super::consumer::Consumer;
use super::directory::Directory;
use super::directory_lock::WriteLock;
use super::directory_state::{Source, State, key_of};
use super::history::{Facts, Place, Verdict, judge};
use super::index::{Index, Known};
use super::node::{Child, Node};
use super::piece_header::{Backup, Content, Header, sum_of};
use super::piece_writer::{PieceWriter, Written};
use super::rotation::verify_share;
use super::selection::Choice;
use super::source::Item;
use crate::admin::Progress;
use crate::admin::meter::Meter;
use crate::admin::page_set::PageSet;
use crate::error::{Error, ErrorKind, Result};
use crate::os::{self, FileId, Temporary};
use crate::page::{Link, Meta};
use crate::tree::{Pages, Verify};
use crate::txn::Snapshot;

/// Where a backup goes.
pub enum Target<'t> {
    Directory(&'t Path),
    /// Without a directory for its index, the backup is full, and none can follow it. It counts once `out` is flushed.
    Stream {
        out: &'t mut dyn Write,
        index: Option<&'t Path>,
    },
    /// The same for the standard input of a command. The backup counts once that has succeeded.
    Command {
        command: Box<Command>,
        index: Option<&'t Path>,
    },
}

impl<'t> Target<'t> {
    /// The directory that records the backup, and what it keeps there.
    fn directory(&self) -> Option<(&'t Path, Content)> {
        match *self {
            Target::Directory(dir) => Some((dir, Content::Pages)),
            Target::Stream { index, .. } | Target::Command { index, .. } => {
                Some((index?, Content::IndexOnly))
            }
        }
    }

    fn into_stream(self, header: &Header, series: u64) -> Result<Option<PieceWriter<'t>>> {
        let out: Box<dyn Write> = match self {
            Target::Directory(_) => return Ok(None),
            Target::Stream { out, .. } => Box::new(out),
            Target::Command { command, .. } => Box::new(Consumer::start(*command, series, header.number)?),
        };
        PieceWriter::to_stream(out, header).map(Some)
    }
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
    let (pages, connection) = (&snapshot.pages().verifying(Verify::Always), snapshot.connection());
    pages.check_process()?;
    let Some((dir, content)) = to.directory() else {
        let plan = Plan::full(snapshot, 1)?;
        let written = plan.write(
            pages,
            Vec::from_iter(to.into_stream(&plan.header, plan.header.nanoseconds)?),
            report,
        )?;
        return Ok(plan.header.describe(written[0].totals, None));
    };
    let (access, disk) =
        (connection.access_for_copy(&dir.join(content.extension()))?, &connection.config().disk);
    let missing = Temporary::missing_dirs(dir);
    fs::create_dir_all(dir).map_err(|error| Error::from(error).at(dir))?;
    access.keep_directories(missing);
    let lock = WriteLock::take(dir)?;
    lock.sweep(dir)?;
    let directory = Directory::read(dir, content)?;
    let (plan, mut state) = Plan::next_in(&directory, snapshot, pages, full)?;

    if content == Content::IndexOnly && state.series == 0 {
        // The series is recorded first, so that the next attempt replaces whatever part of a failed backup was stored.
        state.series = plan.header.nanoseconds;
        State { series: state.series, ..directory.state.clone() }.write(dir, content)?;
    }

    let kept = Header { content, ..plan.header.clone() };
    let (written, path) = directory.add(&kept, (access, disk.clone()), |file, path| {
        let writers =
            [Some(PieceWriter::to_file(file, path, &kept)?), to.into_stream(&plan.header, state.series)?];
        plan.write(pages, writers.into_iter().flatten().collect(), report)
    })?;
    state.note_piece(&kept, written[0]);
    state.write(dir, content)?;

    let totals = written[written.len() - 1].totals;
    let mut backup = plan.header.describe(totals, (content == Content::Pages).then_some(&path));
    backup.is_clock_behind = directory.headers().next_back().is_some_and(|last| last.time() > kept.time());
    backup.broken_chain = plan.broken_chain;
    Ok(backup)
}

fn gone_back() -> Error {
    bad("the database has gone back to before its last backup")
}

fn source_of(snapshot: &Snapshot) -> Source {
    let path =
        snapshot.connection().current_path().and_then(|path| path.canonicalize().ok()).unwrap_or_default();
    Source {
        path_hash: sum_of(path.as_os_str().as_encoded_bytes()),
        path: path.to_str().unwrap_or_default().to_owned(),
        inode: snapshot.connection().file_id().inode,
        epoch: snapshot.connection().activity().epoch(),
    }
}

/// Tells where the data file `source`, which is `id`, lies compared with the one that was backed up `last`.
fn place_of(source: &Source, id: FileId, last: &Source) -> Place {
    if *last == Source::default() {
        return Place::Unknown;
    }
    let has_same_inode = source.inode == last.inode;
    if source.path_hash == last.path_hash {
        return if has_same_inode { Place::Same } else { Place::Replacing };
    }
    // The file is not opened, since closing it would drop this process's POSIX locks on it.
    let found = (!last.path.is_empty()).then(|| FileId::at(Path::new(&last.path)));
    match found {
        // A clone of a filesystem has the same inode numbers.
        Some(Ok(other)) if other.inode == last.inode && other != id => Place::Beside,
        _ if has_same_inode => Place::Renamed,
        Some(Ok(other)) if other == id => Place::Replacing,
        Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => Place::Elsewhere,
        _ => Place::Beside,
    }
}

impl Plan {
    fn full(snapshot: &Snapshot, number: u64) -> Result<Plan> {
        let meta = Meta { synced_through: snapshot.meta().id, ..snapshot.snapshot_tree().bare_record()? };
        let new_bytes = meta.identity.page_size.span(meta.used_pages());
        let nanoseconds = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64);
        let id = os::random_id().max(1);
        let header = Header { content: Content::Pages, number, id, parent: None, nanoseconds, meta };
        Ok(Plan { header, known: Known::default(), new_bytes, broken_chain: None })
    }

    /// Plans the next backup of a directory whose write lock the caller holds, and returns the state that is to follow it.
    fn next_in(
        directory: &Directory,
        snapshot: &Snapshot,
        pages: &Pages,
        full: bool,
    ) -> Result<(Plan, State)> {
        let (source, last) = (source_of(snapshot), &directory.state.source);
        let verdict = judge(Facts {
            past: &Vec::from_iter(directory.headers().map(|header| &header.meta)),
            snapshot: snapshot.meta(),
            head: &snapshot.connection().head()?,
            place: place_of(&source, snapshot.connection().file_id(), last),
        });
        verdict.require_place(&last.path).map_err(|error| error.at(&directory.path))?;
        let mut plan = Plan::full(snapshot, directory.last_number() + 1)?;
        let mut state = State { newest: plan.header.number, source, ..directory.state.clone() };
        if state.oldest == 0 {
            state.oldest = directory.entries.first().map_or(plan.header.number, |first| first.number);
        }
        let built = match verdict {
            _ if full || directory.last_number() == 0 => Ok(()),
            Verdict::Increment => plan.build_on(directory, pages, &mut state),
            Verdict::FullAfterRewind => Err(gone_back()),
            _ => directory.chain(Choice::Newest).map(drop),
        };
        match built {
            Err(error) if matches!(error.kind(), ErrorKind::BadBackup(_) | ErrorKind::Io(_)) => {
                plan.broken_chain = Some(error)
            }
            result => result?,
        }
        if plan.header.parent.is_none() {
            (state.sums, state.cursor) = Default::default();
        }
        Ok((plan, state))
    }

    /// The backup stays a full one if it shares nothing with the newest, or if what it shares cannot be proved equal.
    fn build_on(&mut self, directory: &Directory, pages: &Pages, state: &mut State) -> Result<()> {
        let chain = directory.chain(Choice::Newest)?;
        let parent = chain[chain.len() - 1];
        let keys: HashSet<_> = chain.iter().map(|piece| key_of(piece.header)).collect();
        state.sums.retain(|key, _| keys.contains(key));
        verify_share(&chain, state)?;
        let overlap = Index::new(&chain).compare(Item::roots(&self.header.meta), pages)?;
        if !overlap.shares_any {
            return Ok(());
        }
        // A file cannot be rolled back while it is open, so within one epoch the parent's commit is an ancestor.
        if state.source.epoch == 0 || state.source.epoch != directory.state.source.epoch {
            match compare_shared(&chain, &overlap.known, Item::roots(&self.header.meta), pages)? {
                Comparison::Equal => {}
                Comparison::Different => return Err(gone_back()),
                Comparison::Unknown => return Ok(()),
            }
        }
        (self.header.parent, self.known, self.new_bytes) =
            (Some(parent.header.id), overlap.known, overlap.new_bytes);
        Ok(())
    }

    /// Writes the same frames through each writer.
    fn write(
        &self,
        pages: &Pages,
        writers: Vec<PieceWriter<'_>>,
        report: &mut dyn FnMut(Progress),
    ) -> Result<Vec<Written>> {
        let (seen, meter) = (PageSet::new(pages.end()), Meter::new(self.new_bytes, report));
        let mut copier = Copier { plan: self, pages, writers, seen, meter };
        copier.copy_below(Link::default(), Item::roots(&self.header.meta))?;
        let written = copier.writers.into_iter().map(PieceWriter::finish).collect::<Result<Vec<_>>>()?;
        copier.meter.finish();
        Ok(written)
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
        self.writers.iter_mut().try_for_each(|writer| writer.data(&link, rank, 0, bytes))?;
        self.meter.pass(bytes.len() as u64);
        let holder = (!below.is_empty()).then_some(self.plan.header.number);
        if holder.is_some() {
            self.copy_below(link, below)?;
        }
        Ok(Child { link, rank, holder })
    }
}
