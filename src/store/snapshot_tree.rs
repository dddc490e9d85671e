//! The snapshot tree, which lists the named snapshots of a commit. `docs/format.md` has its layout.
//!
//! The snapshots are dealt to a few *buckets* by name, and each bucket is one value. So the tree lies in so few extents
//! that a copy or a backup, which leaves the snapshots out, can list them as free in its meta record.

use crate::collections::sort_by_number;
use crate::error::{Error, ErrorKind, Result};
use crate::page::{CommitId, Meta, TreeRecord, put_varint, take_varint};
use crate::space::{Extent, Inline, MAX_SNAPSHOT_EXTENTS, SnapshotPins};
use crate::tree::{Pages, Tree, TreeMut};

const BUCKETS: u8 = 32;
const PINS: u8 = u8::MAX;
const KEY_START: &[u8] = b"snapshots";

// Each value may be an overflow value and have a leaf to itself, below one branch.
const _: () = assert!(2 * (BUCKETS as usize + 1) < MAX_SNAPSHOT_EXTENTS);

#[derive(Clone)]
pub struct NamedSnapshot {
    pub name: String,
    /// The microseconds since 1970.
    pub created: u64,
    /// The commit's record, without its WAL and its own snapshots.
    pub record: Meta,
}

/// The snapshot tree of a commit, for reading.
#[derive(Clone, Copy)]
pub struct SnapshotTree<'t> {
    meta: &'t Meta,
    pages: &'t Pages,
}

fn key(bucket: u8) -> Vec<u8> {
    [KEY_START, &[bucket]].concat()
}

fn bucket_of(name: &str) -> u8 {
    (crc32fast::hash(name.as_bytes()) % u32::from(BUCKETS)) as u8
}

impl<'t> SnapshotTree<'t> {
    pub fn new(meta: &'t Meta, pages: &'t Pages) -> SnapshotTree<'t> {
        SnapshotTree { meta, pages }
    }

    /// Whether a key could be one of this tree's.
    pub fn has_key_like(key: &[u8]) -> bool {
        matches!(key.strip_prefix(KEY_START), Some([..BUCKETS | PINS]))
    }

    fn tree(self) -> Tree<'t> {
        Tree::plain(self.pages, &self.meta.snapshots)
    }

    pub fn malformed(self) -> Error {
        Error::damaged(self.meta.snapshots.root.page().0, "the list of snapshots below it is malformed")
    }

    pub fn pins(self) -> Result<SnapshotPins> {
        if self.meta.snapshots.depth == 0 {
            return Ok(SnapshotPins::default());
        }
        let pins =
            self.tree().get(&key(PINS))?.and_then(|bytes| SnapshotPins::from_bytes(bytes, self.meta.id));
        pins.ok_or_else(|| self.malformed())
    }

    pub fn find(self, name: &str) -> Result<Option<NamedSnapshot>> {
        Ok(self.bucket(bucket_of(name))?.into_iter().find(|snapshot| snapshot.name == name))
    }

    /// All snapshots, oldest first.
    pub fn list(self) -> Result<Vec<NamedSnapshot>> {
        let mut all = Vec::new();
        (0..BUCKETS).try_for_each(|bucket| self.bucket(bucket).map(|snapshots| all.extend(snapshots)))?;
        sort_by_number(&mut all, |snapshot| snapshot.created);
        sort_by_number(&mut all, |snapshot| snapshot.record.id.0);
        Ok(all)
    }

    /// Fails with the name of the oldest snapshot, if there is one.
    pub fn require_none(self) -> Result<()> {
        let oldest = self.list()?.into_iter().next();
        oldest.map_or(Ok(()), |oldest| Err(ErrorKind::SnapshotInTheWay { name: oldest.name }.into()))
    }

    fn bucket(self, bucket: u8) -> Result<Vec<NamedSnapshot>> {
        let (mut bytes, mut snapshots) = (self.tree().get(&key(bucket))?.unwrap_or_default(), Vec::new());
        while !bytes.is_empty() {
            let snapshot = self.decode(&mut bytes).filter(|snapshot| bucket_of(&snapshot.name) == bucket);
            snapshots.push(snapshot.ok_or_else(|| self.malformed())?);
        }
        Ok(snapshots)
    }

    fn decode(self, bytes: &mut &[u8]) -> Option<NamedSnapshot> {
        let created = take_varint(bytes)?;
        let mut field = || take_varint(bytes).and_then(|len| bytes.split_off(..usize::try_from(len).ok()?));
        let (name, record) = (str::from_utf8(field()?).ok()?.into(), Meta::decode_trusted(field()?)?);
        let is_sound = record.identity == self.meta.identity
            && record.id < self.meta.id
            && (record.wal, record.snapshots.depth) == (None, 0);
        // Whatever ids have been used twice since, this commit is in the history of the one that lists it.
        let record = Meta { lineage: self.meta.lineage, ..record };
        is_sound.then_some(NamedSnapshot { name, created, record })
    }

    /// The commit's record as that of a database of its own: without the WAL and the snapshots, whose pages are free.
    pub fn bare_record(self) -> Result<Meta> {
        let (mut record, mut extents) =
            (Meta { snapshots: TreeRecord::default(), ..self.meta.clone() }, Vec::new());
        self.tree().list_links(CommitId(0), &mut |link, len| {
            extents.push(Extent { start: link.page(), len: self.pages.size().pages_for(len) });
        })?;
        if !extents.is_empty() {
            Inline::add_free(&mut record, &extents)?;
        }
        Inline::release_wal(&mut record).map(|()| record)
    }

    /// Makes the changes of commit `id` in `tree`, which is this one so far, and in its `pins`.
    pub fn apply(
        self,
        changes: &[SnapshotChange],
        id: CommitId,
        pins: &mut SnapshotPins,
        tree: &mut TreeMut,
    ) -> Result<()> {
        let mut buckets = [const { None }; BUCKETS as usize];
        for change in changes {
            let bucket = bucket_of(change.name());
            let snapshots = match &mut buckets[usize::from(bucket)] {
                Some(snapshots) => snapshots,
                unread => unread.insert(self.bucket(bucket)?),
            };
            match (change, change.apply(snapshots)) {
                (SnapshotChange::Create(snapshot), _) => pins.add(snapshot.record.id),
                (_, Some(deleted)) if pins.delete(deleted.record.id, id) => {}
                _ => return Err(self.malformed()),
            }
        }
        let mut set = |bucket, value: Vec<u8>| match value.is_empty() {
            true => tree.remove(&key(bucket)).map(drop),
            false => tree.put(&key(bucket), &value),
        };
        for (bucket, snapshots) in (0..).zip(buckets) {
            snapshots.map_or(Ok(()), |snapshots| set(bucket, encode(&snapshots)))?;
        }
        set(PINS, if pins.is_empty() { Vec::new() } else { pins.to_bytes() })
    }
}

fn encode(snapshots: &[NamedSnapshot]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for NamedSnapshot { name, created, record } in snapshots {
        put_varint(&mut bytes, *created);
        for field in [name.as_bytes(), &record.to_bytes()] {
            put_varint(&mut bytes, field.len() as u64);
            bytes.extend_from_slice(field);
        }
    }
    bytes
}

pub enum SnapshotChange {
    Create(Box<NamedSnapshot>),
    Delete(String),
}

impl SnapshotChange {
    pub fn name(&self) -> &str {
        match self {
            SnapshotChange::Create(snapshot) => &snapshot.name,
            SnapshotChange::Delete(name) => name,
        }
    }

    pub fn is_creation(&self) -> bool {
        matches!(self, SnapshotChange::Create(_))
    }

    /// Returns the snapshot that it has removed from the list.
    pub fn apply(&self, snapshots: &mut Vec<NamedSnapshot>) -> Option<NamedSnapshot> {
        match self {
            SnapshotChange::Create(snapshot) => {
                snapshots.push(NamedSnapshot::clone(snapshot));
                None
            }
            SnapshotChange::Delete(name) => snapshots
                .iter()
                .position(|snapshot| snapshot.name == *name)
                .map(|index| snapshots.remove(index)),
        }
    }
}
