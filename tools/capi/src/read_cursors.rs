//! The list of a read transaction's open cursors, so that `mdb_txn_reset` can [bookmark](crate::bookmark) them.
//!
//! A read cursor may be closed or renewed on any thread, even after its transaction has ended. So the list has a
//! lock, and the cursors share its ownership with the transaction.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::bookmark::Bookmark;
use crate::cursor_flags::CursorFlags;
use crate::lmdb_cursor::LmdbCursor;

/// Counts the events in a read transaction that make a cursor out of date.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Generation {
    /// Changes when borrows end.
    pub resets: u64,
    /// Changes when a comparator is set.
    pub orders: u64,
}

/// The part of a read cursor that a reset of its transaction uses.
pub struct Place {
    /// `lmdb_cursor` may be used only while the transaction has this generation.
    pub generation: Generation,
    pub lmdb_cursor: LmdbCursor<'static>,
    /// Where `lmdb_cursor` was when the transaction was last reset.
    pub bookmark: Bookmark,
}

#[derive(Default)]
pub struct ReadCursors(Arc<Mutex<List>>);

#[derive(Default)]
struct List {
    cursors: Vec<Option<Member>>,
    /// The indexes in `cursors` that hold `None`.
    vacant: Vec<usize>,
}

struct Member(*mut Place);

// SAFETY: the list only stores the pointer. Whoever follows it answers for that.
unsafe impl Send for Member {}

/// A cursor's entry in a list. Dropping it takes the cursor off.
pub struct Registration(ReadCursors, usize);

impl ReadCursors {
    #[inline]
    fn list(&self) -> MutexGuard<'_, List> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn register(&self, cursor: *mut Place) -> Registration {
        let mut list = self.list();
        let index = list.vacant.pop().unwrap_or(list.cursors.len());
        match list.cursors.get_mut(index) {
            Some(place) => *place = Some(Member(cursor)),
            None => list.cursors.push(Some(Member(cursor))),
        }
        Registration(ReadCursors(self.0.clone()), index)
    }

    /// Bookmarks each cursor before a reset. One that has not moved since the previous reset keeps its old bookmark.
    ///
    /// # Safety
    /// `generation` and `commit` are those of the transaction that owns the list, and its snapshot is not yet released.
    #[inline]
    pub unsafe fn save_places(&self, generation: Generation, commit: u64) {
        if Arc::strong_count(&self.0) == 1 {
            return;
        }
        for member in self.list().cursors.iter().flatten() {
            // SAFETY: a listed cursor is live, and only a close or a renewal may come from another thread. Those leave
            // the list before they touch the place. The generation shows that the cursor's borrows hold.
            let place = unsafe { &mut *member.0 };
            if place.generation.resets == generation.resets
                && !place.lmdb_cursor.flags.has(CursorFlags::BOOKMARKED)
            {
                place.bookmark.save(&place.lmdb_cursor, commit);
            }
        }
    }
}

impl Registration {
    #[inline]
    pub fn is_in(&self, list: &ReadCursors) -> bool {
        Arc::ptr_eq(&self.0.0, &list.0)
    }
}

impl Drop for Registration {
    #[inline]
    fn drop(&mut self) {
        let mut list = self.0.list();
        list.cursors[self.1] = None;
        list.vacant.push(self.1);
    }
}
