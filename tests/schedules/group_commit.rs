//! The two heads: a leader publishes only a commit that is durable and whole, and no block is written after its sync.
//!
//! The steps are those of `store/committing.rs`, `store/group_sync.rs` and `store/abandoned.rs`.

use std::sync::{Arc, Mutex};

use loom::thread::{self, JoinHandle};

use crate::atomic::{Fault, dies_after, step};
use crate::machine::{Machine, assert_caught, explore, explore_deaths, record_of};

const REUSED: &str = "a page in use was reused";
const REWRITTEN: &str = "a block with an acknowledged record was written again";
const DEAD: u16 = 9;

#[derive(Clone, Copy, PartialEq)]
enum Mistake {
    /// A record shares the last one's block, seal or no seal.
    IgnoresTheSeal,
    /// The leader unpins before it publishes.
    UnpinsEarly,
    /// The leader publishes what is pending after its sync.
    PublishesTheTip,
    /// A deferred commit publishes itself beside a leader.
    DoesNotWait,
    /// A writer reads the head before the leader's pin.
    ReadsPinsBackwards,
    /// The record of a writer that died stays in the WAL.
    LeavesTheRecord,
}

#[derive(Default)]
struct Wal {
    /// The block of each record, from that of commit 2 on.
    blocks: Vec<u64>,
    /// The newest commit whose record is on disk.
    synced: u64,
    /// The last block that a leader has vouched for.
    acknowledged: u64,
    published: u64,
}

struct Database {
    machine: Arc<Machine>,
    writer_lock: loom::sync::Mutex<()>,
    /// Unknown to loom, so that only the lock table orders what happens to it.
    wal: Mutex<Wal>,
    mistake: Option<Mistake>,
}

impl Database {
    /// With commit 2 pending.
    fn new(mistake: Option<Mistake>) -> Arc<Database> {
        let (machine, writer_lock, wal) = (Machine::new(1), Default::default(), Default::default());
        let database = Database { machine, writer_lock, wal, mistake };
        database.commit(true);
        Arc::new(database)
    }

    fn spawn<T: 'static>(self: &Arc<Self>, work: impl FnOnce(&Database) -> T + 'static) -> JoinHandle<T> {
        let database = self.clone();
        thread::spawn(move || work(&database))
    }

    fn makes(&self, mistake: Mistake) -> bool {
        self.mistake == Some(mistake)
    }

    fn head(&self) -> u64 {
        self.machine.table.head().version().id()
    }

    fn reuse_unpinned(&self) {
        if self.makes(Mistake::ReadsPinsBackwards) {
            let (head, leader) = (self.head(), self.machine.table.group_commit().pinned());
            self.machine.reuse_all_but(&[0, head, leader.unwrap_or(0), self.machine.table.tip().id()]);
        } else {
            self.machine.reuse_unpinned();
        }
    }

    /// The caller holds the writer lock.
    fn commit(&self, is_synced: bool) {
        let (table, group) = (&self.machine.table, self.machine.table.group_commit());
        let id = table.tip().id() + 1;
        while !is_synced && self.head() < id - 1 && !self.makes(Mistake::DoesNotWait) {
            if !self.try_to_lead(1) {
                thread::yield_now();
            }
        }
        let append = group.begin_append(id);
        self.write_record(id, append.is_sealed && !self.makes(Mistake::IgnoresTheSeal));
        if is_synced {
            group.pending().publish(group.pending().version(), id, &record_of(id));
        } else {
            self.publish(id, &record_of(id));
        }
        group.finish_append(append);
    }

    fn write_record(&self, id: u64, starts_block: bool) {
        step();
        let mut wal = self.wal.lock().unwrap();
        assert!(wal.blocks.len() as u64 == id - 2, "the WAL has two records for one commit");
        let block = wal.blocks.last().map_or(1, |last| last + u64::from(starts_block));
        assert!(block > wal.acknowledged, "a block with an acknowledged record was written again");
        wal.blocks.push(block);
    }

    fn publish(&self, id: u64, record: &[u8]) {
        let head = self.machine.table.head();
        head.publish(head.version(), id, record);
        let last = std::mem::replace(&mut self.wal.lock().unwrap().published, id);
        assert!(last < id, "the head went back");
    }

    /// The caller holds the writer lock.
    fn finish_abandoned(&self) {
        let group = self.machine.table.group_commit();
        match group.unfinished_append() {
            Some(append) if self.machine.table.tip().id() >= append.id => group.finish_append(append),
            Some(append) => {
                if !self.makes(Mistake::LeavesTheRecord) {
                    self.wal.lock().unwrap().blocks.truncate(append.id as usize - 2);
                }
                group.cancel_append(append);
            }
            None => {}
        }
    }

    fn try_to_lead(&self, owner: u16) -> bool {
        let (table, group, mut record) = (&self.machine.table, self.machine.table.group_commit(), Vec::new());
        if !group.try_lead(owner) {
            return false;
        }
        while !group.try_seal(&table.head(), &mut record) {
            match self.writer_lock.try_lock() {
                Ok(_guard) => self.finish_abandoned(),
                Err(_) => thread::yield_now(),
            }
        }
        let mut id = record.len() as u64 - 1;
        assert!(record == record_of(id), "the leader's record is torn");
        self.sync(id);
        if self.makes(Mistake::UnpinsEarly) {
            group.unpin();
        } else if self.makes(Mistake::PublishesTheTip) {
            id = group.pending().copy(None, &mut record).id();
        }
        if id > self.head() {
            assert!(id <= self.wal.lock().unwrap().synced, "a commit was published before it was durable");
            self.publish(id, &record);
        }
        group.unpin();
        group.stop_leading(owner);
        true
    }

    fn sync(&self, sealed: u64) {
        step();
        let mut wal = self.wal.lock().unwrap();
        (wal.synced, wal.acknowledged) = (wal.blocks.len() as u64 + 1, wal.blocks[sealed as usize - 2]);
    }

    /// Comes when all others have ended.
    fn assert_catches_up(&self, id: u64) {
        self.machine.assert_intact(self.head());
        assert!(self.try_to_lead(1));
        assert_eq!(self.machine.begin_read(1, None).unwrap().1, id);
        self.machine.assert_intact(id);
    }
}

/// The second commit takes the place in the lock table of the record that the leader may be copying.
fn lead_beside_two_commits(mistake: Option<Mistake>) {
    let database = Database::new(mistake);
    let guard = database.writer_lock.lock().unwrap();
    let leader = database.spawn(|database| database.try_to_lead(2));
    for _ in 0..2 {
        database.commit(true);
        database.reuse_unpinned();
    }
    drop(guard);
    leader.join().unwrap();
    database.assert_catches_up(4);
}

#[test]
fn a_leader_publishes_a_commit_that_is_whole_and_durable() {
    explore(|| lead_beside_two_commits(None));
}

#[test]
fn the_checker_catches_a_seal_that_is_ignored_or_does_not_compare() {
    assert_caught(None, || lead_beside_two_commits(Some(Mistake::IgnoresTheSeal)), REWRITTEN);
    assert_caught(Some(Fault::BlindExchange), || lead_beside_two_commits(None), REUSED);
}

#[test]
fn the_checker_catches_a_leaders_pin_that_is_dropped_early_or_read_late() {
    assert_caught(None, || lead_beside_two_commits(Some(Mistake::UnpinsEarly)), REUSED);
    assert_caught(None, || pass_a_pin_on(Some(Mistake::ReadsPinsBackwards)), REUSED);
}

#[test]
fn the_checker_catches_a_leader_that_publishes_more_than_it_synced() {
    assert_caught(
        None,
        || lead_beside_two_commits(Some(Mistake::PublishesTheTip)),
        "a commit was published before it was durable",
    );
}

/// The pin on commit 2 goes from the leader to the head and on to a reader, and the head leaves it.
fn pass_a_pin_on(mistake: Option<Mistake>) {
    let database = Database::new(mistake);
    let (table, group) = (&database.machine.table, database.machine.table.group_commit());
    assert!(group.try_seal(&table.head(), &mut Vec::new()));
    database.commit(true);
    let writer = database.spawn(Database::reuse_unpinned);
    database.publish(2, &record_of(2));
    group.unpin();
    let (_, id) = database.machine.begin_read(1, None).unwrap();
    database.try_to_lead(2);
    writer.join().unwrap();
    database.machine.assert_intact(id);
}

#[test]
fn a_pin_on_its_way_from_the_leader_to_a_reader_is_never_missed() {
    explore(|| pass_a_pin_on(None));
}

fn defer_beside_a_leader(mistake: Option<Mistake>) {
    let database = Database::new(mistake);
    let guard = database.writer_lock.lock().unwrap();
    let leader = database.spawn(|database| database.try_to_lead(2));
    database.commit(false);
    drop(guard);
    leader.join().unwrap();
    database.assert_catches_up(3);
}

#[test]
fn the_head_has_one_publisher_at_a_time() {
    explore(|| defer_beside_a_leader(None));
}

#[test]
fn the_checker_catches_a_deferred_commit_that_passes_a_pending_one() {
    assert_caught(None, || defer_beside_a_leader(Some(Mistake::DoesNotWait)), "the head went back");
}

fn lead_beside_a_dying_writer(steps: usize, mistake: Option<Mistake>) -> bool {
    let database = Database::new(mistake);
    let guard = database.writer_lock.lock().unwrap();
    let leader = database.spawn(|database| database.try_to_lead(2));
    let has_died = dies_after(steps, || database.commit(true));
    drop(guard);
    leader.join().unwrap();
    database.finish_abandoned();
    let tip = database.machine.table.tip().id();
    database.commit(true);
    database.reuse_unpinned();
    database.assert_catches_up(tip + 1);
    has_died
}

#[test]
fn a_writer_may_die_at_any_step_of_its_append() {
    explore_deaths(|steps| lead_beside_a_dying_writer(steps, None));
}

#[test]
fn the_checker_catches_a_dead_writers_record_that_stays() {
    assert_caught(
        None,
        || _ = lead_beside_a_dying_writer(2, Some(Mistake::LeavesTheRecord)),
        "the WAL has two records for one commit",
    );
}

#[test]
fn a_leader_may_die_at_any_step() {
    explore_deaths(|steps| {
        let database = Database::new(None);
        let has_died = dies_after(steps, || _ = database.try_to_lead(DEAD));
        let guard = database.writer_lock.lock().unwrap();
        let successor = database.spawn(|database| {
            database.machine.table.group_commit().stop_leading(DEAD);
            assert!(database.try_to_lead(2));
        });
        database.commit(true);
        database.reuse_unpinned();
        drop(guard);
        successor.join().unwrap();
        database.assert_catches_up(3);
        has_died
    });
}

/// Both find the leader dead, and clear its word before they try for it.
fn two_succeed_a_dead_leader() {
    let take_over = |machine: &Machine, owner| {
        machine.table.group_commit().stop_leading(DEAD);
        machine.table.group_commit().try_lead(owner)
    };
    let machine = Machine::new(1);
    assert!(machine.table.group_commit().try_lead(DEAD));
    let other = machine.spawn(move |machine| take_over(machine, 1));
    assert!(take_over(&machine, 2) != other.join().unwrap(), "there is not exactly one leader");
}

#[test]
fn one_leader_takes_over_from_a_dead_one() {
    explore(two_succeed_a_dead_leader);
    assert_caught(Some(Fault::BlindExchange), two_succeed_a_dead_leader, "there is not exactly one leader");
}
