//! Moving about in a table.

use std::borrow::BorrowMut;
use std::fmt;
use std::marker::PhantomData;

use super::codec::Codec;
use super::context::{Context, Entry, decoded, encoded, encoded_pair};
use super::def::Types;
use super::table::{View, require_byte_order};
use super::{Multi, Unique};
use crate::error::Result;
use crate::page::OrderName;
use crate::tree::{self, Point, Position};
use crate::txn::Wanted;

/// A position in a table. Each move gives the entry that it ends on.
///
/// A new cursor is *unplaced*: `next` is `first` and `prev` is `last`. A failed seek, or running off either
/// end, leaves it in a *gap* between entries: `current` is `None`, and `next` and `prev` give the neighbours.
///
/// ```
/// # use mdbx_store::{TableDef, codec::Str};
/// # let dir = tempfile::tempdir()?;
/// # let env = mdbx_store::Env::open(&dir)?;
/// # const USERS: TableDef<u64, Str> = TableDef::new("users");
/// # let mut txn = env.write()?;
/// # txn.table_mut(USERS)?.put(1, "Ada")?;
/// # txn.table_mut(USERS)?.put(7, "Grace")?;
/// let mut cursor = txn.table(USERS)?.cursor()?;
/// assert_eq!(cursor.seek(2)?, Some((7, "Grace")));
/// assert_eq!(cursor.seek_exact(2)?, None);
/// assert_eq!(cursor.prev()?, Some((1, "Ada")));
/// # Ok::<(), mdbx_store::Error>(())
/// ```
pub struct Cursor<'t, K, V, M = Unique> {
    mover: Mover<'t, Position>,
    types: Types<K, V, M>,
}

/// The part of both cursors that moves.
#[derive(Clone)]
pub(super) struct Mover<'t, P> {
    pub cursor: tree::Cursor<'t, P>,
    pub context: Context<'t>,
    pub missing: OrderName,
}

impl<'t, P: BorrowMut<Position>> Mover<'t, P> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn go<K: Codec, V: Codec>(
        &mut self,
        step: impl FnOnce(&mut Self) -> Result<bool>,
    ) -> Result<Option<Entry<'t, K, V>>> {
        step(self)
            .and_then(|_| decoded::<K, V>(self.cursor.pair()?))
            .map_err(|error| self.context.label(error))
    }

    #[inline]
    pub fn searching(&mut self) -> Result<&mut tree::Cursor<'t, P>> {
        Wanted::require(&self.missing).map(|()| &mut self.cursor)
    }

    pub fn seek_leading(&mut self, key: &[u8], leading: &[u8]) -> Result<bool> {
        let cursor = self.searching()?;
        require_byte_order(cursor.tree().orders().values)?;
        let found =
            cursor.seek_in_key(Point::before_value(key, leading))? && cursor.value()?.starts_with(leading);
        if !found {
            cursor.leave_backwards();
        }
        Ok(found)
    }
}

/// Defines the moves on a type with a method `go`. Their results live for `$out`, and `self` is borrowed for `$own`.
macro_rules! moves {
    ($cursor:ident, $own:lifetime, $out:lifetime) => {
        #[allow(clippy::needless_lifetimes, clippy::should_implement_trait)]
        impl<'t, K: Codec, V: Codec, M> $cursor<'t, K, V, M> {
            /// The entry that the cursor is on.
            #[inline]
            pub fn current<$own>(&$own mut self) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|_| Ok(true))
            }

            /// Goes to the lowest entry.
            pub fn first<$own>(&$own mut self) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| at.cursor.first())
            }

            /// Goes to the highest entry.
            pub fn last<$own>(&$own mut self) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| at.cursor.last())
            }

            /// Goes to the entry with `index` entries before it.
            pub fn nth<$own>(&$own mut self, index: u64) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| at.cursor.nth(index))
            }

            /// Goes to the next entry.
            #[inline]
            pub fn next<$own>(&$own mut self) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| at.cursor.next())
            }

            /// Goes to the previous entry.
            #[inline]
            pub fn prev<$own>(&$own mut self) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| at.cursor.prev())
            }

            /// Goes to the first entry whose key is not below `key`.
            #[inline]
            pub fn seek<$own>(&$own mut self, key: K::In<'_>) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| encoded::<K, _>(&key, |key| at.searching()?.seek(Point::before(key))))
            }

            /// Goes to the first entry of `key`, or else to the gap where it would be.
            #[inline]
            pub fn seek_exact<$own>(&$own mut self, key: K::In<'_>) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| encoded::<K, _>(&key, |key| at.searching()?.seek_exact(Point::before(key))))
            }
        }

        #[allow(clippy::needless_lifetimes)]
        impl<'t, K: Codec, V: Codec> $cursor<'t, K, V, Multi> {
            /// Goes to the first duplicate of the next key. From a gap, it is the same as `next`.
            pub fn next_key<$own>(&$own mut self) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| at.cursor.next_key(!at.missing.is_set()))
            }

            /// Goes to the last duplicate of the previous key. From a gap, it is the same as `prev`.
            pub fn prev_key<$own>(&$own mut self) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| at.cursor.prev_key(!at.missing.is_set()))
            }

            /// Goes to the next duplicate of the current key, or else to the gap after its last. A cursor that
            /// is on no entry stays where it is.
            #[inline]
            pub fn next_value<$own>(&$own mut self) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| at.cursor.next_value())
            }

            /// Goes to the previous duplicate of the current key, or else to the gap before its first. A cursor
            /// that is on no entry stays where it is.
            #[inline]
            pub fn prev_value<$own>(&$own mut self) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| at.cursor.prev_value())
            }

            /// Goes to the first duplicate of the current key. A cursor that is on no entry stays where it is.
            pub fn first_value<$own>(&$own mut self) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| at.cursor.first_value(!at.missing.is_set()))
            }

            /// Goes to the last duplicate of the current key. A cursor that is on no entry stays where it is.
            pub fn last_value<$own>(&$own mut self) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| at.cursor.last_value(!at.missing.is_set()))
            }

            /// Goes to the first duplicate of `key` whose encoding starts with `leading`, or else to the gap
            /// where such a one would be. The duplicates must be in byte order.
            pub fn seek_value<$own>(&$own mut self, key: K::In<'_>, leading: impl AsRef<[u8]>) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| encoded::<K, _>(&key, |key| at.seek_leading(key, leading.as_ref())))
            }

            /// Goes to the first duplicate of `key` that is not below `value`, or else to the gap after its last.
            pub fn seek_value_from<$own>(&$own mut self, key: K::In<'_>, value: V::In<'_>) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| encoded_pair::<K, V, _>(&key, &value, |k, v| at.searching()?.seek_in_key(Point::before_value(k, v))))
            }

            /// Goes to exactly this duplicate, or else to the gap where it would be.
            pub fn seek_value_exact<$own>(&$own mut self, key: K::In<'_>, value: V::In<'_>) -> Result<Option<Entry<$out, K, V>>> {
                self.go(|at| encoded_pair::<K, V, _>(&key, &value, |k, v| at.searching()?.seek_exact(Point::before_value(k, v))))
            }
        }
    };
}
pub(super) use moves;

moves!(Cursor, 's, 't);

impl<'t, K: Codec, V: Codec, M> Cursor<'t, K, V, M> {
    #[inline]
    pub(super) fn new(view: &View<'t>) -> Self {
        Cursor {
            mover: Mover {
                cursor: tree::Cursor::new(view.tree),
                context: view.context,
                missing: view.missing,
            },
            types: PhantomData,
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn go(
        &mut self,
        step: impl FnOnce(&mut Mover<'t, Position>) -> Result<bool>,
    ) -> Result<Option<Entry<'t, K, V>>> {
        self.mover.go::<K, V>(step)
    }
}

impl<K, V, M> Clone for Cursor<'_, K, V, M> {
    fn clone(&self) -> Self {
        Cursor { mover: self.mover.clone(), types: PhantomData }
    }
}

impl<K, V, M> fmt::Debug for Cursor<'_, K, V, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor").field("key", &self.mover.cursor.key()).finish_non_exhaustive()
    }
}
