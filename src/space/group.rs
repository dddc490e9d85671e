//! Retired pages that wait for pins to go.

use super::extent::{Extent, coalesce};
use super::inline::{MAX_GROUP_EXTENTS, MAX_GROUPS};
use super::pool::Pool;
use crate::error::Result;
use crate::page::CommitId;

/// Pages that one commit retired and that the same pins can see.
#[derive(Clone, Debug)]
pub struct Group {
    pub floor: CommitId,
    pub retired_at: CommitId,
    pub extents: Vec<Extent>,
}

impl Group {
    /// Whether no pin can see the pages of such a group. `pins` are ascending.
    #[inline]
    pub fn is_free(floor: CommitId, retired_at: CommitId, pins: &[u64]) -> bool {
        pins.get(pins_below(floor.0 + 1, pins)).is_none_or(|&pin| pin >= retired_at.0)
    }

    /// The greatest pin below a commit, or 0.
    #[inline]
    pub(super) fn floor_below(commit: CommitId, pins: &[u64]) -> CommitId {
        CommitId(pins.get(pins_below(commit.0, pins).wrapping_sub(1)).copied().unwrap_or(0))
    }

    /// Returns the floor of pages born at `birth`, and the last birth that is known to have the same floor.
    #[inline]
    pub(super) fn births_like(birth: CommitId, pins: &[u64]) -> (CommitId, CommitId) {
        (
            Group::floor_below(birth, pins),
            pins.get(pins_below(birth.0, pins)).map_or(birth, |&pin| CommitId(pin)),
        )
    }
}

#[inline]
fn pins_below(commit: u64, pins: &[u64]) -> usize {
    match *pins {
        // With no reader there are only the checkpoint and the head.
        [first, second] => usize::from(first < commit) + usize::from(second < commit),
        _ => pins.partition_point(|&pin| pin < commit),
    }
}

/// Sorts without allocating. `key` is a pointer, so that the sort is compiled once for all orders.
fn sort(groups: &mut [Group], key: fn(&Group) -> (u64, u64)) {
    groups.sort_unstable_by_key(key);
}

fn by_floor(group: &Group) -> (u64, u64) {
    (group.floor.0, group.retired_at.0)
}

/// The groups that are not in the tree, ordered by the commit that retired them and then by floor.
pub struct Groups {
    all: Vec<Group>,
    /// The emptied extent lists of reclaimed groups, which new groups reuse.
    spare: Vec<Vec<Extent>>,
}

impl Groups {
    pub fn new(groups: Vec<Group>) -> Groups {
        let mut groups = Groups { all: groups, spare: Vec::new() };
        groups.order();
        groups
    }

    fn order(&mut self) {
        sort(&mut self.all, |group| (group.retired_at.0, group.floor.0));
    }

    pub fn as_slice(&self) -> &[Group] {
        &self.all
    }

    /// Moves the pages that no pin sees to the pool, and returns their number.
    pub fn reclaim(&mut self, pins: &[u64], pool: &mut Pool) -> Result<u64> {
        let mut pages = 0;
        // The newest are the likeliest to go.
        for index in (0..self.all.len()).rev() {
            if Group::is_free(self.all[index].floor, self.all[index].retired_at, pins) {
                let mut extents = self.all.remove(index).extents;
                pages += pool.add_all(&extents)?;
                extents.clear();
                keep_spare(&mut self.spare, extents);
            }
        }
        Ok(pages)
    }

    /// Joins groups that the same pins can see. They stay alike, since any later pin is at or past them all.
    pub fn join_alike(&mut self, pins: &[u64]) -> Result<()> {
        if self.all.len() < 2 {
            return Ok(());
        }
        let pins_below = |group: &Group| pins_below(group.retired_at.0, pins);
        let mut result = Ok(());
        sort(&mut self.all, by_floor);
        self.all.dedup_by(|later, kept| {
            let is_alike = later.floor == kept.floor && pins_below(later) == pins_below(kept);
            if is_alike {
                kept.retired_at = later.retired_at;
                kept.extents.append(&mut later.extents);
                keep_spare(&mut self.spare, std::mem::take(&mut later.extents));
                result = coalesce(&mut kept.extents).and(result.clone());
            }
            is_alike
        });
        self.order();
        result
    }

    /// Returns the extents of a group, and creates the group if necessary. They may be out of order until [`tidy`](Self::tidy).
    #[inline]
    pub fn list(&mut self, floor: CommitId, retired_at: CommitId) -> &mut Vec<Extent> {
        let found =
            self.all.binary_search_by_key(&(retired_at, floor), |group| (group.retired_at, group.floor));
        let index = found.unwrap_or_else(|index| {
            self.all
                .insert(index, Group { floor, retired_at, extents: self.spare.pop().unwrap_or_default() });
            index
        });
        &mut self.all[index].extents
    }

    pub fn tidy(&mut self, retired_at: CommitId) -> Result<()> {
        let mut newest = self.all.iter_mut().rev().take_while(|group| group.retired_at == retired_at);
        newest.try_for_each(|group| coalesce(&mut group.extents))
    }

    #[inline]
    pub fn fit_inline(&self) -> bool {
        self.all.len() <= MAX_GROUPS
            && self.all.iter().map(|group| group.extents.len()).sum::<usize>() <= MAX_GROUP_EXTENTS
    }

    pub fn are_many(&self) -> bool {
        self.all.len() > MAX_GROUPS / 3
    }

    /// Removes and returns enough groups for the rest to fit the meta page for some commits to come. Groups that only the head
    /// pins stay if they can, since the next commit is likely to reclaim them.
    pub fn take_excess(&mut self, pins: &[u64], head: CommitId) -> Vec<Group> {
        let (mut groups, mut extents) = (0, 0);
        sort(&mut self.all, |group| (group.extents.len() as u64, 0));
        let mut excess = Vec::from_iter(self.all.extract_if(.., |group| {
            let stays = group.retired_at > head
                && Group::is_free(group.floor, head, pins)
                && groups < MAX_GROUPS / 2
                && extents + group.extents.len() <= MAX_GROUP_EXTENTS;
            if stays {
                (groups, extents) = (groups + 1, extents + group.extents.len());
            }
            !stays
        }));
        self.order();
        self.all.shrink_to(2 * MAX_GROUPS);
        sort(&mut excess, by_floor);
        excess
    }
}

#[inline]
fn keep_spare(spare: &mut Vec<Vec<Extent>>, list: Vec<Extent>) {
    if list.capacity() <= MAX_GROUP_EXTENTS && spare.len() < MAX_GROUPS {
        spare.push(list);
    }
}
