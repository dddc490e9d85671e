//! Inserting at a rank, which is how a replay makes a put in a custom order without its comparator.

use super::{Hit, Path, TreeMut, Value};
use crate::error::Result;
use crate::page::{Child, Separator, Trend};

impl TreeMut {
    /// Adds an entry that belongs at `rank`. Returns `false`, and changes nothing, if it plainly does not.
    pub fn insert_at_rank(&mut self, rank: u64, key: &[u8], value: &[u8]) -> Result<bool> {
        if !self.may_belong_at(rank, key)? {
            return Ok(false);
        }
        let mut path = Path::default();
        self.view().seek_rank(&mut path, rank)?;
        if (1..self.record.entries()).contains(&rank) && (path.index(0), path.place) == (0, 0) {
            self.separate_before(&mut path, rank, (key, value))?;
            self.view().seek_rank(&mut path, rank)?;
        }
        let hit = self.join_duplicates(&mut path, key)?;
        self.put_at(&mut path, hit, key, Value::Bytes(value)).map(|()| true)
    }

    /// A key may not part the duplicates of another. Where separators are shortened, keys are in byte order and can be compared.
    fn may_belong_at(&self, rank: u64, key: &[u8]) -> Result<bool> {
        let tree = self.view();
        let key_at = |rank: Option<u64>| {
            let entry = rank
                .filter(|&rank| rank < tree.len())
                .map(|rank| tree.entry_to_separate(&mut Path::default(), rank));
            entry.transpose().map(|entry| entry.map(|(key, _)| key))
        };
        if rank > tree.len() {
            return Ok(false);
        }
        let (before, after) = (key_at(rank.checked_sub(1))?, key_at(Some(rank))?);
        let is_in_order = before.is_none_or(|before| before <= key) && after.is_none_or(|after| key <= after);
        let is_repeated = before == Some(key) || after == Some(key);
        Ok((self.shape.whole_keys || is_in_order)
            && if is_repeated { self.shape.multi } else { before.is_none() || before != after })
    }

    /// `path` is at the start of a leaf. Only a comparator could tell on which side of the separator there the entry belongs.
    /// So it goes to this leaf, and the separator is replaced by one that lies just below it.
    fn separate_before(&mut self, path: &mut Path, rank: u64, entry: (&[u8], &[u8])) -> Result<()> {
        let level = (1..self.record.depth.into()).find(|&level| path.index(level) > 0);
        let level = level.ok_or_else(|| path.steps[0].malformed())?;
        self.make_path_dirty(path, level)?;
        let (tree, position) = (self.view(), path.index(level));
        let (parent, left) =
            (tree.branch_at(path, level)?, tree.entry_to_separate(&mut Path::default(), rank - 1)?);
        let (before, after) = parent
            .link(position - 1)
            .zip(parent.link(position))
            .ok_or_else(|| path.steps[level].malformed())?;
        let children = vec![
            Child::new(Separator::default(), before),
            Child::new(Separator::between(self.shape, left, entry), after),
        ];
        self.replace_children(path, level, position - 1..position + 1, children, Trend::Scattered)
    }

    /// Moves `path` into the key's duplicate block, if its leaf has one on either side.
    fn join_duplicates(&self, path: &mut Path, key: &[u8]) -> Result<Hit> {
        if !self.shape.multi || self.record.depth == 0 {
            return Ok(Hit::Nothing);
        }
        let (leaf, index) = (self.view().leaf_at(path)?, path.index(0));
        let has_key = |&index: &usize| leaf.cell(index).is_some_and(|cell| cell.key == key);
        if has_key(&index) {
            return Ok(Hit::Key);
        }
        let Some(before) = index.checked_sub(1).filter(has_key) else { return Ok(Hit::Nothing) };
        path.place = leaf.entries_in(before..index).ok_or_else(|| path.steps[0].malformed())? as usize;
        path.steps[0].set_index(before);
        Ok(Hit::Key)
    }
}
