//! Waiting for a group commit: nobody sleeps on while no leader is left to wake them.
//!
//! The steps are those of `store/group_sync.rs`, without the timeout that would hide a lost wake-up.

use std::sync::{Arc, Mutex};

use loom::thread::{self, Thread};

use crate::atomic::Ordering::SeqCst;
use crate::atomic::{AtomicU64, Fault, dies_after};
use crate::machine::{
    Machine, assert_caught, assert_fails, explore, explore_deaths, explore_less, record_of,
};

const LOST: &str = "a commit sleeps, and nobody is left to wake it";
const DEAD: u16 = 9;

#[derive(Clone, Copy, PartialEq)]
enum Mistake {
    /// A leader wakes only those whom it covered.
    CallsNobody,
    /// One who was called to lead, and has no need to, just leaves.
    KeepsTheCall,
    /// A leader serves the gates before it stops leading.
    WakesEarly,
}

struct Sleeper {
    word: usize,
    thread: Thread,
}

/// The system's list of sleepers. Loom changes threads only at its own operations, so each use of this is one step.
#[derive(Default)]
struct Kernel {
    sleepers: Vec<Sleeper>,
    awake: usize,
    is_stuck: bool,
}

impl Kernel {
    /// If all the others sleep, they are let go, and the test fails once they have ended.
    fn stop_running(&mut self) {
        self.awake -= 1;
        if self.awake == 0 && !self.sleepers.is_empty() {
            self.is_stuck = true;
            self.awake = self.sleepers.len();
            self.sleepers.drain(..).for_each(|sleeper| sleeper.thread.unpark());
        }
    }
}

struct Queue {
    machine: Arc<Machine>,
    kernel: Mutex<Kernel>,
    mistake: Option<Mistake>,
}

impl Queue {
    fn new(threads: usize, mistake: Option<Mistake>) -> Arc<Queue> {
        let kernel = Mutex::new(Kernel { awake: threads, ..Kernel::default() });
        Arc::new(Queue { machine: Machine::new(1), kernel, mistake })
    }

    fn sleep_on(&self, word: &AtomicU64, value: u64) {
        // Unlike a load, this gives the newest value, as the system's comparison does.
        if word.fetch_add(0, SeqCst) == value {
            let mut kernel = self.kernel.lock().unwrap();
            kernel
                .sleepers
                .push(Sleeper { word: std::ptr::from_ref(word).addr(), thread: thread::current() });
            kernel.stop_running();
            drop(kernel);
            thread::park();
        }
    }

    fn wake(&self, word: &AtomicU64, most: usize) {
        let kernel = &mut *self.kernel.lock().unwrap();
        let is_here = |sleeper: &mut Sleeper| sleeper.word == std::ptr::from_ref(word).addr();
        for sleeper in kernel.sleepers.extract_if(.., is_here).take(most) {
            kernel.awake += 1;
            sleeper.thread.unpark();
        }
    }

    fn append(&self, id: u64) {
        let group = self.machine.table.group_commit();
        let append = group.begin_append(id);
        group.pending().publish(group.pending().version(), id, &record_of(id));
        group.finish_append(append);
    }

    fn seal(&self) -> u64 {
        let (table, mut record) = (&self.machine.table, Vec::new());
        assert!(table.group_commit().try_seal(&table.head(), &mut record));
        record.len() as u64 - 1
    }

    fn lead_and_seal(&self) -> u64 {
        assert!(self.machine.table.group_commit().try_lead(1));
        self.seal()
    }

    fn is_published(&self, id: u64) -> bool {
        self.machine.table.head().version().id() >= id
    }

    fn end_round(&self, owner: u16) {
        let (table, group) = (&self.machine.table, self.machine.table.group_commit());
        group.unpin();
        let [own, next] = table.sync_queue().end_round();
        if self.mistake != Some(Mistake::WakesEarly) {
            group.stop_leading(owner);
        }
        if self.mistake != Some(Mistake::CallsNobody) {
            next.call_one(|word| self.wake(word, 1));
        }
        own.open(|word| self.wake(word, usize::MAX));
        if self.mistake == Some(Mistake::WakesEarly) {
            group.stop_leading(owner);
        }
    }

    fn await_publication(&self, id: u64) {
        let (table, group, owner) = (&self.machine.table, self.machine.table.group_commit(), id as u16);
        let mut called_at = None;
        while !self.is_published(id) && !self.kernel.lock().unwrap().is_stuck {
            if group.try_lead(owner) {
                if !self.is_published(id) {
                    self.machine.publish(self.seal());
                }
                called_at = None;
                self.end_round(owner);
                continue;
            }
            let mut is_covered = false;
            let covers = || {
                is_covered = group.pinned() >= Some(id);
                is_covered
            };
            if let Some((gate, value)) =
                table.sync_queue().listen(covers, || self.is_published(id) || group.leader().is_none())
            {
                called_at = (!is_covered).then_some(gate);
                self.sleep_on(gate.word(), value);
            }
        }
        let passes_it_on = self.mistake != Some(Mistake::KeepsTheCall);
        if let Some(gate) = called_at.filter(|_| passes_it_on && group.leader().is_none()) {
            gate.open(|word| self.wake(word, usize::MAX));
        }
        self.kernel.lock().unwrap().stop_running();
    }

    fn spawn_waiter(self: &Arc<Self>, id: u64) -> thread::JoinHandle<()> {
        let queue = self.clone();
        thread::spawn(move || queue.await_publication(id))
    }

    fn finish(&self, waiters: impl IntoIterator<Item = thread::JoinHandle<()>>) {
        self.kernel.lock().unwrap().stop_running();
        waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
        assert!(!self.kernel.lock().unwrap().is_stuck, "a commit sleeps, and nobody is left to wake it");
    }
}

/// The sync covers commit 2 and not commit 3.
fn wait_for_a_leader(id: u64, mistake: Option<Mistake>) {
    let queue = Queue::new(2, mistake);
    queue.append(2);
    let sealed = queue.lead_and_seal();
    queue.append(3);
    let waiter = queue.spawn_waiter(id);
    queue.machine.publish(sealed);
    queue.end_round(1);
    queue.finish([waiter]);
}

/// The first in the queue for the next round has looked before the seal. So it may be covered after all, and not lead.
fn wait_behind_a_sleeper(is_covered: bool, mistake: Option<Mistake>) {
    let queue = Queue::new(3, mistake);
    queue.append(2);
    assert!(queue.machine.table.group_commit().try_lead(1));
    let first = queue.spawn_waiter(if is_covered { 2 } else { 3 });
    while queue.kernel.lock().unwrap().sleepers.is_empty() {
        thread::yield_now();
    }
    let sealed = queue.seal();
    (3..=4).for_each(|id| queue.append(id));
    let second = queue.spawn_waiter(4);
    queue.machine.publish(sealed);
    queue.end_round(1);
    queue.finish([first, second]);
}

#[test]
fn no_commit_sleeps_through_its_publication_or_its_turn_to_lead() {
    explore(|| wait_for_a_leader(2, None));
    explore(|| wait_for_a_leader(3, None));
}

#[test]
fn the_one_who_is_called_leads_or_wakes_the_others() {
    explore_less(|| wait_behind_a_sleeper(false, None));
    explore_less(|| wait_behind_a_sleeper(true, None));
}

#[test]
fn the_checker_catches_a_call_that_is_not_made_or_not_passed_on() {
    assert_caught(None, || wait_for_a_leader(3, Some(Mistake::CallsNobody)), LOST);
    assert_fails(|| explore_less(|| wait_behind_a_sleeper(true, Some(Mistake::KeepsTheCall))), LOST);
}

#[test]
fn the_checker_catches_a_request_that_the_leader_overtakes() {
    assert_caught(None, || wait_for_a_leader(3, Some(Mistake::WakesEarly)), LOST);
    assert_caught(Some(Fault::NoTotalOrder), || wait_for_a_leader(3, None), LOST);
}

/// Those who slept at its death have their timeouts. Whoever comes later needs none.
#[test]
fn a_leader_that_dies_as_it_ends_its_round_leaves_the_gates_in_order() {
    explore_deaths(|steps| {
        let queue = Queue::new(2, None);
        let group = queue.machine.table.group_commit();
        assert!(group.try_lead(DEAD));
        for is_covered in [false, true] {
            queue.machine.table.sync_queue().listen(|| is_covered, || false);
        }
        let has_died = dies_after(steps, || queue.end_round(DEAD));
        group.stop_leading(DEAD);
        queue.append(2);
        let sealed = queue.lead_and_seal();
        queue.append(3);
        let waiter = queue.spawn_waiter(3);
        queue.machine.publish(sealed);
        queue.end_round(1);
        queue.finish([waiter]);
        has_died
    });
}
