//! Keeps whatever may wait for the disk off the async runtime.

use std::ops::Deref;
use std::{io, thread};

use mdbx_store::{Error, ErrorKind, Result};

/// Starts `work` at once on a thread that may block. It runs to its end even if the future is dropped.
pub fn blocking<T: Send + 'static, F: FnOnce() -> Result<T> + Send + 'static>(
    work: F,
) -> impl Future<Output = io::Result<T>> + use<T, F> {
    let task = tokio::task::spawn_blocking(work);
    async { task.await?.map_err(to_io) }
}

/// The error that openraft asks for. It keeps the system's kind, and the store's error inside it.
pub fn to_io(error: Error) -> io::Error {
    let kind = match error.kind() {
        ErrorKind::Io(cause) => cause.kind(),
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, error)
}

/// A value that is dropped on a thread of its own: closing a database syncs it, and closing a large
/// temporary file frees its blocks.
#[derive(Debug)]
pub struct SlowDrop<T: Send + 'static>(Option<T>);

impl<T: Send> SlowDrop<T> {
    pub fn new(value: T) -> Self {
        SlowDrop(Some(value))
    }
}

impl<T: Send> Deref for SlowDrop<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes the value")
    }
}

impl<T: Send> Drop for SlowDrop<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        // If no thread can be had, the closure and its value are dropped here.
        _ = thread::Builder::new().name("raft-close".into()).spawn(move || drop(value));
    }
}
