//! The pins of named snapshots. Unlike all others, they are stored in the data file.
//!
//! A snapshot of commit S is made by commit S + 1, and deleted by some later commit D. Every commit in between lists it, and a reader or
//! a recovery may still be at one of those. So a deleted snapshot stays pinned for as long as another pin lies between S and D (invariant 25).

use super::Group;
use crate::collections::sort_by_number;
use crate::page::{CommitId, put_varint, take_varint};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SnapshotPins {
    /// The commit of each snapshot, ascending. Several may be of one commit.
    live: Vec<u64>,
    /// In the order of their deletion.
    deleted: Vec<Deleted>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Deleted {
    id: CommitId,
    by: CommitId,
}

impl Deleted {
    fn is_needed(&self, others: &[u64]) -> bool {
        !Group::is_free(self.id, self.by, others)
    }
}

impl SnapshotPins {
    pub fn live(&self) -> &[u64] {
        &self.live
    }

    pub fn is_empty(&self) -> bool {
        self.live.is_empty() && self.deleted.is_empty()
    }

    /// Adds a snapshot of a commit that is no older than any other's.
    pub fn add(&mut self, id: CommitId) {
        debug_assert!(self.live.last().is_none_or(|&last| last <= id.0));
        self.live.push(id.0);
    }

    /// Notes that commit `by` deletes a snapshot of commit `id`. Returns `false` if there is none.
    pub fn delete(&mut self, id: CommitId, by: CommitId) -> bool {
        let Ok(index) = self.live.binary_search(&id.0) else { return false };
        self.live.remove(index);
        self.deleted.push(Deleted { id, by });
        true
    }

    /// Forgets the deleted snapshots that none of the `others` needs. Those are all pins but these, as they are now.
    pub fn forget_unneeded(&mut self, others: &[u64]) {
        self.deleted.retain(|deleted| deleted.is_needed(others));
    }

    /// Only other pins below this commit have any bearing on [`pinned`](Self::pinned).
    #[inline]
    pub(super) fn last_deletion(&self) -> u64 {
        self.deleted.last().map_or(0, |deleted| deleted.by.0)
    }

    /// The commits that are pinned beside the `others`, ascending.
    pub(super) fn pinned(&self, others: &[u64]) -> Vec<u64> {
        let needed = self.deleted.iter().filter(|deleted| deleted.is_needed(others));
        let mut pins = Vec::from_iter(needed.map(|deleted| deleted.id.0).chain(self.live.iter().copied()));
        sort_by_number(&mut pins, |&pin| pin);
        pins.dedup();
        pins
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut bytes, mut before) = (Vec::new(), 0);
        put_varint(&mut bytes, self.live.len() as u64);
        for &id in &self.live {
            put_varint(&mut bytes, id - std::mem::replace(&mut before, id));
        }
        for Deleted { id, by } in &self.deleted {
            put_varint(&mut bytes, id.0);
            put_varint(&mut bytes, by.0);
        }
        bytes
    }

    /// Reads the pins as of commit `head`.
    pub fn from_bytes(mut bytes: &[u8], head: CommitId) -> Option<SnapshotPins> {
        let (bytes, mut pins) = (&mut bytes, SnapshotPins::default());
        for _ in 0..take_varint(bytes)? {
            let id = pins.live.last().unwrap_or(&0) + take_varint(bytes)?;
            pins.live.push(Some(id).filter(|&id| id < head.0)?);
        }
        while !bytes.is_empty() {
            let (id, by) = (CommitId(take_varint(bytes)?), CommitId(take_varint(bytes)?));
            let is_sound = id < by && by <= head && by.0 >= pins.last_deletion();
            pins.deleted.push(is_sound.then_some(Deleted { id, by })?);
        }
        Some(pins)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deleted_snapshot_is_pinned_while_a_commit_that_lists_it_is() {
        let mut pins = SnapshotPins::default();
        [3, 3, 7].into_iter().for_each(|id| pins.add(CommitId(id)));
        assert!(pins.delete(CommitId(7), CommitId(10)) && !pins.delete(CommitId(7), CommitId(10)));
        assert_eq!(SnapshotPins::from_bytes(&pins.to_bytes(), CommitId(10)).as_ref(), Some(&pins));
        assert_eq!(SnapshotPins::from_bytes(&pins.to_bytes(), CommitId(9)), None);
        assert_eq!([8, 9].map(|other| pins.pinned(&[other, 12])), [[3, 7], [3, 7]]);
        assert_eq!([7, 10].map(|other| pins.pinned(&[other, 12])), [[3], [3]]);
        pins.forget_unneeded(&[10]);
        assert_eq!((pins.live(), pins.last_deletion()), (&[3, 3][..], 0));
    }
}
