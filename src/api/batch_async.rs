//! Group commit for async code: a thread takes the futures' work from a queue, and calls `batch` for them.

use std::future::poll_fn;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::task::{Poll, Waker};

use super::batch::run_nested;
use super::queue::Queue;
use super::session::Session;
use super::{Env, WriteTxn};
use crate::error::{Error, ErrorKind, Result};

/// The most jobs in one call of `batch`, so that a steady stream of them cannot put off the commit.
const MAX_ROUND: usize = 256;

/// Does a caller's work, if a transaction could be begun. It does not panic.
pub type Job = Box<dyn FnOnce(Result<&mut WriteTxn<'_>>) -> Finish + Send>;
/// Tells the caller how the commit ended.
type Finish = Box<dyn FnOnce(Result<()>)>;

impl Env {
    /// Like [`batch`](Self::batch), for async code on any runtime. It never blocks the executor.
    ///
    /// `work` runs on a thread of the environment's, which the first call starts, and shares its commit with all
    /// other callers of either form. An error or a panic in it undoes only its own changes, and reaches the task
    /// that awaits it. If the shared commit fails, that error is returned instead. `work` must not wait for a task.
    /// A closure of either form that waits for this future gets [`ErrorKind::Deadlock`], as from `write` and `batch`.
    ///
    /// Nothing happens until the future is polled. The thread's queue holds 1,024 closures; when it is full,
    /// futures keep theirs and wait their turn. One that is not polled when its turn comes lets the others pass.
    ///
    /// **Dropping the future** affects no other caller. If `work` has not begun, it never runs. If it has, it
    /// runs to its end and may still be committed. The database stays open while the thread waits for the writer
    /// lock or writes, even if all futures and clones are gone.
    ///
    /// ```
    /// # use mdbx_store::{Error, TableDef, codec::Str};
    /// # const USERS: TableDef<u64, Str> = TableDef::new("users");
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// let name = String::from("Ada");
    /// let registered = env.batch_async(move |txn| {
    ///     let mut users = txn.table_mut(USERS)?;
    ///     let id = users.len() + 1;
    ///     users.put(id, &name)?;
    ///     Ok::<_, Error>(id)
    /// });
    /// assert_eq!(registered.await?, 1);
    /// # Ok::<(), Error>(()) }).unwrap();
    /// ```
    pub fn batch_async<T, E, F>(&self, work: F) -> impl Future<Output = Result<T, E>> + Send + use<T, E, F>
    where
        F: FnOnce(&mut WriteTxn<'_>) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let env = self.clone();
        async move {
            let reply = Arc::new(Reply(Mutex::new(Answer::Awaited(None))));
            let (sender, session) = (reply.clone(), Arc::downgrade(&env.0));
            let mut job: Option<Job> = Some(Box::new(move |txn| {
                let result = panic::catch_unwind(AssertUnwindSafe(|| run_nested(txn?, work)));
                Box::new(move |committed| sender.send((result, committed)))
            }));
            let place = env.with_session(|live| live.jobs.join(move |jobs| serve(&session, jobs)))?;
            let mut was_in_closure = false;
            let answer = poll_fn(|context| {
                if place.poll_push(&mut job, context.waker())?.is_ready()
                    && let Poll::Ready(answer) = reply.poll(context.waker())
                {
                    return Poll::Ready(Ok(answer));
                }
                // A closure of `batch` may start the future, but would wait for it for ever. Asking for another poll
                // tells the two apart, since only a closure that waits makes it.
                match crate::txn::InClosure::refuse_wait(&env.0.connection) {
                    Err(error) if mem::replace(&mut was_in_closure, true) => return Poll::Ready(Err(error)),
                    Err(_) => context.waker().wake_by_ref(),
                    Ok(()) => was_in_closure = false,
                }
                Poll::Pending
            });
            let (result, committed) = answer.await.map_err(|error| error.at(env.data_path()))?;
            let result = result.unwrap_or_else(|payload| panic::resume_unwind(payload));
            // Even an error may rest on what other callers wrote, so it holds only if that was committed.
            committed?;
            result
        }
    }
}

/// The thread's work. It holds the environment only during a round, and lets go before it tells the callers, so
/// that the database closes when the last of them drops it.
fn serve(session: &Weak<Session>, jobs: &Queue<Job>) {
    while jobs.wait_for_item() {
        let Some(env) = session.upgrade().map(Env) else { return };
        let (mut round, mut finishes) = (std::iter::from_fn(|| jobs.pop()).take(MAX_ROUND), Vec::new());
        let mut has_begun = false;
        let committed = panic::catch_unwind(AssertUnwindSafe(|| {
            env.batch(|txn| {
                has_begun = true;
                finishes.extend(round.by_ref().map(|job| job(Ok(txn))));
                Ok(())
            })
        }));
        let committed =
            committed.unwrap_or_else(|_| Err(Error::from(ErrorKind::TxnPoisoned).at(env.data_path())));
        if let (false, Err(error)) = (has_begun, &committed) {
            finishes.extend(round.map(|job| job(Err(error.clone()))));
        }
        drop(env);
        for finish in finishes {
            // It wakes a task, or drops a result that nobody awaits. Neither may end the thread.
            drop(panic::catch_unwind(AssertUnwindSafe(|| finish(committed.clone()))));
        }
    }
}

/// Carries one value from the thread to a future.
struct Reply<T>(Mutex<Answer<T>>);

enum Answer<T> {
    Awaited(Option<Waker>),
    Given(T),
}

impl<T> Reply<T> {
    fn replace(&self, answer: Answer<T>) -> Answer<T> {
        mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), answer)
    }

    fn send(&self, value: T) {
        if let Answer::Awaited(Some(waker)) = self.replace(Answer::Given(value)) {
            waker.wake();
        }
    }

    fn poll(&self, waker: &Waker) -> Poll<T> {
        match self.replace(Answer::Awaited(Some(waker.clone()))) {
            Answer::Awaited(_) => Poll::Pending,
            Answer::Given(value) => Poll::Ready(value),
        }
    }
}
