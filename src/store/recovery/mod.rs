//! Finding the head when nobody has the database open.
//!
//! 1. The first connection gathers the meta pages, the WAL and what the old lock table remembers. [`choice`] decides from
//!    those which commit is the head, and the lock table is filled in. Nothing is written to the data file.
//! 2. If the WAL leads past that commit, a [`Replay`] is pending. A connection that may not write makes it in its own memory.
//! 3. The first connection that may write makes the [`Repair`]: it replays into the file, and rewrites the meta pages.

mod choice;
mod repair;
mod replay;
mod report;

use choice::{Boot, Candidate, Choice, Found, Memory};
pub use repair::Repair;
pub(super) use replay::PrivateReplay;
pub use replay::{Replay, check_wal};
pub use report::Recovery;

use super::meta_pages::MetaPages;
use super::{Connection, SnapshotTree, trees};
use crate::error::{Error, ErrorKind, Result};
use crate::lock::FileMarks;
use crate::page::{CommitId, Link, Meta};
use crate::tree::{Node, Pages, Tree, Verify};
use crate::wal::Ring;

/// Reads the meta pages for a first connection.
///
/// After a failed sync the cache may hold pages that the disk lacks, and count them as clean. If the lock table cannot
/// tell which pages to write again, as when the lock file was deleted, the cache is dropped so that recovery sees the disk.
pub(super) fn read_meta_pages(connection: &Connection) -> Result<MetaPages> {
    let (file, memory) = (connection.file(), remember(connection));
    let metas = MetaPages::read(file)?;
    let can_tell = memory.is_some_and(|memory| !memory.has_failed || metas.holds(memory.checkpoint));
    if can_tell || !connection.locks.is_shared() || metas.are_clean() {
        return Ok(metas);
    }
    file.disk().evict(file.as_file());
    MetaPages::read(file)
}

/// Chooses the head and fills in the lock table. `known` is a commit that was found whole before.
pub(super) fn recover(connection: &Connection, metas: &MetaPages, known: Option<&Meta>) -> Result<()> {
    // Only a detached reader chooses again so often that the time matters.
    let (memory, known) = (remember(connection), known.filter(|_| connection.is_detached()));
    let found = Found { metas, candidates: candidates(connection, metas)?, memory, known };
    let verify = |meta: &Meta, after| visit_born_after(connection, meta, after, &mut |_, _| Ok(()));
    let Choice { head, checkpoint, fallback, logged, was_interrupted, is_path_synced, outcome } =
        choice::choose(&found, connection.config.rescue, &verify)?;

    let (table, is_clean) = (connection.table(), outcome.base.is_none());
    let is_current = memory.is_some_and(|memory| memory.boot == Boot::Same);
    connection.resizer().measure(
        head,
        memory.is_some(),
        is_current && memory.is_some_and(|memory| memory.written_back == head.id),
    )?;
    // The failure is recorded before the poison flag is cleared, so that a death in between loses neither.
    table.recovery().record(outcome, metas.stamp.digest(), is_clean && !metas.is_streamed);
    table.recovery().set_path_synced(is_path_synced);
    let state = table.sync_state();
    state.reset(checkpoint, fallback.0, logged.0, head.used_pages());
    if was_interrupted {
        state.begin_sync();
    }
    state.mark_clean(is_clean.then_some(head.id.0));
    state.set_poisoned(false);
    table.write_back().reset(head.id.0);
    table.head().start(head.id.0, &head.to_bytes());
    table.recovery().start_epoch(crate::os::random_id() as u64);
    connection.locks.claim_table(
        marks(connection),
        connection.file.id.device,
        connection.file().disk().boot_id(),
        is_current,
    );
    Ok(())
}

/// Refuses to join a rescue, with the error that this connection would have met alone.
pub(super) fn refuse_rescued_head(connection: &Connection) -> Result<()> {
    if connection.config.rescue || !connection.table().recovery().outcome().is_rescued {
        return Ok(());
    }
    let metas = &MetaPages::read(connection.file())?;
    let found = Found { metas, candidates: candidates(connection, metas)?, memory: None, known: None };
    choice::choose(&found, false, &|meta, after| {
        visit_born_after(connection, meta, after, &mut |_, _| Ok(()))
    })?;
    Err(ErrorKind::Busy("a rescue has the database open".into()).into())
}

fn marks(connection: &Connection) -> FileMarks {
    FileMarks { uuid: connection.identity.uuid, inode: connection.file.id.inode }
}

/// Reads what the last connections left in the lock table, if it is of this data file.
fn remember(connection: &Connection) -> Option<Memory> {
    let table = connection.table();
    let (identity, state, recovery) = (table.identity(), table.sync_state(), table.recovery());
    let outcome = identity.file().filter(|file| *file == marks(connection)).map(|_| recovery.outcome())?;
    Some(Memory {
        boot: match connection.file().disk().boot_id() {
            boot if boot != identity.boot() => Boot::Other,
            0 => Boot::Unknown,
            _ => Boot::Same,
        },
        is_same_device: identity.device() == connection.file.id.device,
        has_failed: state.is_poisoned() || outcome.has_failed,
        was_syncing: state.is_syncing(),
        head: CommitId(table.head().version().id()),
        tip: CommitId(table.tip().id()),
        written_back: CommitId(table.write_back().written_back().id),
        checkpoint: state.checkpoint(),
        logged: CommitId(state.logged()),
        marked_clean: state.marked_clean().map(CommitId),
        unrepaired: (!recovery.is_repaired()).then_some(outcome),
        is_path_synced: recovery.is_path_synced(),
    })
}

/// Reads the WAL of each meta page that recovery may choose.
fn candidates<'m>(connection: &Connection, metas: &'m MetaPages) -> Result<Vec<Candidate<'m>>> {
    let (mut candidates, mut ring) = (Vec::<Candidate<'m>>::new(), None);
    for meta in metas.candidates() {
        let reach =
            match candidates.iter().find(|other| (other.meta.id, other.meta.wal) == (meta.id, meta.wal)) {
                Some(twin) => twin.reach,
                None => {
                    ring = Ring::read(connection.file(), meta, ring)?;
                    ring.as_ref().map(|ring| ring.reach(metas.receipt))
                }
            };
        candidates.push(Candidate { meta, reach });
    }
    Ok(candidates)
}

/// Verifies and visits the pages and overflow values of `meta` that were born after a commit, and those of its named snapshots.
fn visit_born_after(
    connection: &Connection,
    meta: &Meta,
    after: CommitId,
    visit: &mut dyn FnMut(&Link, &[u8]) -> Result<()>,
) -> Result<()> {
    let (file, pages) =
        (connection.file(), connection.map.pages_of(meta, meta.id)?.verifying(Verify::Always));
    // The length that the pages go by may be a moment old, which matters only if they are read.
    if pages.end() < meta.end || after < meta.id && file.len()? < pages.size().offset(meta.end) {
        let problem = format!("the file is cut short there; it should have {} pages", meta.end.0);
        return Err(Error::damaged(file.len()? / pages.size().span(1), problem));
    }
    if after >= meta.id {
        return Ok(());
    }
    visit_trees(meta, &pages, after, visit)?;
    if meta.has_snapshots() && meta.snapshots.root.birth() > after {
        // What a snapshot has of the pages that were born up to the one before, that one has too.
        let mut after = after;
        for snapshot in SnapshotTree::new(meta, &pages).list()? {
            if snapshot.record.id > after {
                visit_trees(&snapshot.record, &pages, after, visit)?;
                after = snapshot.record.id;
            }
        }
    }
    Ok(())
}

fn visit_trees(
    meta: &Meta,
    pages: &Pages,
    after: CommitId,
    visit: &mut dyn FnMut(&Link, &[u8]) -> Result<()>,
) -> Result<()> {
    trees(meta, pages, after).into_iter().try_for_each(|tree| {
        Tree::table(pages, &tree?.1).walk(after, &mut |node| match node {
            Node::Branch(link, _) | Node::Leaf(link, _) => {
                visit(&link, pages.peek(link.page()).unwrap_or_default())
            }
            Node::Overflow(link) => visit(&link, pages.overflow(&link)?),
            Node::Separator(_) => Ok(()),
            Node::Unreadable(_, error) => Err(error),
        })
    })
}

/// Fails if recovery found that an acknowledged commit is damaged. A writer would destroy what is left of it.
fn refuse_damaged_commit(connection: &Connection) -> Result<()> {
    connection.table().recovery().outcome().damage.map_or(Ok(()), |page| Err(damaged_commit(page)))
}

fn damaged_commit(page: u64) -> Error {
    let problem = "an acknowledged commit needs it, so the database was left as it is; \
        restore a backup, or open it read-only and save what is left";
    Error::damaged(page, problem)
}
