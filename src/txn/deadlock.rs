//! Refusing a wait for the writer lock from inside a closure of `batch`, which holds that lock until it returns.
//!
//! Only there is it certain that the wait would never end. Any other write transaction may have been sent to another
//! thread, which will commit it.

use std::cell::RefCell;

use crate::error::{ErrorKind, Result};
use crate::os::{FileId, Generation};
use crate::store::Connection;

thread_local! {
    /// The databases whose closures this thread is in. They go by file, since two environments may be open on one.
    static ENTERED: RefCell<Vec<(FileId, Generation)>> = const { RefCell::new(Vec::new()) };
}

/// Marks this thread as being in a closure of `batch`, until it is dropped.
pub struct InClosure(());

impl InClosure {
    pub fn enter(connection: &Connection) -> InClosure {
        connection.note_writing_thread();
        // The list is gone only while the thread ends.
        let _ = ENTERED
            .try_with(|entered| entered.borrow_mut().push((connection.file_id(), Generation::current())));
        InClosure(())
    }

    /// Fails if this thread is in a closure of `batch` on the same file. A forked child holds none of its parent's locks.
    #[inline]
    pub fn refuse_wait(connection: &Connection) -> Result<()> {
        let is_own = |&(file, generation): &(FileId, Generation)| {
            file == connection.file_id() && !generation.is_inherited()
        };
        match ENTERED.try_with(|entered| entered.borrow().iter().any(is_own)) {
            Ok(true) => Err(ErrorKind::Deadlock.into()),
            _ => Ok(()),
        }
    }
}

impl Drop for InClosure {
    fn drop(&mut self) {
        let _ = ENTERED.try_with(|entered| entered.borrow_mut().pop());
    }
}
