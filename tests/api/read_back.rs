//! `Serde<T>` stores only what reads back as itself.

use std::collections::{BinaryHeap, HashMap, HashSet};
use std::fmt::Debug;
use std::sync::atomic::{AtomicU32, Ordering};

use mdbx_store::codec::{Bytes, Serde};
use mdbx_store::{Env, ErrorKind, Multi, Result, TableDef};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Puts the item, and gives what a get then finds. The bytes must be postcard's own.
fn stored<T: Serialize + DeserializeOwned + 'static>(item: &T) -> Result<(T, Vec<u8>)> {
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
fn assert_refused<T: Serialize + DeserializeOwned + Debug + 'static>(item: T, cause: &str) {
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
    assert_refused(Status::Paid, "the variant `Status::Paid` would become `Refunded`");
    assert_refused(Status::Closed, "`#[serde(skip)]` on an earlier variant");
    assert_refused(vec![Status::New, Status::Paid, Status::Refunded], "`Status::Paid`");
    assert_refused(HashMap::from([(1, HashSet::from([Status::New, Status::Paid]))]), "`Status::Paid`");

    #[derive(Debug, Serialize, Deserialize)]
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
    assert_refused(Movement::Credit(5), "`Movement::Credit` would become `Debit`");
    assert_refused(Movement::Hold { cents: 5 }, "`Movement::Hold` would become `Release`");
    assert_refused(Movement::Swap(1, 2), "`Movement::Swap` would become `Merge`");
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
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u32),
    }
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Internal {
        Point { x: u8 },
    }
    #[derive(Debug, Serialize, Deserialize)]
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
    #[derive(Debug, Serialize, Deserialize)]
    struct Unwritten {
        id: u8,
        #[serde(skip_serializing)]
        _secret: u8,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Unread(u8, #[serde(skip_deserializing)] u8);
    #[derive(Debug, Serialize, Deserialize)]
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
    assert_refused(Shifted { _cache: 1, total: 2 }, "the field `total` of `Shifted` would change");
    assert_refused(Name { text: "Ada".into() }, "the field `text` of `Name` would change");
    assert_stores(Name { text: "ada".into() });
}

#[test]
fn parts_that_change_places_are_noticed() {
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(from = "(u8, u8)")]
    struct Swapped(u8, u8);
    impl From<(u8, u8)> for Swapped {
        fn from((a, b): (u8, u8)) -> Swapped {
            Swapped(b, a)
        }
    }
    #[derive(Debug, Serialize, Deserialize)]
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
    let heap = BinaryHeap::from_iter((0..100).map(|n| n * 37 % 101));
    assert_eq!(stored(&heap).unwrap().0.into_sorted_vec(), heap.into_sorted_vec());
}

#[test]
fn what_equality_would_reject_is_stored() {
    #[derive(Serialize, Deserialize)]
    struct Reading {
        level: f64,
        #[serde(skip)]
        cached: u32,
    }
    let (read, _) = stored(&Reading { level: f64::NAN, cached: 7 }).unwrap();
    assert!(read.level.is_nan() && read.cached == 0);
    assert_stores((-0.0f32, u128::MAX, i128::MIN, 'é', (), Some(None::<u8>), std::net::Ipv4Addr::LOCALHOST));

    /// Differs each time that it is serialised, as a value that is encrypted with a nonce does.
    #[derive(Deserialize)]
    struct Sealed(u32, u8);
    impl Serialize for Sealed {
        fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
            static NONCE: AtomicU32 = AtomicU32::new(1);
            (NONCE.fetch_add(1, Ordering::Relaxed), self.1).serialize(to)
        }
    }
    assert!(matches!(stored(&Sealed(0, 5)).unwrap().0, Sealed(1, 5)));
}

#[test]
fn every_write_checks_and_no_search_does() -> Result<()> {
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

#[test]
fn a_value_that_changes_during_the_put_is_stored_as_it_was_written() -> Result<()> {
    /// Shows each of its numbers in turn, and then the last for ever, as if another thread had changed it.
    #[derive(Deserialize)]
    struct Gauge(u8, #[serde(skip)] std::sync::Mutex<Vec<u8>>);

    impl Serialize for Gauge {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.serialize_u8(self.1.lock().unwrap().pop().unwrap_or(self.0))
        }
    }

    assert_eq!(stored(&Gauge(2, vec![1].into()))?.1, [1]);
    assert_eq!(stored(&Gauge(1, vec![2, 2, 1].into()))?.1, [1]);
    Ok(())
}
