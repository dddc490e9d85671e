//! Commands that are known to reach every node unchanged.
//!
//! openraft gives its storage no way to refuse a write: an error from the log stops the node. So a command is
//! checked when its `Proposal` is made, and the type system keeps every other value from being proposed.

use std::fmt;

use mdbx_store::Result;
use mdbx_store::codec::{Codec, MessagePack, Scratch, Unchecked};
use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A command of type `T` that is ready to be proposed. Declare `D = Proposal<T>` in your Raft types.
///
/// The command is encoded once, as MessagePack with field names. A proposal shows serde only those bytes, so
/// every node stores and applies the same command, whatever format your network uses.
///
/// ```
/// use mdbx_store_raft::Proposal;
///
/// assert!(Proposal::new(Some(Some(7))).is_ok());
/// assert!(Proposal::new(Some(None::<u8>)).is_err()); // It would be applied as `None`.
/// ```
#[derive(Clone)]
pub struct Proposal<T> {
    bytes: Vec<u8>,
    /// What `bytes` decode to.
    command: T,
}

impl<T: Serialize + DeserializeOwned + 'static> Proposal<T> {
    /// Encodes `command`, and fails with `ErrorKind::Codec` unless it reads back equal.
    ///
    /// The check is that of the codec [`MessagePack`].
    pub fn new(command: T) -> Result<Self>
    where
        T: PartialEq,
    {
        Self::from_bytes(MessagePack::<T>::encode(&&command, &mut Scratch::new())?.to_vec())
    }

    /// Encodes `command` with the codec [`Unchecked`], which does not compare it with what reads back.
    ///
    /// It is for a command that has no `PartialEq`, or that is meant to read back changed. A command that cannot
    /// be decoded at all is still refused.
    pub fn unchecked(command: T) -> Result<Self> {
        Self::from_bytes(Unchecked::<MessagePack<T>>::encode(&&command, &mut Scratch::new())?.to_vec())
    }

    /// Returns the command as it will be applied.
    pub fn command(&self) -> &T {
        &self.command
    }
}

/// Lets the storage name a `Proposal` without its type of command. Other crates cannot implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` could be proposed without a check that it survives being stored",
    note = "declare `D = mdbx_store_raft::Proposal<{Self}>`, and write `Proposal::new(command)?`"
)]
pub trait AnyProposal: Sized {
    type Command;

    /// Fails unless `bytes` decode to a command.
    fn from_bytes(bytes: Vec<u8>) -> Result<Self>;

    fn as_bytes(&self) -> &[u8];

    fn into_command(self) -> Self::Command;
}

impl<T: Serialize + DeserializeOwned + 'static> AnyProposal for Proposal<T> {
    type Command = T;

    fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Ok(Proposal { command: Unchecked::<MessagePack<T>>::decode(&bytes)?, bytes })
    }

    fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn into_command(self) -> T {
        self.command
    }
}

impl<T> Serialize for Proposal<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.bytes)
    }
}

impl<'de, T: Serialize + DeserializeOwned + 'static> Deserialize<'de> for Proposal<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_bytes(deserializer.deserialize_byte_buf(BytesVisitor)?).map_err(de::Error::custom)
    }
}

/// Accepts bytes, and the sequence of numbers that formats such as JSON write for them.
struct BytesVisitor;

impl<'de> Visitor<'de> for BytesVisitor {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the bytes of a `Proposal`")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.to_vec())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut numbers: A) -> Result<Vec<u8>, A::Error> {
        std::iter::from_fn(|| numbers.next_element::<u8>().transpose()).collect()
    }
}

impl<T: PartialEq> PartialEq for Proposal<T> {
    fn eq(&self, other: &Self) -> bool {
        self.command == other.command
    }
}

impl<T: fmt::Debug> fmt::Debug for Proposal<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.command.fmt(f)
    }
}

impl<T: fmt::Display> fmt::Display for Proposal<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.command.fmt(f)
    }
}
