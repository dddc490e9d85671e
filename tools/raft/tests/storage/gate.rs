//! Holds a database in its syncs.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use mdbx_store::Options;

use crate::watched_disk::{Call, watched};

#[derive(Default)]
struct Position {
    is_shut: bool,
    is_holding: bool,
    syncs: usize,
}

/// Dropping it opens it, so that a failed test does not hang.
#[derive(Default)]
pub struct Gate(Arc<(Mutex<Position>, Condvar)>);

impl Gate {
    pub fn options(&self) -> Options {
        let shared = self.0.clone();
        let options = watched(move |call, _| {
            if call == Call::Sync {
                let mut position = shared.0.lock().unwrap();
                position.syncs += 1;
                position.is_holding = position.is_shut;
                drop(shared.1.wait_while(position, |position| position.is_shut));
            }
            Ok(())
        });
        options.sync_interval(None)
    }

    pub fn shut(&self) {
        *self.0.0.lock().unwrap() = Position { is_shut: true, is_holding: false, syncs: 0 };
    }

    pub fn open(&self) {
        self.0.0.lock().unwrap().is_shut = false;
        self.0.1.notify_all();
    }

    /// Since it was shut.
    pub fn syncs(&self) -> usize {
        self.0.0.lock().unwrap().syncs
    }

    pub async fn until_holding(&self) {
        until(|| self.0.0.lock().unwrap().is_holding).await
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.open();
    }
}

pub async fn until(mut is_so: impl FnMut() -> bool) {
    for _ in 0..30_000 {
        if is_so() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    panic!("it never happened");
}

/// Runs `future` for a while, and drops it. It must not finish.
pub async fn assert_waits(future: impl Future) {
    assert!(tokio::time::timeout(Duration::from_millis(100), future).await.is_err(), "it did not wait");
}
