//! The threads that sync deferred commits and receipts, and make checkpoints. A store gets one when it first has such work.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Store;
use crate::error::ErrorKind;
use crate::os::{self, ForkSafeMutex, Generation, Mutex};

/// How long a receipt may stay unsynced. Commits that follow within this time share the sync.
const RECEIPT_DELAY: Duration = Duration::from_secs(1);

/// What a timer is for. Each job has threads of its own, so that no receipt waits for another database's long sync.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Job {
    /// Syncs deferred commits at their interval, and makes a checkpoint when it is asked.
    Syncs,
    /// Syncs the slots soon after it is asked.
    Receipts,
}

impl Job {
    /// Further stores share these. A thread takes four maps, and a process may have only some tens of thousands.
    fn most_threads(self) -> usize {
        if self == Job::Syncs { 128 } else { 1 }
    }
}

static WORKERS: ForkSafeMutex<Vec<(Generation, Job, Weak<Worker>)>> = ForkSafeMutex::new(Vec::new());

pub struct Timer {
    job: Job,
    state: Mutex<State>,
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Running(Arc<Worker>, Arc<Duty>),
    Stopped,
}

impl Timer {
    pub fn new(job: Job) -> Timer {
        Timer { job, state: Mutex::default() }
    }

    /// Gives `false` if it has been stopped for good.
    pub fn start(&self, store: &Arc<Store>) -> io::Result<bool> {
        let mut state = self.state.lock();
        if let State::Idle = *state {
            let since = (self.job == Job::Syncs).then(Instant::now);
            let schedule = Mutex::new(Some(Schedule { store: Arc::downgrade(store), since }));
            let duty = Arc::new(Duty { job: self.job, schedule, is_asked: false.into() });
            let worker = Worker::least_busy(self.job)?;
            worker.duties.lock().push(Arc::downgrade(&duty));
            worker.wake();
            *state = State::Running(worker, duty);
        }
        Ok(matches!(*state, State::Running(..)))
    }

    /// Asks for the job to be done. Where there can be no thread, the commit that finds the WAL full makes the checkpoint,
    /// and the kernel writes receipts back in its own time.
    pub fn ask(&self, store: &Arc<Store>) {
        let _ = self.start(store);
        if let State::Running(worker, duty) = &*self.state.lock()
            && !duty.is_asked.swap(true, SeqCst)
        {
            worker.wake();
        }
    }

    /// For a forked child, where the thread is the parent's.
    pub fn forget(&mut self) {
        std::mem::forget(std::mem::take(&mut self.state));
    }

    /// Waits for a sync that is under way, and tells whether the timer was running.
    pub fn stop(&self) -> bool {
        let state = std::mem::replace(&mut *self.state.lock(), State::Stopped);
        let State::Running(worker, duty) = state else { return false };
        if !worker.is_this_thread() {
            *duty.schedule.lock() = None;
        }
        true
    }
}

/// What one store needs done.
struct Duty {
    job: Job,
    /// It is locked during the work, and is `None` once the timer has stopped.
    schedule: Mutex<Option<Schedule>>,
    is_asked: AtomicBool,
}

struct Schedule {
    store: Weak<Store>,
    /// When the wait for the next sync began, if one is to come.
    since: Option<Instant>,
}

impl Duty {
    /// Gives the time until it is next due. A failed sync poisons the environment, and so is reported by the next write.
    fn attend(&self) -> Option<Duration> {
        let mut schedule = self.schedule.lock();
        let Schedule { store, since } = schedule.as_mut()?;
        let store = store.upgrade()?;
        match self.job {
            Job::Syncs => self.sync_commits(&store, since.as_mut()?),
            Job::Receipts => self.sync_receipt(&store, since),
        }
    }

    fn sync_commits(&self, store: &Arc<Store>, last_sync: &mut Instant) -> Option<Duration> {
        if self.is_asked.swap(false, SeqCst) {
            let _ = store.checkpoint_ahead();
        }
        let interval = store.config.sync_interval?.max(Duration::from_millis(1));
        if last_sync.elapsed() >= interval {
            let _ = store.sync();
            *last_sync = Instant::now();
        }
        Some(interval.saturating_sub(last_sync.elapsed()))
    }

    fn sync_receipt(&self, store: &Store, since: &mut Option<Instant>) -> Option<Duration> {
        if since.take_if(|since| since.elapsed() >= RECEIPT_DELAY).is_some() {
            self.is_asked.store(false, SeqCst);
            if store.try_to_sync_slots().is_err_and(|error| matches!(error.kind(), ErrorKind::Busy(_))) {
                self.is_asked.store(true, SeqCst);
            }
        }
        let since = self.is_asked.load(SeqCst).then(|| since.get_or_insert_with(Instant::now))?;
        Some(RECEIPT_DELAY.saturating_sub(since.elapsed()))
    }
}

type Duties = Mutex<Vec<Weak<Duty>>>;

/// A thread, which ends when its last store lets go of this.
struct Worker {
    duties: Arc<Duties>,
    thread: Option<(SyncSender<()>, JoinHandle<()>)>,
}

impl Worker {
    fn least_busy(job: Job) -> io::Result<Arc<Worker>> {
        let mut workers = WORKERS.lock();
        workers.retain(|(generation, _, worker)| !generation.is_inherited() && worker.strong_count() > 0);
        let of_job = || workers.iter().filter(|entry| entry.1 == job).map(|(.., worker)| worker);
        let shared = of_job().min_by_key(|worker| worker.strong_count());
        if let Some(worker) =
            shared.filter(|_| of_job().count() >= job.most_threads()).and_then(Weak::upgrade)
        {
            return Ok(worker);
        }
        let (duties, (sender, receiver)) = (Arc::<Duties>::default(), mpsc::sync_channel(1));
        let own = duties.clone();
        let thread = os::spawn_unnoticed("mdbx-store-sync", move || serve(&own, &receiver))?;
        let worker = Arc::new(Worker { duties, thread: Some((sender, thread)) });
        workers.push((Generation::current(), job, Arc::downgrade(&worker)));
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
