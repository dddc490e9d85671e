//! Creating and deleting named snapshots. A transaction lists those changes, and its commit makes them in the snapshot tree.

use std::time::UNIX_EPOCH;

use super::Writer;
use crate::error::{Error, ErrorKind, Field, Result};
use crate::page::{Meta, Shape};
use crate::space::{Host, SnapshotPins};
use crate::store::{NamedSnapshot, SnapshotChange, SnapshotTree};
use crate::tree::TreeMut;

pub const MAX_SNAPSHOT_NAME: usize = 255;
/// A commit that creates or deletes one rewrites a 32nd of the list.
pub const MAX_SNAPSHOTS: usize = 4096;

impl Writer {
    fn snapshot_tree(&self) -> Result<SnapshotTree<'_>> {
        self.shared.check().map(|()| SnapshotTree::new(&self.own.base, &self.shared.pages))
    }

    /// The snapshots as the transaction has left them, oldest first.
    pub fn snapshots(&self) -> Result<Vec<NamedSnapshot>> {
        let mut snapshots = self.snapshot_tree()?.list()?;
        self.own.snapshot_changes.iter().for_each(|change| drop(change.apply(&mut snapshots)));
        Ok(snapshots)
    }

    pub(super) fn find_snapshot(&self, name: &str) -> Result<Option<NamedSnapshot>> {
        let tree = self.snapshot_tree()?;
        match self.own.snapshot_changes.iter().rfind(|change| change.name() == name) {
            Some(SnapshotChange::Create(snapshot)) => Ok(Some(NamedSnapshot::clone(snapshot))),
            Some(SnapshotChange::Delete(_)) => Ok(None),
            None => tree.find(name),
        }
    }

    /// Names the commit that the transaction began at.
    pub fn create_snapshot(&mut self, name: &str) -> Result<NamedSnapshot> {
        Error::check_size(Field::SnapshotName, name.len(), MAX_SNAPSHOT_NAME)?;
        if name.is_empty() {
            return Err(Error::invalid("the name of a snapshot must not be empty"));
        }
        if self.find_snapshot(name)?.is_some() {
            return Err(ErrorKind::SnapshotExists { name: name.into() }.into());
        }
        let (tree, changes) = (self.snapshot_tree()?, &self.own.snapshot_changes);
        let created = changes.iter().filter(|change| change.is_creation()).count();
        let count = (tree.pins()?.live().len() + created).saturating_sub(changes.len() - created);
        Error::check_size(Field::Snapshots, count + 1, MAX_SNAPSHOTS)?;
        let snapshot = NamedSnapshot {
            name: name.into(),
            created: UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as u64 % (1 << 56)),
            record: Meta { synced_through: self.own.base.id, ..tree.bare_record()? },
        };
        self.own.snapshot_changes.push(SnapshotChange::Create(snapshot.clone().into()));
        Ok(snapshot)
    }

    pub fn delete_snapshot(&mut self, name: &str) -> Result<bool> {
        let exists = self.find_snapshot(name)?.is_some();
        self.own.snapshot_changes.extend(exists.then(|| SnapshotChange::Delete(name.into())));
        Ok(exists)
    }

    /// Comes before the commit writes its pages. Returns whether the snapshot tree changes, which no WAL record can say. If the tree
    /// lists only deleted snapshots, it goes as soon as none of them is needed.
    #[inline]
    pub(super) fn change_snapshot_tree(&mut self) -> Result<bool> {
        if self.own.snapshot_changes.is_empty() && !self.own.base.has_only_deleted_snapshots() {
            return Ok(false);
        }
        self.make_snapshot_changes()
    }

    #[cold]
    fn make_snapshot_changes(&mut self) -> Result<bool> {
        let (changes, pins) =
            (std::mem::take(&mut self.own.snapshot_changes), &mut self.needed_snapshot_pins()?);
        if changes.is_empty() && !pins.is_empty() {
            return Ok(false);
        }
        let (pages, resources) = (self.shared.pages.as_ref().clone(), self.shared.guard.resources().clone());
        let mut tree = TreeMut::new(pages, resources, self.own.base.snapshots, Shape::default(), self.id());
        self.snapshot_tree()?.apply(&changes, self.id(), pins, &mut tree)?;
        self.shared.space.get_mut().set_snapshot_pins(std::mem::take(pins));
        self.own.snapshot_tree = Some(tree.into());
        Ok(true)
    }

    fn needed_snapshot_pins(&self) -> Result<SnapshotPins> {
        let (mut pins, mut others) = (self.snapshot_tree()?.pins()?, Vec::new());
        self.shared.guard.read_pins(&mut others);
        pins.forget_unneeded(&others);
        Ok(pins)
    }
}
