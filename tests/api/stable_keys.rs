//! A serde key or sorted duplicate whose bytes vary is refused, every time.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use mdbx_store::codec::{Json, MessagePack, Serde, Str, Unchecked};
use mdbx_store::{ErrorKind, Multi, Result, TableDef};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};

use crate::fixture::{Db, assert_fails};

#[track_caller]
fn assert_unstable<T>(result: Result<T>) {
    let message = assert_fails!(result.map(drop), ErrorKind::Codec(_));
    assert!(message.contains("no stable encoding") && message.contains("`Unchecked`"), "{message}");
}

/// Two entries agree by chance half of the time, so each call is tried with many fresh keys.
fn assert_always_refused<T>(make: impl Fn() -> T) -> Result<()>
where
    T: Serialize + DeserializeOwned + PartialEq + 'static,
{
    let db = Db::new();
    let mut txn = db.write()?;
    for _ in 0..40 {
        let key = &make();
        let mut table = txn.table_mut(TableDef::<Serde<T>, u8>::new("keys"))?;
        assert_unstable(table.put(key, 1));
        assert_unstable(table.update(key, |_, update| update.set(1)));
        assert_unstable(table.get(key));
        assert_unstable(table.get_many([key]));
        assert_unstable(table.delete(key));
        assert_unstable(table.delete_range(key..));
        assert_unstable(table.cursor()?.seek_exact(key));
        assert_unstable(table.cast::<(Str, Option<Json<T>>), u8>().put(("a", Some(key)), 1));

        let mut table = txn.table_mut(TableDef::<u8, MessagePack<T>, Multi>::new("duplicates"))?;
        assert_unstable(table.put(1, key));
        assert_unstable(table.cursor_mut()?.put(1, key));
        assert_unstable(table.contains_value(1, key));
        assert_unstable(table.delete_value(1, key));

        txn.table_mut(TableDef::<u8, Serde<T>>::new("values"))?.put(1, key)?;
    }
    Ok(())
}

#[test]
fn a_hash_table_is_refused_however_small_and_whatever_its_hasher() -> Result<()> {
    assert_always_refused(|| HashMap::from([("a".to_owned(), 1), ("b".to_owned(), 2)]))?;
    assert_always_refused(|| (1, vec![Some(Box::new(HashSet::from([1, 2])))]))?;
    assert_always_refused(|| HashSet::<u8, BuildHasherDefault<DefaultHasher>>::from_iter([1, 2]))
}

#[test]
fn a_hash_table_behind_a_custom_encoding_is_refused() -> Result<()> {
    #[derive(Clone, PartialEq, Serialize, Deserialize)]
    #[serde(into = "String", from = "String")]
    struct Letters(HashSet<char>);
    impl From<Letters> for String {
        fn from(letters: Letters) -> String {
            letters.0.into_iter().collect()
        }
    }
    impl From<String> for Letters {
        fn from(text: String) -> Letters {
            Letters(text.chars().collect())
        }
    }
    assert_always_refused(|| Letters(HashSet::from(['a', 'b'])))
}

#[test]
fn a_key_that_is_written_with_a_nonce_is_refused() -> Result<()> {
    #[derive(PartialEq, Deserialize)]
    #[serde(from = "(u32, u8)")]
    struct Sealed(u8);
    impl From<(u32, u8)> for Sealed {
        fn from((_, content): (u32, u8)) -> Sealed {
            Sealed(content)
        }
    }
    impl Serialize for Sealed {
        fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
            static NONCE: AtomicU32 = AtomicU32::new(0);
            (NONCE.fetch_add(1, Relaxed), self.0).serialize(to)
        }
    }
    assert_always_refused(|| Sealed(5))
}

#[test]
fn ordered_collections_and_a_lone_entry_are_keys() -> Result<()> {
    type Key = (BTreeMap<String, BTreeSet<u8>>, Vec<HashSet<u8>>, f64);
    let key =
        || ([("a".into(), [1, 2].into()), ("b".into(), [].into())].into(), vec![[1].into(); 2], f64::NAN);
    let db = Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(TableDef::<Serde<Key>, u8>::new("t"))?;
    (0..3).try_for_each(|value| table.put(&key(), value))?;
    assert_eq!((table.len(), table.get(&key())?), (1, Some(2)));
    table.cast::<Unchecked<Serde<HashSet<u8>>>, u8>().put(&[1, 2].into(), 1)
}
