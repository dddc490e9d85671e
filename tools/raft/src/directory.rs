//! The right to change a node's directory.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{io, thread};

use mdbx_store::{Env, Result};
use openraft::{LogIdOptionExt, RaftTypeConfig};

use crate::state::read_applied;

/// How long opening waits for an earlier owner, which closes in the background.
const PATIENCE: Duration = Duration::from_secs(5);

/// A node's databases. They are closed before the lock is released, so that the next owner finds them at rest.
#[derive(Debug)]
pub struct Directory {
    pub log: Env,
    pub state: Env,
    /// The state again, for snapshots. It verifies each page as it is read, however often that was done before,
    /// so that damage is not sent to other nodes under a new checksum.
    pub verified_state: Env,
    /// The state on disk is known to include the entries below this index.
    durable_end: AtomicU64,
    _lock: Lock,
}

#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl Lock {
    /// Creates the directory if need be. Two nodes on one log could vote twice in a term.
    pub fn take(dir: &Path) -> io::Result<Lock> {
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", dir.display()));
        fs::create_dir_all(dir).map_err(named)?;
        let file = File::options().create(true).append(true).open(dir.join("lock")).map_err(named)?;
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            match file.try_lock() {
                Ok(()) => return Ok(Lock { _file: file }),
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(2)),
                Err(TryLockError::Error(error)) => return Err(named(error)),
            }
        }
        Err(named(io::Error::new(io::ErrorKind::ResourceBusy, "another node is using this directory")))
    }
}

impl Directory {
    pub fn new(lock: Lock, log: Env, state: Env, verified_state: Env) -> Directory {
        Directory { log, state, verified_state, durable_end: AtomicU64::new(0), _lock: lock }
    }

    /// Syncs the state, unless it is known to be on disk through the entry at `index`.
    pub fn make_durable<C: RaftTypeConfig>(&self, index: u64) -> Result<()> {
        if self.durable_end.load(SeqCst) <= index {
            let end = read_applied::<C>(&*self.state.read()?)?.last_log_id.next_index();
            self.state.sync()?;
            self.durable_end.fetch_max(end, SeqCst);
        }
        Ok(())
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // A failure loses nothing: the log is durable already, and has whatever the state on disk lacks.
        _ = self.log.clone().close();
        _ = self.state.clone().close();
    }
}
