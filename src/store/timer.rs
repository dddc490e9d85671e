//! The threads that sync deferred commits and receipts, and make checkpoints. A store gets one when it first has such work.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Store;
use crate::os::{self, ForkSafeMutex, Generation, Mutex};

/// Further stores share these. A thread takes four maps, and a process may have only some tens of thousands.
const MOST_THREADS: usize = 128;

/// How long a receipt may stay unsynced. Commits that follow within this time share the sync.
const RECEIPT_DELAY: Duration = Duration::from_secs(1);

static WORKERS: ForkSafeMutex<Vec<(Generation, Weak<Worker>)>> = ForkSafeMutex::new(Vec::new());

#[derive(Default)]
pub struct Timer(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Running(Arc<Worker>, Arc<Duty>),
    Stopped,
}

impl Timer {
    /// Gives `false` if it has been stopped for good.
    pub fn start(&self, store: &Arc<Store>) -> io::Result<bool> {
        let mut state = self.0.lock();
        if let State::Idle = *state {
            let schedule =
                Schedule { store: Arc::downgrade(store), last_sync: Instant::now(), receipt_since: None };
            let duty = Arc::new(Duty { schedule: Mutex::new(Some(schedule)), ..Duty::default() });
            let worker = Worker::least_busy()?;
            worker.duties.lock().push(Arc::downgrade(&duty));
            worker.wake();
            *state = State::Running(worker, duty);
        }
        Ok(matches!(*state, State::Running(..)))
    }

    /// Where there can be no thread, the commit that finds the log full makes the checkpoint.
    pub fn ask_for_checkpoint(&self, store: &Arc<Store>) {
        self.ask(store, |duty| &duty.wants_checkpoint);
    }

    /// Where there can be no thread, the kernel writes the slots back in its own time.
    pub fn ask_to_sync_slots(&self, store: &Arc<Store>) {
        self.ask(store, |duty| &duty.has_receipt);
    }

    fn ask(&self, store: &Arc<Store>, request: fn(&Duty) -> &AtomicBool) {
        let _ = self.start(store);
        if let State::Running(worker, duty) = &*self.0.lock()
            && !request(duty).swap(true, SeqCst)
        {
            worker.wake();
        }
    }

    /// Waits for a sync that is under way, and tells whether the timer was running.
    pub fn stop(&self) -> bool {
        let state = std::mem::replace(&mut *self.0.lock(), State::Stopped);
        let State::Running(worker, duty) = state else { return false };
        if !worker.is_this_thread() {
            *duty.schedule.lock() = None;
        }
        true
    }
}

/// What one store needs done.
#[derive(Default)]
struct Duty {
    /// It is locked during the work, and is `None` once the timer has stopped.
    schedule: Mutex<Option<Schedule>>,
    wants_checkpoint: AtomicBool,
    has_receipt: AtomicBool,
}

struct Schedule {
    store: Weak<Store>,
    last_sync: Instant,
    /// When the thread first saw the receipt that is waiting to be synced.
    receipt_since: Option<Instant>,
}

impl Duty {
    /// Gives the time until it is next due. A failed sync poisons the environment, and so is reported by the next write.
    fn attend(&self) -> Option<Duration> {
        let mut schedule = self.schedule.lock();
        let Schedule { store, last_sync, receipt_since } = schedule.as_mut()?;
        let store = store.upgrade()?;
        if self.wants_checkpoint.swap(false, SeqCst) {
            let _ = store.checkpoint_ahead();
        }
        let interval = store.config.sync_interval.map(|interval| interval.max(Duration::from_millis(1)));
        if interval.is_some_and(|interval| last_sync.elapsed() >= interval) {
            let _ = store.sync();
            *last_sync = Instant::now();
        }
        if receipt_since.take_if(|since| since.elapsed() >= RECEIPT_DELAY).is_some() {
            self.has_receipt.store(false, SeqCst);
            let _ = store.sync_slots();
        }
        if self.has_receipt.load(SeqCst) {
            receipt_since.get_or_insert_with(Instant::now);
        }
        let until_sync = interval.map(|interval| interval.saturating_sub(last_sync.elapsed()));
        let until_receipt = receipt_since.map(|since| RECEIPT_DELAY.saturating_sub(since.elapsed()));
        until_sync.into_iter().chain(until_receipt).min()
    }
}

type Duties = Mutex<Vec<Weak<Duty>>>;

/// A thread, which ends when its last store lets go of this.
struct Worker {
    duties: Arc<Duties>,
    thread: Option<(SyncSender<()>, JoinHandle<()>)>,
}

impl Worker {
    fn least_busy() -> io::Result<Arc<Worker>> {
        let mut workers = WORKERS.lock();
        workers.retain(|(generation, worker)| !generation.is_inherited() && worker.strong_count() > 0);
        let shared = workers.iter().map(|(_, worker)| worker).min_by_key(|worker| worker.strong_count());
        if let Some(worker) = shared.filter(|_| workers.len() >= MOST_THREADS).and_then(Weak::upgrade) {
            return Ok(worker);
        }
        let (duties, (sender, receiver)) = (Arc::<Duties>::default(), mpsc::sync_channel(1));
        let own = duties.clone();
        let thread = os::spawn_unnoticed("mdbx-store-sync", move || serve(&own, &receiver))?;
        let worker = Arc::new(Worker { duties, thread: Some((sender, thread)) });
        workers.push((Generation::current(), Arc::downgrade(&worker)));
        Ok(worker)
    }

    fn wake(&self) {
        // It fails if the thread has been woken already.
        let _ = self.thread.as_ref().map(|(sender, _)| sender.try_send(()));
    }

    fn is_this_thread(&self) -> bool {
        self.thread.as_ref().is_some_and(|(_, thread)| thread.thread().id() == thread::current().id())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if !self.is_this_thread()
            && let Some((sender, thread)) = self.thread.take()
        {
            drop(sender);
            let _ = thread.join();
        }
    }
}

fn serve(duties: &Duties, receiver: &Receiver<()>) {
    loop {
        duties.lock().retain(|duty| duty.strong_count() > 0);
        let listed = (0..).map_while(|index| duties.lock().get(index).map(Weak::upgrade));
        let due = listed
            .flatten()
            .filter_map(|duty| duty.attend().and_then(|left| Instant::now().checked_add(left)));
        let left = due.min().map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        if receiver.recv_timeout(left) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
    }
}
