//! The thread that syncs deferred commits now and then, and makes checkpoints. It starts when there is first such work.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Store;
use crate::os::{self, Mutex};

#[derive(Default)]
pub struct Timer(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Idle,
    /// A message asks for a checkpoint. Dropping the sender ends the thread.
    Running(SyncSender<()>, JoinHandle<()>),
    Stopped,
}

impl Timer {
    /// Gives `false` if it has been stopped for good.
    pub fn start(&self, store: &Arc<Store>) -> io::Result<bool> {
        let mut state = self.0.lock();
        if let State::Idle = *state {
            let interval = store.config.sync_interval.unwrap_or(Duration::MAX).max(Duration::from_millis(1));
            let (store, (sender, receiver)) = (Arc::downgrade(store), mpsc::sync_channel(1));
            // A failed sync poisons the environment, and so is reported by the next write.
            let run = move || {
                let mut last_sync = Instant::now();
                loop {
                    match receiver.recv_timeout(interval.saturating_sub(last_sync.elapsed())) {
                        Ok(()) => drop(Weak::upgrade(&store).map(|store| store.checkpoint_ahead())),
                        Err(RecvTimeoutError::Timeout) => {
                            Weak::upgrade(&store).map(|store| store.sync());
                            last_sync = Instant::now();
                        }
                        Err(RecvTimeoutError::Disconnected) => return,
                    }
                }
            };
            *state = State::Running(sender, os::spawn_unnoticed("mdbx-store-sync", run)?);
        }
        Ok(matches!(*state, State::Running(..)))
    }

    /// Where there can be no thread, the commit that finds the log full makes the checkpoint.
    pub fn ask_for_checkpoint(&self, store: &Arc<Store>) {
        let _ = self.start(store);
        if let State::Running(sender, _) = &*self.0.lock() {
            // It fails if the thread has been asked already.
            let _ = sender.try_send(());
        }
    }

    /// Waits for a sync that is under way, and tells whether the timer was running.
    pub fn stop(&self) -> bool {
        let state = std::mem::replace(&mut *self.0.lock(), State::Stopped);
        let State::Running(sender, thread) = state else { return false };
        drop(sender);
        if thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
        true
    }
}
