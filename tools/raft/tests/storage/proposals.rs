//! A command is refused before it is proposed, or every node applies it as it was written.

use std::fmt::{self, Debug};

use mdbx_store::{ErrorKind, WriteTxn};
use mdbx_store_raft::Proposal;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::type_config::alias::EntryOf;
use openraft::{EntryPayload, RaftLogReader};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fixture::{Outcome, assert_fails};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Sparse {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<u8>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Cached {
    #[serde(skip)]
    cache: u8,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Amount {
    Credit(u8),
    Debit(u8),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum OneWay {
    Both,
    #[serde(skip)]
    Unencodable,
    #[serde(skip_deserializing)]
    Undecodable,
}

#[track_caller]
fn assert_tells_apart<T: Debug + PartialEq + Serialize + DeserializeOwned + 'static>(good: T, bad: T) {
    Proposal::new(good).unwrap();
    assert!(matches!(Proposal::new(bad).unwrap_err().kind(), ErrorKind::Codec(_)));
}

#[test]
fn a_command_that_would_change_or_not_decode_is_refused() {
    assert_tells_apart(Some(Some(1)), Some(None));
    assert_tells_apart(Sparse { tags: vec![1] }, Sparse { tags: Vec::new() });
    assert_tells_apart(Cached { cache: 0 }, Cached { cache: 1 });
    assert_tells_apart(Amount::Credit(1), Amount::Debit(1));
    assert_tells_apart(OneWay::Both, OneWay::Unencodable);
    assert_tells_apart(OneWay::Both, OneWay::Undecodable);
    assert_tells_apart((f64::NAN, Some(Some(1))), (f64::NAN, Some(None)));
}

#[test]
fn an_unchecked_command_may_change_but_must_decode() -> Outcome {
    assert_eq!(Proposal::unchecked(Cached { cache: 1 })?.command(), &Cached { cache: 0 });
    assert_fails(Proposal::unchecked(Sparse { tags: Vec::new() }), "missing field");
    Ok(())
}

#[test]
fn the_format_of_the_network_does_not_change_a_command() -> Outcome {
    /// JSON writes infinity as `null`, and an array of fields has the second in the place of an omitted first.
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Limits {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        low: Option<f64>,
        #[serde(default)]
        high: Option<f64>,
    }
    let sent = Proposal::new(Limits { low: None, high: Some(f64::INFINITY) })?;
    assert_eq!(sent, serde_json::from_slice(&serde_json::to_vec(&sent)?)?);
    assert_eq!(sent, rmp_serde::from_slice(&rmp_serde::to_vec(&sent)?)?);

    let other = serde_json::to_vec(&Proposal::new("another type".to_owned())?)?;
    assert_fails(serde_json::from_slice::<Proposal<Limits>>(&other), "invalid type");
    Ok(())
}

/// Grows by one each time that it is encoded.
#[derive(Debug, Deserialize)]
struct Generation(u8);

impl Serialize for Generation {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(self.0 + 1)
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "generation {}", self.0)
    }
}

#[tokio::test]
async fn a_command_is_encoded_once_however_many_logs_it_passes_through() -> Outcome {
    openraft::declare_raft_types!(Types: D = Proposal<Generation>, R = ());
    let mut entries = vec![EntryOf::<Types> {
        log_id: openraft::testing::log_id::<Types>(1, 0, 0),
        payload: EntryPayload::Normal(Proposal::unchecked(Generation(0))?),
    }];
    for _ in 0..2 {
        let dir = tempfile::tempdir()?;
        let (mut log, _) =
            mdbx_store_raft::open::<Types, _>(&dir, |_: &mut WriteTxn, _| anyhow::Ok(())).await?;
        log.blocking_append(entries).await?;
        entries = log.get_log_reader().await.try_get_log_entries(..).await?;
        assert_eq!(entries[0].payload.to_string(), "normal:generation 1");
    }
    Ok(())
}
