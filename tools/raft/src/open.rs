//! Opening a node's directory.

use std::error::Error;
use std::io;
use std::path::Path;
use std::sync::Arc;

use mdbx_store::{Durability, Options, Result, Verify, WriteTxn};
use openraft::storage::RaftLogStorage;
use openraft::type_config::alias::{CommittedLeaderIdOf, EntryPayloadOf, LogIdOf};
use openraft::{Entry, EntryPayload, LogIdOptionExt, RaftTypeConfig};

use crate::background::{SlowDrop, blocking};
use crate::directory::{Directory, Lock};
use crate::encoding::invalid;
use crate::log::{StoredEntry, tables};
use crate::machine::Apply;
use crate::proposal::AnyProposal;
use crate::seed::has_data;
use crate::state::read_applied;
use crate::{LogStore, StateMachine};

/// The memory for changed pages. It is what bounds an install, which is one transaction.
const WRITE_BUDGET: usize = 16 << 20;

/// Opens the storage of one node in the directory `dir`, creating it if need be.
///
/// The directory holds two databases, `log` and `state`. It has one owner at a time, and this call waits five
/// seconds for an earlier one to finish. It is closed in the background, once the log, its readers and the
/// machine are dropped.
///
/// `apply` is called for each committed command, in order, on a thread that may block. What it changes is
/// committed with the command's log id, so it takes effect exactly once. After a crash it may be called again
/// for a command whose changes were lost.
///
/// - It must be deterministic, and change nothing but the transaction.
/// - It must not change the table `mdbx-store-raft`.
/// - An error or a panic aborts the transaction and stops the node, which meets the same command when it
///   restarts. To refuse a command, say so in the response. A key that is too long is such a case.
///
/// `C::D` must be a [`Proposal`](crate::Proposal), and `apply` is given the command inside it. A `state` that
/// holds data which no entry wrote is refused, unless [`seed`](crate::seed) has made it the start of a cluster.
///
/// Entries that hold no command are answered with `C::R::default()`.
pub async fn open<C, E>(
    dir: impl AsRef<Path>,
    apply: impl FnMut(&mut WriteTxn<'_>, <C::D as AnyProposal>::Command) -> Result<C::R, E> + Send + 'static,
) -> io::Result<(LogStore<C>, StateMachine<C>)>
where
    C: RaftTypeConfig<D: AnyProposal, R: Default, Entry = Entry<CommittedLeaderIdOf<C>, EntryPayloadOf<C>>>,
    E: Into<Box<dyn Error + Send + Sync>>,
{
    open_with(dir, Options::new(), Options::new(), apply).await
}

/// Like [`open`], with options for each database. Their durability and write budget are overridden.
///
/// Give the state the same page size on every node, since that decides which keys are too long.
pub async fn open_with<C, E>(
    dir: impl AsRef<Path>,
    log: Options,
    state: Options,
    mut apply: impl FnMut(&mut WriteTxn<'_>, <C::D as AnyProposal>::Command) -> Result<C::R, E> + Send + 'static,
) -> io::Result<(LogStore<C>, StateMachine<C>)>
where
    C: RaftTypeConfig<D: AnyProposal, R: Default, Entry = Entry<CommittedLeaderIdOf<C>, EntryPayloadOf<C>>>,
    E: Into<Box<dyn Error + Send + Sync>>,
{
    let apply: Apply<C> = Box::new(move |txn, entry| match entry.payload {
        EntryPayload::Normal(proposal) => apply(txn, proposal.into_command()).map_err(Into::into),
        EntryPayload::Blank | EntryPayload::Membership(_) => Ok(C::R::default()),
    });
    let dir = dir.as_ref().to_owned();
    let (mut log, machine, to_purge) = blocking(move || open_databases(&dir, log, state, apply)).await?;
    if let Some(id) = to_purge {
        log.purge(id).await?;
    }
    Ok((log, machine))
}

/// The log, the machine, and the entry through which the log must be purged before it is used.
type Opened<C> = (LogStore<C>, StateMachine<C>, Option<LogIdOf<C>>);

fn open_databases<C: RaftTypeConfig<Entry: StoredEntry>>(
    dir: &Path,
    log: Options,
    state: Options,
    apply: Apply<C>,
) -> Result<Opened<C>> {
    let dir = std::path::absolute(dir)?;
    let refuse = |problem: String| Err(invalid(format!("{}: {problem}", dir.display())).into());
    if dir.join("data.mdb").exists() {
        return refuse(
            "this is a database; to replicate it, make it the `state` of a node's directory, and call `seed`"
                .into(),
        );
    }
    let lock = Lock::take(&dir)?;
    let log = log.durability(Durability::Synced).write_budget(WRITE_BUDGET).open(dir.join("log"))?;
    let options = state.durability(Durability::Deferred).write_budget(WRITE_BUDGET);
    let state = options.open(dir.join("state"))?;
    let verified_state = options.verify(Verify::Always).open(dir.join("state"))?;

    // If a tool has kept a database open, opening it does not recover it. A commit that the last owner died in
    // is then finished by the next write transaction, which must come before anything is read.
    log.write()?.abort();
    state.write()?.abort();

    let applied = read_applied::<C>(&*state.read()?)?.last_log_id;
    let has_log = tables::exist(&log)?;
    // A log that does not record its origin may have been running beside a seed, and then must still open.
    let may_have_seed =
        has_log && !tables::has_known_origin(&*log.read()?)? && tables::has_history(&*log.read()?)?;
    if applied.is_none() && !may_have_seed && has_data(&*state.read()?)? {
        return refuse(
            "the state holds data that no log entry wrote, which other nodes would lack; to start a new \
             cluster from it, call `seed` on this node only; to join a cluster, start without `state`"
                .into(),
        );
    }
    if !has_log {
        if let Some(applied) = applied {
            return refuse(format!("the state is at entry {applied}, but the log and the vote are missing"));
        }
        tables::create(&log)?;
    }
    let tail = tables::read_tail::<C>(&*log.read()?)?;
    if let Some(purged) = tail.purged().filter(|purged| purged.index() >= applied.next_index()) {
        return refuse(format!("the state is missing or too old: the log is purged through entry {purged}"));
    }

    let to_purge = match applied {
        // An install or a command can reach the disk before the log does. The log then goes on from the state.
        Some(applied) if applied.index() >= tail.end() => Some(applied),
        // Without entry 0, a node that joins is sent a snapshot, which includes the seed.
        Some(_) if may_have_seed => tables::first_id::<C>(&*log.read()?)?,
        _ => None,
    };

    let directory = Arc::new(SlowDrop::new(Directory::new(lock, log, state, verified_state)));
    let machine = StateMachine::new(dir, directory.clone(), apply);
    Ok((LogStore::start(tail, directory)?, machine, to_purge))
}
