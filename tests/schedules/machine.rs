//! A database cut down to what the protocols protect: a lock table, and one page for each commit.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::Relaxed;
use loom::thread::{self, JoinHandle};

use crate::atomic::{AtomicU64, FAULT, Fault};
use crate::table::{HeadVersion, LockTable, words_for};

const COMMITS: usize = 6;

pub struct Machine {
    pub table: LockTable<Vec<AtomicU64>>,
    /// That of commit 1.
    first: HeadVersion,
    /// Loom would try fewer schedules if the writer read the head from the lock table just before it stores the next.
    last: Mutex<HeadVersion>,
    /// Set when the writer finds no pin on the commit. Plain, so that only the lock table orders it.
    is_reused: [AtomicBool; COMMITS],
}

/// Differs from commit to commit in both its length and its bytes.
pub fn record_of(id: u64) -> Vec<u8> {
    vec![id as u8 + 1; id as usize + 1]
}

impl Machine {
    /// At commit 1, with commit 0 durable.
    pub fn new(slots: usize) -> Arc<Machine> {
        let words = words_for(slots);
        let table = LockTable(std::iter::repeat_with(AtomicU64::default).take(words).collect());
        let first = table.head().publish(table.head().version(), 1, &record_of(1));
        Arc::new(Machine { first, last: Mutex::new(first), table, is_reused: Default::default() })
    }

    pub fn spawn<T: 'static>(self: &Arc<Self>, work: impl FnOnce(&Machine) -> T + 'static) -> JoinHandle<T> {
        let machine = self.clone();
        thread::spawn(move || work(&machine))
    }

    pub fn publish(&self, id: u64) {
        self.publish_record(id, &record_of(id));
    }

    pub fn publish_record(&self, id: u64, record: &[u8]) {
        let last = *self.last.lock().unwrap();
        let version = self.table.head().publish(last, id, record);
        *self.last.lock().unwrap() = version;
    }

    /// What a writer does as it begins.
    pub fn reuse_unpinned(&self) {
        let mut pins = Vec::new();
        self.table.pins(&mut pins, |_| ());
        self.reuse_all_but(&pins);
    }

    /// The greatest pin is the tip.
    pub fn reuse_all_but(&self, pins: &[u64]) {
        for id in (0..*pins.iter().max().unwrap()).filter(|id| !pins.contains(id)) {
            self.is_reused[id as usize].store(true, Relaxed);
        }
    }

    pub fn assert_intact(&self, id: u64) {
        assert!(!self.is_reused[id as usize].load(Relaxed), "a page in use was reused");
    }

    /// Gives the reader slot and the commit. A reader that has the record of `known`, commit 1, does not copy it again.
    pub fn begin_read(&self, owner: u16, known: Option<u64>) -> Option<(usize, u64)> {
        let mut record = known.map(record_of).unwrap_or_default();
        let (slot, version) =
            self.table.readers().pin(&self.table.head(), owner, 0, known.map(|_| self.first), &mut record)?;
        let id = version.id();
        assert!(record == record_of(id), "the record is not that of the pinned commit");
        Some((slot, id))
    }

    /// Pins the head as a sync does.
    pub fn begin_sync(&self) -> u64 {
        let mut record = Vec::new();
        let id = self.table.sync_state().pin(&self.table.head(), &mut record);
        assert!(record == record_of(id), "the record is not that of the pinned commit");
        id
    }
}

fn explore_up_to([quick, long]: [usize; 2], model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound =
        Some(if std::env::var("MDBX_STORE_LONG").as_deref() == Ok("1") { long } else { quick });
    builder.check(model);
}

/// Runs `model` under every schedule with up to two preemptions, or four in the long run.
pub fn explore(model: impl Fn() + Send + Sync + 'static) {
    explore_up_to([2, 4], model);
}

/// Like [`explore`] with half as many, for three threads that sleep. Those change places often without a preemption.
pub fn explore_less(model: fn()) {
    explore_up_to([1, 2], model);
}

/// Explores a model in which someone dies after no step, after one, and so on. The model returns whether it came to that.
pub fn explore_deaths(model: fn(usize) -> bool) {
    thread_local!(static HAS_DIED: Cell<bool> = const { Cell::new(false) });
    for steps in 0.. {
        explore(move || HAS_DIED.set(model(steps) | HAS_DIED.get()));
        if !HAS_DIED.replace(false) {
            return assert!(steps > 0);
        }
    }
}

/// Requires that some schedule of a broken protocol fails in the given way.
pub fn assert_caught(fault: Option<Fault>, model: fn(), expected: &str) {
    FAULT.set(fault);
    assert_fails(|| explore(model), expected);
    FAULT.set(None);
}

pub fn assert_fails(exploration: impl FnOnce(), expected: &str) {
    let failure = panic::catch_unwind(AssertUnwindSafe(exploration)).expect_err("no schedule failed");
    assert_eq!(failure.downcast_ref::<&str>(), Some(&expected));
}
