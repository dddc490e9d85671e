//! Changes that are made at a cursor, and leave it in place.

use super::{Editor, Put};
use crate::error::{ErrorKind, Result};
use crate::tree::{Cursor, Hit, Path, Point, Position, Value};
use crate::wal::Change;

impl Editor<'_> {
    /// Stores an entry, goes to it, and returns whether it is new. After an error the position is as it was.
    pub fn put_and_go(
        &mut self,
        position: &mut Position,
        key: &[u8],
        value: Value<'_>,
        mode: Put,
    ) -> Result<bool> {
        self.prepare_at(position)?;
        let depth = self.depth();
        if let Value::Bytes(value) = value
            && let Some(path) = self.try_push(key, value)
        {
            position.go_to(path, depth);
            return Ok(true);
        }
        let (mut reached, may_be_near) = (position.clone(), position.is_placed() && mode != Put::Append);
        let is_new = reached.change(true, |path| {
            let near = if may_be_near { self.view().seek_nearby(path, key, value.bytes())? } else { None };
            match near {
                Some(hit) => self.put_found(path, hit, key, value, mode),
                None => self.put_through(path, key, value, mode),
            }
        })?;
        *position = reached;
        Ok(is_new)
    }

    /// Adds a duplicate and goes to it, unless its key has one that is not below it. Returns `None` if it did not, and
    /// otherwise whether the key is known to have other duplicates.
    #[cfg(feature = "unstable")]
    pub fn append_value(
        &mut self,
        position: &mut Position,
        key: &[u8],
        value: &[u8],
    ) -> Result<Option<bool>> {
        self.prepare_at(position)?;
        let (tree, mut gap) = (self.view(), position.clone());
        let (hit, is_at_end) = gap.change(false, |path| {
            if position.is_placed()
                && let Some(hit) = tree.seek_nearby(path, key, value)?
            {
                return Ok((hit, false));
            }
            if self.table.ascending
                && let Some(hit) = tree.seek_past_last(path, key, value)?
            {
                return Ok((hit, true));
            }
            Ok((tree.seek(path, Point::before_value(key, value))?, false))
        })?;
        let is_last = match hit {
            _ if is_at_end => true,
            Hit::Entry => false,
            Hit::Key if tree.is_after_key(gap.path())? => true,
            Hit::Nothing if gap.path().is_inside(&tree)? => true,
            _ => {
                let mut probe = Cursor::resume(tree, gap.clone())?;
                probe.next()?;
                probe.key().is_none_or(|next| tree.orders().keys.compare(key, next).is_ne())
            }
        };
        if !is_last {
            return Ok(None);
        }
        self.table.ascending = is_at_end || tree.is_in_last_cell(gap.path());
        gap.change(true, |path| self.put_at(path, hit, key, Value::Bytes(value)))?;
        *position = gap;
        Ok(Some(hit == Hit::Key))
    }

    /// Returns `false` if the position is on no entry.
    pub fn remove_current(&mut self, position: &mut Position) -> Result<bool> {
        self.prepare_at(position)?;
        if !position.is_on_entry() {
            return Ok(false);
        }
        position.change(false, |path| self.remove_at(path)).map(|()| true)
    }

    /// Returns `false` if the position is on no entry.
    pub fn replace_current(&mut self, position: &mut Position, value: Value<'_>) -> Result<bool> {
        self.prepare_at(position)?;
        let cursor = Cursor::resume(self.tree()?, &mut *position)?;
        let Some(key) = cursor.key().map(<[u8]>::to_vec) else { return Ok(false) };
        self.replace_at(position, &key, value).map(|()| true)
    }

    /// The position is on an entry whose key equals `key`. The caller has called `prepare_at`.
    pub fn replace_at(&mut self, position: &mut Position, key: &[u8], value: Value<'_>) -> Result<()> {
        debug_assert!(position.is_on_entry());
        match value {
            Value::Bytes(value) if self.layout().multi => self.replace_duplicate(position, key, value),
            _ => position.change(true, |path| self.put_at(path, Hit::Entry, key, value)),
        }
    }

    fn replace_duplicate(&mut self, position: &mut Position, key: &[u8], value: &[u8]) -> Result<()> {
        let tree = self.view();
        let (mut before, mut after) =
            (Cursor::resume(tree, position.clone())?, Cursor::resume(tree, position.clone())?);
        let order = tree.orders().values;
        if before.prev_value()? && order.compare(value, before.value()?).is_le()
            || after.next_value()? && order.compare(value, after.value()?).is_ge()
        {
            return Err(ErrorKind::OutOfOrder.into());
        }
        let mut probe: Cursor<'_> = Cursor::new(tree);
        let hit = probe.seek_gap(Point::before_value(key, value))?;
        if probe.position().is_in_leaf_of(position) {
            return position.change(true, |path| self.put_at(path, Hit::Entry, key, Value::Bytes(value)));
        }
        // The new value lies across a separator from the old one.
        let (old, new, mut path) =
            (tree.rank(position.path())?, probe.rank()?, probe.position().path().clone());
        if hit == Hit::Entry || !(old..=old + 1).contains(&new) {
            // The comparator contradicts itself.
            return Err(ErrorKind::OutOfOrder.into());
        }
        self.put_at(&mut path, hit, key, Value::Bytes(value))?;
        // Nothing from here on may refuse, so it goes by ranks and not by the comparator.
        let rank = if new == old { old + 1 } else { old };
        self.change(Change::Remove { rank, count: 1 }, |tree| {
            let mut path = Path::default();
            tree.view().seek_rank(&mut path, rank)?;
            tree.remove_at(&mut path)?;
            position.change(true, |path| tree.view().seek_rank(path, old))
        })
    }
}
