//! The thread that syncs deferred commits now and then. It starts with the first of them.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use super::Store;

#[derive(Default)]
pub struct Timer(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Idle,
    /// Dropping the sender ends the thread.
    Running(Sender<()>, JoinHandle<()>),
    Stopped,
}

impl Timer {
    /// Gives `false` if it has been stopped for good.
    pub fn start(&self, store: &Arc<Store>, interval: Duration) -> io::Result<bool> {
        let mut state = self.0.lock();
        if let State::Idle = *state {
            let (store, (sender, receiver)) = (Arc::downgrade(store), mpsc::channel());
            let interval = interval.max(Duration::from_millis(1));
            let run = move || {
                // A failed sync poisons the environment, and so is reported by the next write.
                while receiver.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                    Weak::upgrade(&store).map(|store| store.sync());
                }
            };
            *state =
                State::Running(sender, thread::Builder::new().name("mdbx-store-sync".into()).spawn(run)?);
        }
        Ok(matches!(*state, State::Running(..)))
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
