//! A bounded queue from any number of futures to one thread.
//!
//! Each future has a ticket, and is let in and served in the ticket's order. No item and no waker is dropped or
//! woken under the lock, since that runs the caller's code.
//!
//! Room is kept for a woken future only for a while, since its task may not poll it until another is done. One that
//! comes late keeps its ticket, and so is the first to be let in.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{mem, panic};

use crate::collections::VecMap;
use crate::error::{ErrorKind, Result};
use crate::os::{self, Generation};

const CAPACITY: usize = 1024;
/// How long room is kept for a future that has been woken.
const PATIENCE: Duration = Duration::from_millis(10);

pub struct Queue<T> {
    generation: Generation,
    state: Mutex<State<T>>,
    changed: Condvar,
}

type Ticket = u64;

/// A ticket is in one of the three collections at most. Nobody waits while there is room.
struct State<T> {
    items: VecMap<Ticket, T>,
    /// These were woken at these times, and room is kept for their items.
    invited: VecMap<Ticket, Instant>,
    waiting: BTreeMap<Ticket, Waker>,
    tickets: Ticket,
    has_thread: bool,
    is_closed: bool,
}

impl<T> State<T> {
    fn has_room(&self) -> bool {
        debug_assert!(self.items.len() + self.invited.len() <= CAPACITY);
        self.items.len() + self.invited.len() < CAPACITY
    }
}

impl<T: Send + 'static> Queue<T> {
    pub fn new() -> Arc<Queue<T>> {
        let (items, invited, waiting) = Default::default();
        let state =
            Mutex::new(State { items, invited, waiting, tickets: 0, has_thread: false, is_closed: false });
        Arc::new(Queue { generation: Generation::current(), state, changed: Condvar::new() })
    }

    /// Gives a future its place. The first call starts a thread that runs `serve`.
    pub fn join(self: &Arc<Self>, serve: impl FnOnce(&Queue<T>) + Send + 'static) -> Result<Place<T>> {
        let mut state = self.lock();
        if !state.has_thread {
            let queue = self.clone();
            os::spawn("mdbx-batch", Box::new(move || serve(&queue)))?;
            state.has_thread = true;
        }
        state.tickets += 1;
        Ok(Place { queue: self.clone(), ticket: state.tickets })
    }
}

impl<T> Queue<T> {
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives `false` once the queue is closed.
    pub fn wait_for_item(&self) -> bool {
        loop {
            let now = Instant::now();
            self.take(|state| state.invited.retain(|woken| now < *woken + PATIENCE));
            let state = self.lock();
            if state.is_closed || !state.items.is_empty() {
                return !state.is_closed;
            } else if state.waiting.is_empty() {
                drop(self.changed.wait(state));
            } else {
                drop(self.changed.wait_timeout(state, PATIENCE));
            }
        }
    }

    pub fn pop(&self) -> Option<T> {
        self.take(|state| state.items.pop_first()).map(|(_, item)| item)
    }

    /// Takes out tickets, and gives any room that this leaves to the futures that have waited longest.
    fn take<R>(&self, take: impl FnOnce(&mut State<T>) -> R) -> R {
        let (mut state, mut wakers) = (self.lock(), Vec::new());
        let taken = take(&mut state);
        while state.has_room()
            && let Some((ticket, waker)) = state.waiting.pop_first()
        {
            state.invited.insert(ticket, Instant::now());
            wakers.push(waker);
        }
        drop(state);
        // An executor's panic is no concern of whoever made room.
        wakers.into_iter().for_each(|waker| drop(panic::catch_unwind(|| waker.wake())));
        taken
    }

    /// Ends the thread.
    pub fn close(self: &Arc<Self>) {
        if self.generation.is_inherited() {
            // The thread and the items are the parent's, and it may have held the lock.
            return mem::forget(self.clone());
        }
        let mut state = self.lock();
        state.is_closed = true;
        if state.has_thread {
            self.changed.notify_one();
        }
    }
}

/// Dropping it takes back its item, unless the thread has that already.
pub struct Place<T> {
    queue: Arc<Queue<T>>,
    ticket: Ticket,
}

impl<T> Place<T> {
    /// Moves the item into the queue as soon as there is room. From then on it is ready at once.
    pub fn poll_push(&self, item: &mut Option<T>, waker: &Waker) -> Poll<Result<()>> {
        if self.queue.generation.is_inherited() {
            return Poll::Ready(Err(ErrorKind::Forked.into()));
        }
        if item.is_none() {
            return Poll::Ready(Ok(()));
        }
        let (waker, mut state) = (waker.clone(), self.queue.lock());
        if state.invited.remove(&self.ticket).is_none() && !state.has_room() {
            if state.items.is_empty() && state.waiting.is_empty() {
                self.queue.changed.notify_one();
            }
            let replaced = state.waiting.insert(self.ticket, waker);
            drop(state);
            drop(replaced);
            return Poll::Pending;
        }
        debug_assert!(!state.waiting.contains_key(&self.ticket));
        if state.items.is_empty() {
            self.queue.changed.notify_one();
        }
        if let Some(item) = item.take() {
            state.items.insert(self.ticket, item);
        }
        Poll::Ready(Ok(()))
    }
}

impl<T> Drop for Place<T> {
    fn drop(&mut self) {
        if !self.queue.generation.is_inherited() {
            let ticket = &self.ticket;
            self.queue.take(|state| {
                (state.items.remove(ticket), state.invited.remove(ticket), state.waiting.remove(ticket))
            });
        }
    }
}
