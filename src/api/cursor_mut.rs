//! Changing a table while moving about in it.

use std::fmt;
use std::marker::PhantomData;

use super::codec::{Codec, Scratch};
use super::context::{Entry, encoded, encoded_pair, purpose_of_values, storable_pair};
use super::cursor::{Mover, moves};
use super::def::Types;
use super::table::View;
use super::{Multi, Unique};
use crate::error::{Error, Result};
use crate::tree::{self, Point, Position, Value};
use crate::txn::{Editor, Put};

/// A [`Cursor`](crate::Cursor) that can change its table. What a move gives is lent until the next call.
///
/// A delete leaves it in the gap where the entry was, so a loop in either direction meets every other entry once.
///
/// ```
/// # use mdbx_store::{TableDef, codec::Str};
/// # let dir = tempfile::tempdir()?;
/// # let env = mdbx_store::Env::open(&dir)?;
/// # let mut txn = env.write()?;
/// let mut lives = txn.table_mut(TableDef::<Str, u8>::new("lives"))?;
/// lives.put("cat", 9)?;
/// lives.put("fly", 1)?;
///
/// let mut cursor = lives.cursor_mut()?;
/// while let Some((_, left)) = cursor.next()? {
///     if left > 1 { cursor.replace(left - 1)? } else { cursor.delete()? };
/// }
/// assert_eq!(lives.get_many(["cat", "fly"])?, [Some(8), None]);
/// # Ok::<(), mdbx_store::Error>(())
/// ```
pub struct CursorMut<'t, K, V, M = Unique> {
    editor: Editor<'t>,
    position: Position,
    types: Types<K, V, M>,
}

moves!(CursorMut, 's, 's);

impl<'t, K: Codec, V: Codec, M> CursorMut<'t, K, V, M> {
    pub(super) fn new(editor: Editor<'t>) -> Self {
        CursorMut { editor, position: Position::default(), types: PhantomData }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn go<'s>(
        &'s mut self,
        step: impl FnOnce(&mut Mover<'s, &'s mut Position>) -> Result<bool>,
    ) -> Result<Option<Entry<'s, K, V>>> {
        // It is made in place, since moving it would take longer than most steps.
        let View { tree, context, missing } = View::of(&self.editor)?;
        let mut mover = Mover { cursor: tree::Cursor::blank(tree, &mut self.position), context, missing };
        mover.go::<K, V>(|mover| mover.cursor.reenter().and_then(|()| step(mover)))
    }

    /// Does what [`TableMut::put`](crate::TableMut::put) does, and goes to the entry. After an error the
    /// cursor is where it was.
    pub fn put(&mut self, key: K::In<'_>, value: V::In<'_>) -> Result<()> {
        let purpose = purpose_of_values(self.editor.layout());
        let put = |key: &[u8], value: &[u8]| {
            self.editor.put_and_go(&mut self.position, key, Value::Bytes(value), Put::Overwrite)
        };
        storable_pair::<K, V, _>(&key, &value, purpose, put)
            .map(drop)
            .map_err(|error| self.editor.label(error))
    }

    /// Replaces the value of the entry that the cursor is on, and stays on it. Gives `false` if it is on none.
    ///
    /// A duplicate must still sort between its neighbours, or this fails with
    /// [`ErrorKind::OutOfOrder`](crate::ErrorKind::OutOfOrder).
    pub fn replace(&mut self, value: V::In<'_>) -> Result<bool> {
        match V::encode(&value, &mut Scratch::with_purpose(purpose_of_values(self.editor.layout()))) {
            Ok(value) => self.editor.replace_current(&mut self.position, Value::Bytes(value)),
            Err(error) => Err(self.for_current_key(error)),
        }
        .map_err(|error| self.editor.label(error))
    }

    #[cold]
    fn for_current_key(&mut self, error: Error) -> Error {
        match self
            .editor
            .tree()
            .and_then(|tree| tree::Cursor::resume(tree, &mut self.position))
            .map(|at| at.key())
        {
            Ok(Some(key)) => error.for_key(key),
            _ => error,
        }
    }

    /// Deletes the entry that the cursor is on, and stays in its gap. Gives `false` if it is on none.
    pub fn delete(&mut self) -> Result<bool> {
        self.editor.remove_current(&mut self.position).map_err(|error| self.editor.label(error))
    }
}

impl<K, V, M> fmt::Debug for CursorMut<'_, K, V, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CursorMut").finish_non_exhaustive()
    }
}
