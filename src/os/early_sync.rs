//! Syncing a large new file while it is still being written.
//!
//! A disk that caches writes may leave much of its work until it is asked to sync. Asking as the file grows lets that work
//! overlap the writer's, and leaves little for the last sync.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{DataFile, Facts, Mutex, spawn_unnoticed};

/// The file is synced whenever it has gained this many bytes.
const STEP: u64 = 32 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(5);

pub struct EarlySync {
    shared: Arc<Shared>,
    /// `None` if no thread could be started, which only makes the last sync longer.
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    is_stopped: AtomicBool,
    failure: Mutex<Option<io::Error>>,
}

impl EarlySync {
    pub fn start(file: &DataFile) -> EarlySync {
        let shared = Arc::<Shared>::default();
        let (file, own) = (file.clone(), shared.clone());
        let thread = spawn_unnoticed("mdbx-early-sync", move || *own.failure.lock() = own.run(&file).err());
        EarlySync { shared, thread: thread.ok() }
    }

    /// The caller must still sync the file. A sync that has failed is reported here, since the system reports it only once.
    pub fn finish(mut self) -> io::Result<()> {
        self.stop();
        self.shared.failure.lock().take().map_or(Ok(()), Err)
    }

    fn stop(&mut self) {
        self.shared.is_stopped.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

impl Drop for EarlySync {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    fn run(&self, file: &DataFile) -> io::Result<()> {
        let mut synced = 0;
        while !self.is_stopped.load(Relaxed) {
            match Facts::of(file.as_file())?.allocated {
                bytes if bytes >= synced + STEP => file.sync().map(|()| synced = bytes)?,
                _ => thread::park_timeout(LOOK_EVERY),
            }
        }
        Ok(())
    }
}
