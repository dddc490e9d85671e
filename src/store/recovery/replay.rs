//! Preparing the replay of the WAL: into the file, or for a connection that cannot write it, into memory.
//!
//! While a replay is pending, the published head is its *base*, the commit that it starts from. A connection reads the WAL while it holds the opening
//! lock, and a repair holds that lock too. So nobody reads a WAL that a repair has released.

use std::borrow::Cow;
use std::sync::Arc;

use super::{damaged_commit, refuse_damaged_commit};
use crate::error::{Error, Result};
use crate::lock::{Checkpoint, Locks, Mode};
use crate::os::{self, Mutex, Overlay};
use crate::page::{CommitId, Meta, PageNo};
use crate::space::{Extent, Inline};
use crate::store::location::DatabaseFile;
use crate::store::meta_pages::MetaPages;
use crate::store::{Connection, WriteGuard};
use crate::tree::Pages;
use crate::wal::Ring;

/// The bodies of WAL records, oldest first.
type Bodies<'r> = Vec<Cow<'r, [u8]>>;

/// All that a transaction needs to make the changes of the WAL's records again. It is one transaction, which takes the
/// last record's id. It gives the same entries on other pages, and publishes nothing.
pub struct Replay {
    /// The connection that the transaction runs on.
    connection: Arc<Connection>,
    ring: Ring,
    base: Meta,
    last: CommitId,
    /// The pages of the WAL that are free from the start, and those that come free at the end. Both are empty unless the
    /// replay releases the WAL.
    spare: Vec<Extent>,
    needed: Vec<Extent>,
}

impl Replay {
    /// Reads the WAL, if it leads past the published head.
    pub fn pending(connection: &Arc<Connection>) -> Result<Option<Replay>> {
        let last = CommitId(connection.table().recovery().outcome().last);
        if last.0 <= connection.head_version().id() {
            return Ok(None);
        }
        let base = connection.published_head()?;
        let ring = Ring::read(connection.file(), &base, None)?.filter(|ring| ring.end().0 >= last);
        let ring = ring.ok_or_else(|| damaged_commit(base.wal.map_or(0, |wal| wal.start.0)))?;
        Ok(Some(Replay {
            connection: connection.clone(),
            ring,
            base,
            last,
            spare: Vec::new(),
            needed: Vec::new(),
        }))
    }

    /// A replay into the file releases the WAL. The pages that hold none of its records are free from the start, which is
    /// often all the room that it needs on a full disk.
    pub(super) fn into_file(mut self) -> Replay {
        (self.needed, self.spare) = self.ring.split_at(self.last);
        self
    }

    /// Has the transaction write to a private, copy-on-write image of the file, which can grow by `room` bytes. Returns
    /// whether the system granted that much. It may be called again, to start afresh.
    pub fn move_to_memory(&mut self, real: &Connection, room: u64) -> Result<bool> {
        // The image takes the place of the map and of an earlier image, and the address space may not hold both.
        real.map.forget();
        self.connection.map.forget();
        let (size, DatabaseFile { data, id, location, real_path, .. }) = (real.page_size(), &real.file);
        let len = size.offset(self.base.end);
        let overlay = Overlay::new(data.as_file(), os::saturate(len), os::saturate(room), size.bytes())?;
        let mapping = overlay.mapping().clone();
        let file =
            DatabaseFile::new(data.behind(Arc::new(overlay)), *id, location.clone(), real_path.clone());
        // The image gets its own lock table, in which the base is the only pin.
        let mode = if real.mode.is_read_only() { real.mode } else { Mode::Reader };
        let mut image = Connection::new(file, real.config.clone(), mode, real.identity, Locks::detached()?);
        let id = self.base.id.0;
        image.table().sync_state().reset(Checkpoint { id, page: 0 }, id, 0, 0);
        image.table().write_back().reset(id);
        image.table().file_length().set_at_least(mapping.len() as u64);
        image.publish(&self.base);
        let is_granted = mapping.len() as u64 >= len + room;
        image.map.fix_to(mapping);
        self.connection = Arc::new(image);
        Ok(is_granted)
    }

    /// The commit that the records follow.
    pub fn base(&self) -> &Meta {
        &self.base
    }

    /// The commit that the replay ends at.
    pub fn last(&self) -> CommitId {
        self.last
    }

    /// Leaves out the records after a commit, as a rescue does.
    pub fn stop_at(&mut self, last: CommitId) {
        debug_assert!(self.needed.is_empty() && last <= self.last);
        self.last = last;
    }

    /// The first page of the WAL, for errors to name.
    pub fn wal_page(&self) -> PageNo {
        self.ring.start()
    }

    /// Returns the guard for the transaction, the record that it starts from, and the bodies of the WAL's records.
    pub fn begin(&self) -> Result<(WriteGuard, Meta, Bodies<'_>)> {
        let (bodies, wal) = self.ring.bodies_up_to(self.last);
        let wal = Some(wal).filter(|_| self.needed.is_empty());
        let mut base = Meta { id: CommitId(self.last.0 - 1), wal, ..self.base.clone() };
        Inline::add_free(&mut base, &self.spare)?;
        Ok((WriteGuard::new(&self.connection), base, bodies))
    }

    /// Takes the transaction's result, and returns the replayed commit with its pages.
    pub fn finish(&self, mut result: Meta) -> Result<(Meta, Pages)> {
        Inline::add_free(&mut result, &self.needed)?;
        self.connection.map.pages(result.end).map(|pages| (result, pages))
    }
}

/// The commit that a connection has replayed in its own memory. Its readers see that one, and pin its base.
#[derive(Default)]
pub struct PrivateReplay {
    /// 0 if there is none.
    id: CommitId,
    commit: Mutex<Option<(Meta, Pages)>>,
}

impl PrivateReplay {
    pub fn new(commit: (Meta, Pages)) -> PrivateReplay {
        PrivateReplay { id: commit.0.id, commit: Mutex::new(Some(commit)) }
    }

    #[inline]
    pub fn id(&self) -> CommitId {
        self.id
    }

    /// What a reader that has pinned the commit `published` is to see, if not that commit.
    #[inline]
    pub fn instead_of(&self, published: CommitId) -> Option<(Meta, Pages)> {
        (published < self.id).then(|| self.commit.lock().clone())?
    }

    /// Frees the memory once a writer has replayed into the file, and no reader of this connection still pins the base.
    #[inline]
    pub fn drop_if_unused(&self, published: CommitId, oldest_pin: impl Fn() -> Option<CommitId>) {
        if self.id.0 > 0 && published >= self.id {
            self.commit.lock().take_if(|_| oldest_pin().is_none_or(|pin| pin >= self.id));
        }
    }
}

/// Verifies the WAL records that lead to a commit from the oldest meta page that a replay could start from. A later checkpoint
/// may have made them needless.
pub fn check_wal(connection: &Connection, meta: &Meta) -> Result<()> {
    refuse_damaged_commit(connection)?;
    let (Some(wal), table) = (meta.wal, connection.table()) else { return Ok(()) };
    let is_same = |other: &Meta| other.wal.is_some_and(|other| other.salt == wal.salt);
    let bounds = || (connection.checkpoint_id(), CommitId(table.write_back().last_paged()));
    let (checkpoint, paged) = bounds();
    // A writer can tear a look at the meta pages.
    let Ok(metas) = MetaPages::read(connection.file()) else { return Ok(()) };
    let bases =
        metas.all().filter(|base| is_same(base) && (checkpoint.max(paged)..meta.id).contains(&base.id));
    let Some(base) = bases.min_by_key(|base| base.id) else { return Ok(()) };
    match Ring::read(connection.file(), base, None)?.map(|ring| ring.end()) {
        Some((last, page))
            if last < meta.id && bounds() == (checkpoint, paged) && is_same(&connection.head()?) =>
        {
            Err(Error::damaged(page.0, "the WAL record that starts there is not whole"))
        }
        _ => Ok(()),
    }
}
