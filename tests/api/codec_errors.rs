//! A codec's error names the key, whichever call met it.

use mdbx_store::codec::{Bytes, Codec, Scratch, Str};
use mdbx_store::{Error, ErrorKind, Multi, Result, TableDef};

use crate::fixture::Db;

/// Refuses 13, in both directions.
enum Lucky {}

fn lucky(number: u8) -> Result<u8> {
    if number == 13 { Err(Error::codec("unlucky")) } else { Ok(number) }
}

impl Codec for Lucky {
    type In<'a> = u8;
    type Out<'a> = u8;

    fn encode<'a>(item: &'a u8, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
        Ok(scratch.push(&[lucky(*item)?]))
    }

    fn decode(bytes: &[u8]) -> Result<u8> {
        lucky(u8::decode(bytes)?)
    }
}

const DRAWS: TableDef<Str, Lucky> = TableDef::new("draws");
const ALL_DRAWS: TableDef<Str, Lucky, Multi> = TableDef::new("all draws");

#[track_caller]
fn assert_names<T>(key: &str, result: Result<T>) {
    let error = result.err().expect("the call must fail");
    assert!(matches!(error.kind(), ErrorKind::Codec(_)), "{error}");
    assert_eq!(error.key(), Some(key.as_bytes()), "{error}");
}

#[test]
fn reads_name_the_key() -> Result<()> {
    let db = Db::new();
    let empty = db.read()?;
    let mut txn = db.write()?;
    txn.table_mut(ALL_DRAWS.cast::<Str, u8>())?.put("friday", 13)?;
    assert_names("friday", txn.table(ALL_DRAWS)?.values("friday", ..)?.next().unwrap());

    let mut draws = txn.table_mut(DRAWS)?;
    draws.cast::<Str, u8>().put("friday", 13)?;
    draws.put("monday", 1)?;
    assert_names("friday", draws.get("friday"));
    assert_names("friday", draws.get_many(std::iter::repeat_n("monday", 100).chain(["", "friday"])));
    assert_names("friday", draws.first());
    assert_names("friday", draws.below("monday"));
    assert_names("friday", draws.iter()?.next().unwrap());
    assert_names("friday", draws.cursor_mut()?.next());
    assert_names("friday", draws.update("friday", |_, _| Ok(())));
    assert_names("friday", draws.pop_first());
    assert_names("friday", draws.retain(|_, _| false));
    assert_names("friday", draws.cast::<u64, Bytes>().iter()?.keys().next().unwrap());
    assert_eq!(draws.len(), 2);
    txn.commit()?;
    assert_names("friday", db.read()?.changes_since(&empty, DRAWS)?.next().unwrap());
    Ok(())
}

#[test]
fn writes_name_the_key() -> Result<()> {
    let db = Db::new();
    let mut txn = db.write()?;
    let mut draws = txn.table_mut(DRAWS)?;
    draws.put("monday", 1)?;
    assert_names("friday", draws.put("friday", 13));
    assert_names("friday", draws.update("friday", |_, update| update.set(13)));
    assert_names("friday", draws.try_update("friday", |_, update| update.set(13)));
    let mut cursor = draws.cursor_mut()?;
    assert_names("friday", cursor.put("friday", 13));
    cursor.first()?;
    assert_names("monday", cursor.replace(13));
    assert_eq!(cursor.current()?, Some(("monday", 1)));
    Ok(())
}

#[test]
fn a_message_shows_a_key_as_text_or_in_hexadecimal_and_cuts_a_long_one() -> Result<()> {
    let db = Db::new();
    let mut txn = db.write()?;
    let mut message = |def: TableDef<Bytes, Lucky>, key: &[u8]| {
        let message = txn.table_mut(def).unwrap().put(key, 13).unwrap_err().to_string();
        message.strip_prefix(&format!("{}: ", db.data_path().display())).unwrap().to_owned()
    };
    assert_eq!(message(DRAWS.cast(), b"ada"), r#"key "ada" of table "draws": codec: unlucky"#);
    assert_eq!(message(TableDef::main(), &258u32.to_be_bytes()), "key 0x00000102: codec: unlucky");
    let (long, shown) = ("€".repeat(100), "€".repeat(21));
    assert_eq!(message(TableDef::main(), long.as_bytes()), format!("key \"{shown}\"...: codec: unlucky"));
    Ok(())
}
