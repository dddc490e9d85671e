//! The open cursors of a read transaction, so that a reset can save their places.
//!
//! A read cursor may be closed or renewed on any thread, even after its transaction has ended. So the list has a
//! lock, and the cursors share its ownership with the transaction.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::bookmark::Bookmark;
use crate::mark::Mark;
use crate::walker::Walker;

/// Counts the events in a read transaction that make a cursor out of date.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    /// Moves when borrows end.
    pub resets: u64,
    /// Moves when a comparator is set.
    pub orders: u64,
}

/// The part of a read cursor that a reset of its transaction uses.
pub struct Place {
    /// `walker` may be used only while the transaction has this stamp.
    pub stamp: Stamp,
    pub walker: Walker<'static>,
    /// Where `walker` was when the transaction was last reset.
    pub bookmark: Bookmark,
}

#[derive(Default)]
pub struct Roster(Arc<Mutex<List>>);

#[derive(Default)]
struct List {
    cursors: Vec<Option<Member>>,
    /// The indexes in `cursors` that hold `None`.
    vacant: Vec<usize>,
}

struct Member(*mut Place);

// SAFETY: the list only stores the pointer. Whoever follows it answers for that.
unsafe impl Send for Member {}

/// A cursor's place in a roster. Dropping it takes the cursor off.
pub struct Enrolment(Roster, usize);

impl Roster {
    #[inline]
    fn list(&self) -> MutexGuard<'_, List> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn enrol(&self, cursor: *mut Place) -> Enrolment {
        let mut list = self.list();
        let index = list.vacant.pop().unwrap_or(list.cursors.len());
        match list.cursors.get_mut(index) {
            Some(place) => *place = Some(Member(cursor)),
            None => list.cursors.push(Some(Member(cursor))),
        }
        Enrolment(Roster(self.0.clone()), index)
    }

    /// Bookmarks each cursor before a reset. One that has not moved since the previous reset keeps its old bookmark.
    ///
    /// # Safety
    /// `stamp` and `commit` are those of the transaction that owns the list, and its snapshot is not yet released.
    #[inline]
    pub unsafe fn save_places(&self, stamp: Stamp, commit: u64) {
        if Arc::strong_count(&self.0) == 1 {
            return;
        }
        for member in self.list().cursors.iter().flatten() {
            // SAFETY: a listed cursor is live, and only a close or a renewal may come from another thread. Those leave
            // the list before they touch the place. The stamp shows that the cursor's borrows hold.
            let place = unsafe { &mut *member.0 };
            if place.stamp.resets == stamp.resets && !place.walker.mark.has(Mark::BOOKMARKED) {
                place.bookmark.save(&place.walker, commit);
            }
        }
    }
}

impl Enrolment {
    #[inline]
    pub fn is_in(&self, roster: &Roster) -> bool {
        Arc::ptr_eq(&self.0.0, &roster.0)
    }
}

impl Drop for Enrolment {
    #[inline]
    fn drop(&mut self) {
        let mut list = self.0.list();
        list.cursors[self.1] = None;
        list.vacant.push(self.1);
    }
}
