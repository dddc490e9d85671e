//! The open cursors of a read transaction, so that a reset can save their places.
//!
//! A read cursor may be closed or renewed on any thread, even after its transaction has ended. So the list has a
//! lock, and the cursors share its ownership with the transaction.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::cursor::Cursor;

#[derive(Default)]
pub struct Roster(Arc<Mutex<List>>);

#[derive(Default)]
struct List {
    cursors: Vec<Option<Member>>,
    /// The indexes in `cursors` that hold `None`.
    vacant: Vec<usize>,
}

struct Member(*mut Cursor);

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
    pub fn enrol(&self, cursor: *mut Cursor) -> Enrolment {
        let mut list = self.list();
        let index = list.vacant.pop().unwrap_or(list.cursors.len());
        match list.cursors.get_mut(index) {
            Some(place) => *place = Some(Member(cursor)),
            None => list.cursors.push(Some(Member(cursor))),
        }
        Enrolment(Roster(self.0.clone()), index)
    }

    /// Calls `visit` with each cursor. None can leave the roster meanwhile.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(*mut Cursor)) {
        if Arc::strong_count(&self.0) > 1 {
            self.list().cursors.iter().flatten().for_each(|member| visit(member.0));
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
