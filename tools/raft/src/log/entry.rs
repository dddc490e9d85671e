//! The bytes of a log entry.
//!
//! An entry is the MessagePack map `{"log_id": ID, "payload": PAYLOAD}`, and the payload of a command is
//! `{"Normal": COMMAND}`. The command comes last, and its bytes are copied in and out as they were proposed.
//! Encoding it again on each node could make the nodes differ.

use mdbx_store::{Error, Result};
use openraft::membership::RaftMembership;
use openraft::vote::RaftCommittedLeaderId;
use openraft::{AppData, Entry, EntryPayload};

use crate::encoding::{encode, invalid};
use crate::proposal::AnyProposal;

const BEFORE_ID: &[u8] = b"\x82\xa6log_id";
const BEFORE_PAYLOAD: &[u8] = b"\xa7payload";
const BEFORE_COMMAND: &[u8] = b"\x81\xa6Normal";

/// An entry that the log can store: openraft's own, with a `Proposal` for its command.
pub trait StoredEntry: Sized {
    fn to_bytes(&self) -> Result<Vec<u8>>;

    fn from_bytes(bytes: &[u8]) -> Result<Self>;
}

impl<L, D, M> StoredEntry for Entry<L, EntryPayload<D, M>>
where
    L: RaftCommittedLeaderId,
    D: AppData + AnyProposal,
    M: RaftMembership,
{
    fn to_bytes(&self) -> Result<Vec<u8>> {
        let id = encode(&self.log_id)?;
        Ok(match &self.payload {
            EntryPayload::Normal(proposal) => {
                [BEFORE_ID, &id, BEFORE_PAYLOAD, BEFORE_COMMAND, proposal.as_bytes()].concat()
            }
            other => [BEFORE_ID, &id, BEFORE_PAYLOAD, &encode(other)?].concat(),
        })
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut rest = bytes.strip_prefix(BEFORE_ID).ok_or_else(|| invalid("it has no id"))?;
        let log_id = rmp_serde::from_read(&mut rest).map_err(Error::codec)?;
        let payload = rest.strip_prefix(BEFORE_PAYLOAD).ok_or_else(|| invalid("it has no payload"))?;
        let payload = match payload.strip_prefix(BEFORE_COMMAND) {
            Some(command) => EntryPayload::Normal(D::from_bytes(command.to_vec())?),
            None => rmp_serde::from_slice(payload).map_err(Error::codec)?,
        };
        Ok(Entry { log_id, payload })
    }
}
