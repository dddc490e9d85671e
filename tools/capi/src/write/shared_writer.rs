//! The engine's writer, as a write transaction shares it with the read transactions that are nested in it.
//!
//! Those read its uncommitted pages, on any thread. While there is one, the parent refuses every call except to
//! begin another, to close a cursor and to end. So nothing changes under the readers.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};

use mdbx_store::raw::Writer;

use crate::code::Result;

/// The address of a nested read transaction. Only `txn`, which lists it here, knows its type.
type ReaderPtr = *mut c_void;

/// It lies apart from the rest of the parent, which is borrowed exclusively even for a call that it refuses.
#[derive(Default)]
pub struct SharedWriter {
    /// `None` between transactions.
    pub(super) writer: UnsafeCell<Option<Writer>>,
    readers: Mutex<Vec<ReaderPtr>>,
    has_readers: AtomicBool,
}

// SAFETY: the writer is `Send` and `Sync`, and is changed only while there is no reader. The list is locked.
unsafe impl Send for SharedWriter {}
// SAFETY: as above.
unsafe impl Sync for SharedWriter {}
const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<Writer>();
};

impl SharedWriter {
    #[inline]
    pub fn has_readers(&self) -> bool {
        self.has_readers.load(Acquire)
    }

    fn readers(&self) -> MutexGuard<'_, Vec<ReaderPtr>> {
        self.readers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lists the reader that `make` gives. Only one `make` runs at a time, and is told whether it is the first.
    pub fn add_reader(&self, make: impl FnOnce(bool) -> Result<ReaderPtr>) -> Result<ReaderPtr> {
        let mut readers = self.readers();
        let reader = make(readers.is_empty())?;
        readers.push(reader);
        self.has_readers.store(true, Release);
        Ok(reader)
    }

    /// It may have been taken off the list already.
    pub fn remove_reader(&self, reader: *const c_void) {
        let mut readers = self.readers();
        if let Some(index) = readers.iter().rposition(|&listed| listed.cast_const() == reader) {
            readers.swap_remove(index);
        }
        self.has_readers.store(!readers.is_empty(), Release);
    }

    pub fn take_readers(&self) -> Vec<ReaderPtr> {
        let mut readers = self.readers();
        self.has_readers.store(false, Release);
        std::mem::take(&mut readers)
    }
}
