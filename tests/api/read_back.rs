//! `Serde<T>` stores only what reads back as itself.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;

use mdbx_store::codec::{Bytes, Serde, Unchecked};
use mdbx_store::{Env, ErrorKind, Multi, Result, TableDef};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Puts the item, and gives what a get then finds. The bytes must be postcard's own.
fn stored<T: Serialize + DeserializeOwned + PartialEq + 'static>(item: &T) -> Result<(T, Vec<u8>)> {
    let dir = tempfile::tempdir()?;
    let env = Env::open(&dir)?;
    let mut txn = env.write()?;
    let mut table = txn.table_mut(TableDef::<u8, Serde<T>>::new("t"))?;
    table.put(1, item).inspect_err(|_| assert!(table.is_empty()))?;
    Ok((table.get(1)?.unwrap(), table.cast::<u8, Bytes>().get(1)?.unwrap().to_vec()))
}

#[track_caller]
fn assert_stores<T: Serialize + DeserializeOwned + PartialEq + Debug + 'static>(item: T) {
    let (read, bytes) = stored(&item).unwrap();
    assert_eq!(read, item);
    assert_eq!(bytes, postcard::to_stdvec(&item).unwrap());
}

#[track_caller]
fn assert_refused<T: Serialize + DeserializeOwned + PartialEq + Debug + 'static>(item: T, cause: &str) {
    let error = stored(&item).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Codec(_)) && error.to_string().contains(cause), "{error}");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Status {
    New,
    #[serde(skip)]
    Retired,
    Paid,
    Refunded,
    Closed,
}

#[test]
fn a_variant_after_a_skipped_one_is_refused() {
    assert_stores(Status::New);
    assert_refused(Status::Retired, "Status::Retired cannot be serialized");
    assert_refused(Status::Paid, "another value");
    assert_refused(Status::Closed, "`#[serde(skip)]` on an earlier variant");
    assert_refused(vec![Status::New, Status::Paid, Status::Refunded], "another value");
    assert_refused(HashMap::from([(1, HashSet::from([Status::New, Status::Paid]))]), "another value");

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Movement {
        #[serde(skip)]
        _Internal,
        Credit(u32),
        Debit(u32),
        Hold {
            cents: u32,
        },
        Release {
            cents: u32,
        },
        Swap(u8, u8),
        Merge(u8, u8),
    }
    assert_refused(Movement::Credit(5), "another value");
    assert_refused(Movement::Hold { cents: 5 }, "another value");
    assert_refused(Movement::Swap(1, 2), "another value");
}

#[test]
fn a_conditional_field_must_be_present() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Order {
        #[serde(default, skip_serializing_if = "is_zero")]
        discount: u8,
        items: Vec<u8>,
    }
    fn is_zero(number: &u8) -> bool {
        *number == 0
    }
    assert_stores(Order { discount: 2, items: vec![7] });
    // The first has the very bytes of the order above.
    for items in [vec![1, 7], vec![], vec![0, 0, 0]] {
        assert_refused(
            Order { discount: 0, items },
            "`skip_serializing_if` leaves out the field `discount` of `Order`",
        );
    }
}

#[test]
fn a_type_that_needs_a_self_describing_format_is_refused() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u32),
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Internal {
        Point { x: u8 },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        rest: HashMap<String, u8>,
    }
    assert_refused(Untagged::Number(1), "untagged");
    assert_refused(Internal::Point { x: 1 }, "internally tagged");
    assert_refused(Flat { rest: HashMap::new() }, "flattened");
    assert!(stored(&None::<Untagged>).is_ok());
}

#[test]
fn an_attribute_on_one_side_only_is_refused() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Unwritten {
        id: u8,
        #[serde(skip_serializing)]
        _secret: u8,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Unread(u8, #[serde(skip_deserializing)] u8);
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Shifted {
        #[serde(skip_serializing)]
        _cache: u8,
        #[serde(skip_deserializing)]
        total: u8,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Name {
        #[serde(deserialize_with = "lowercase")]
        text: String,
    }
    fn lowercase<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
        String::deserialize(from).map(|text| text.to_lowercase())
    }
    assert_refused(Unwritten { id: 1, _secret: 2 }, "`skip_serializing`");
    assert_refused(Unread(1, 2), "left over");
    assert_refused(Shifted { _cache: 1, total: 2 }, "another value");
    assert_refused(Name { text: "Ada".into() }, "another value");
    assert_stores(Name { text: "ada".into() });
}

#[test]
fn parts_that_change_places_are_noticed() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(from = "(u8, u8)")]
    struct Swapped(u8, u8);
    impl From<(u8, u8)> for Swapped {
        fn from((a, b): (u8, u8)) -> Swapped {
            Swapped(b, a)
        }
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(from = "HashMap<u8, u8>")]
    struct Crossed(HashMap<u8, u8>);
    impl From<HashMap<u8, u8>> for Crossed {
        fn from(map: HashMap<u8, u8>) -> Crossed {
            Crossed(HashMap::from([(1, map[&2]), (2, map[&1])]))
        }
    }
    assert_refused(Swapped(1, 2), "another value");
    assert_refused(Crossed(HashMap::from([(1, 10), (2, 20)])), "another value");
}

#[test]
fn collections_whose_order_varies_are_stored() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Tags(#[serde(serialize_with = "join", deserialize_with = "split")] HashSet<String>);
    fn join<S: Serializer>(tags: &HashSet<String>, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&Vec::from_iter(tags.iter().cloned()).join(","))
    }
    fn split<'de, D: Deserializer<'de>>(from: D) -> Result<HashSet<String>, D::Error> {
        Ok(String::deserialize(from)?.split(',').map(String::from).collect())
    }
    let set = |len: u32| HashSet::<String>::from_iter((0..len).map(|n| n.to_string()));
    assert_stores(set(100));
    assert_stores(HashMap::<u32, _>::from_iter(
        (0..30).map(|n| (n, vec![HashMap::from([(n, set(n)), (99, set(9))])])),
    ));
    assert_stores(Tags(set(100)));
}

#[test]
fn a_field_whose_bytes_vary_does_not_turn_the_check_off() {
    fn unique<S: Serializer>(groups: &[u32], to: S) -> Result<S::Ok, S::Error> {
        HashSet::<&u32>::from_iter(groups).serialize(to)
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct User(#[serde(serialize_with = "unique")] Vec<u32>, Status);
    assert_refused(User((0..6).collect(), Status::Paid), "another value");
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Reading {
    level: f64,
    #[serde(skip)]
    cached: u32,
}

#[test]
fn a_nan_is_stored_and_the_rest_is_still_checked() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sample {
        level: f32,
        tags: HashSet<u32>,
        peaks: HashMap<u8, f64>,
        status: Status,
    }
    let sample = |status| Sample {
        level: f32::NAN,
        tags: (0..50).collect(),
        peaks: (0..50).map(|n| (n, if n == 7 { f64::NAN } else { n.into() })).collect(),
        status,
    };
    assert!(stored(&sample(Status::New)).unwrap().0.level.is_nan());
    assert_refused(sample(Status::Paid), "another value");

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sorted(#[serde(deserialize_with = "sorted")] Vec<u8>);
    fn sorted<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        std::collections::BTreeSet::deserialize(from).map(Vec::from_iter)
    }
    assert!(stored(&(f64::NAN, Sorted(vec![1, 2]))).is_ok());
    assert_refused((f64::NAN, Sorted(vec![2, 1])), "another value");
    assert_refused(Reading { level: f64::NAN, cached: 7 }, "a field of `Reading` that serde skips");
    assert_stores((-0.0f32, u128::MAX, i128::MIN, 'é', (), Some(None::<u8>), std::net::Ipv4Addr::LOCALHOST));
}

#[test]
fn a_skipped_field_needs_unchecked() -> Result<()> {
    assert_stores(Reading { level: 1.0, cached: 0 });
    assert_refused(Reading { level: 1.0, cached: 7 }, "`Unchecked`");

    let db = crate::fixture::Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(TableDef::<u8, Unchecked<Serde<Reading>>>::new("t"))?;
    table.put(1, &Reading { level: 1.0, cached: 7 })?;
    assert_eq!(table.cast::<u8, Serde<Reading>>().get(1)?, Some(Reading { level: 1.0, cached: 0 }));
    Ok(())
}

#[test]
fn every_write_checks_and_a_search_finds_what_is_there() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = Env::open(&dir)?;
    let mut txn = env.write()?;
    let (good, bad) = (&Status::New, &Status::Paid);
    let is_refused =
        |result: Result<()>| result.is_err_and(|error| matches!(error.kind(), ErrorKind::Codec(_)));

    let mut table = txn.table_mut(TableDef::<Serde<Status>, Serde<Status>>::new("t"))?;
    table.put(good, good)?;
    for (key, value) in [(good, bad), (bad, good)] {
        assert!(is_refused(table.put(key, value)));
        assert!(is_refused(table.insert(key, value).map(drop)));
        assert!(is_refused(table.append(key, value)));
        assert!(is_refused(table.update(key, |_, update| update.set(value))));
        assert!(is_refused(table.cursor_mut()?.put(key, value)));
    }
    assert!(is_refused(table.put_with(bad, 1, |_| ())));
    let mut cursor = table.cursor_mut()?;
    cursor.first()?;
    assert!(is_refused(cursor.replace(bad).map(drop)));
    assert_eq!(table.iter()?.collect::<Result<Vec<_>>>()?, [(*good, *good)]);

    // Such a key may be there already.
    table.cast::<Bytes, Bytes>().put(&[2], &[0])?;
    assert_eq!((table.get(bad)?, table.get_many([bad])?), (Some(*good), vec![Some(*good)]));
    assert_eq!((table.rank(bad)?, table.count(bad..=bad)?), (1, 1));
    assert!(table.contains(bad)? && table.cursor()?.seek_exact(bad)?.is_some() && table.delete(bad)?);

    let mut table = txn.table_mut(TableDef::<u8, (u8, Serde<Status>), Multi>::new("m"))?;
    assert!(is_refused(table.put(1, (1, bad))));
    table.cast::<u8, Bytes>().put(1, &[1, 2])?;
    assert!(table.contains_value(1, (1, bad))? && table.delete_value(1, (1, bad))?);
    txn.commit()
}
