//! Starting a cluster from an existing database.
//!
//! No log entry holds the data of a seed, so a node that replayed the log from its start would lack that data.
//! Three rules keep the nodes equal:
//!
//! 1. A seed counts as the result of entry 0, and that entry is purged. Every other node needs entry 0, and so is
//!    sent a snapshot, which replaces all its tables.
//! 2. A state that has data but has applied no entry is refused when it is opened.
//! 3. Until a seeded node has changed its membership, it accepts no other leader or candidate. Any such node
//!    belongs to another cluster, whose entry 0 is different.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use mdbx_store::{Env, Options, Result, Txn};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf};
use openraft::vote::RaftLeaderId;
use openraft::{RaftTypeConfig, StoredMembership};

use crate::background::blocking;
use crate::directory::Lock;
use crate::log::tables;
use crate::state::write_applied;

/// Makes the database at `dir/state` the first state of a new cluster, whose only member is the node `id`.
///
/// Call it on one node, before [`open`](crate::open) and in place of `Raft::initialize`. The node then elects
/// itself. Start the others with empty directories, and add them with `Raft::add_learner` and
/// `Raft::change_membership`: each is sent the data as a snapshot.
///
/// If the node has already been part of a cluster, it changes nothing and fails with
/// `io::ErrorKind::AlreadyExists`. A call that was interrupted can be repeated.
pub async fn seed<C>(dir: impl AsRef<Path>, id: C::NodeId, node: C::Node) -> io::Result<()>
where
    C: RaftTypeConfig<Membership: From<BTreeMap<C::NodeId, C::Node>>>,
{
    let dir = dir.as_ref().to_owned();
    let first = LogIdOf::<C>::new(C::LeaderId::new(C::Term::default(), id.clone()).to_committed(), 0);
    let members = BTreeMap::from([(id.clone(), node)]).into();
    let applied = SnapshotMetaOf::<C> {
        last_log_id: Some(first.clone()),
        last_membership: StoredMembership::new(Some(first.clone()), members),
    };
    blocking(move || {
        let _lock = Lock::take(&dir)?;
        let state = Options::new().create(false).open(dir.join("state"))?;
        let log = log_options(&state)?.open(dir.join("log"))?;
        // A write transaction finishes any commit that the last owner died in.
        log.write()?.abort();
        let has_log = tables::exist(&log)?;
        if has_log && tables::has_history(&*log.read()?)? {
            let problem = format!("{}: this node is already part of a cluster", dir.display());
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, problem).into());
        }
        // The state goes first, since it may be a copy that still names the members of another cluster.
        let mut txn = state.write()?;
        write_applied::<C>(&mut txn, &applied)?;
        txn.commit()?;
        state.close()?;
        if !has_log {
            tables::create(&log)?;
        }
        tables::record_seed::<C>(&log, &id, &first)?;
        log.close()
    })
    .await
}

/// The log will hold the same kind of data as the seed, so it is private unless everyone may read the seed.
#[cfg(unix)]
fn log_options(state: &Env) -> Result<Options> {
    use std::os::unix::fs::MetadataExt;
    let mode = state.data_path().metadata()?.mode();
    Ok(Options::new().file_mode(if mode & 0o004 == 0 { 0o600 } else { mode & 0o644 }))
}

#[cfg(not(unix))]
fn log_options(_state: &Env) -> Result<Options> {
    Ok(Options::new())
}

/// Returns whether a state differs from that of a new node. An empty table counts, since it has options.
pub(crate) fn has_data(state: &Txn) -> Result<bool> {
    Ok(!state.table_names()?.is_empty() || state.main_table_info()?.stats().entries() > 0)
}
