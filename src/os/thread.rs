//! Starting threads.

use std::io;
use std::thread::{Builder, JoinHandle};

/// Starts a thread. `run` is boxed so that the code of `std` that starts one is compiled only once.
pub fn spawn(name: &str, run: Box<dyn FnOnce() + Send>) -> io::Result<JoinHandle<()>> {
    Builder::new().name(name.into()).spawn(run)
}
