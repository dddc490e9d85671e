//! A bounded queue from any number of futures to one thread.
//!
//! Each future has a ticket, and is let in and served in the ticket's order. No item and no waker is dropped or
//! woken under the lock, since that runs the caller's code.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::{mem, panic, thread};

use crate::error::{ErrorKind, Result};
use crate::os::Generation;

const CAPACITY: usize = 1024;

pub struct Queue<T> {
    generation: Generation,
    state: Mutex<State<T>>,
    changed: Condvar,
}

type Ticket = u64;

/// A ticket is in one of the three collections at most. Nobody waits while there is room.
struct State<T> {
    items: BTreeMap<Ticket, T>,
    /// These have been woken, and room is kept for their items.
    invited: BTreeSet<Ticket>,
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
            thread::Builder::new().name("mdbx-batch".into()).spawn(move || serve(&queue))?;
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
        let state = self.changed.wait_while(self.lock(), |state| state.items.is_empty() && !state.is_closed);
        !state.unwrap_or_else(PoisonError::into_inner).is_closed
    }

    pub fn pop(&self) -> Option<T> {
        self.take(|state| state.items.pop_first()).map(|(_, item)| item)
    }

    /// Takes out one ticket, and gives any room that this leaves to the future that has waited longest.
    fn take<R>(&self, take: impl FnOnce(&mut State<T>) -> R) -> R {
        let mut state = self.lock();
        let taken = take(&mut state);
        if state.has_room()
            && let Some((ticket, waker)) = state.waiting.pop_first()
        {
            state.invited.insert(ticket);
            drop(state);
            // That executor's panic is no concern of whoever made room.
            drop(panic::catch_unwind(|| waker.wake()));
        }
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
        if !state.invited.remove(&self.ticket) && !state.has_room() {
            let replaced = state.waiting.insert(self.ticket, waker);
            drop(state);
            drop(replaced);
            return Poll::Pending;
        }
        debug_assert!(!state.waiting.contains_key(&self.ticket));
        if state.items.is_empty() {
            self.queue.changed.notify_one();
        }
        state.items.extend(item.take().map(|item| (self.ticket, item)));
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
