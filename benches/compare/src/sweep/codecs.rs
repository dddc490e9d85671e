//! The typed API with each codec. LMDB stores the same bytes through heed, and like heed checks no write.

use std::hint::black_box;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use heed::EnvFlags;
use mdbx_store::TableDef;
use mdbx_store::codec::{
    BigEndian, Bincode, Codec, Json, MessagePack, Native, Scratch, Serde, Str, Unchecked,
};
use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::heed_api::open_env;
use super::shapes::scaled;
use super::typed::open_deferred;
use super::{Contest, Side};

const OPERATIONS: [&str; 3] = ["put", "get", "scan"];

/// What every codec's keys and values are taken from. Its `id` and its `name` are unique.
#[derive(PartialEq, Serialize, Deserialize)]
struct User {
    id: u64,
    name: String,
    score: f64,
    groups: Vec<u32>,
}

/// A choice of codecs, with the entry that a user becomes in them.
trait Schema {
    type Key: Codec;
    type Value: Codec;
    /// Gives the bytes of `Value`.
    type UncheckedValue: Codec;

    fn key(user: &User) -> <Self::Key as Codec>::In<'_>;
    fn value(user: &User) -> <Self::Value as Codec>::In<'_>;
    fn unchecked_value(user: &User) -> <Self::UncheckedValue as Codec>::In<'_>;
    fn matches(user: &User, value: <Self::Value as Codec>::Out<'_>) -> bool;
}

macro_rules! schemas {
    (|$user:ident| $($name:literal: $key:ty = $to_key:expr, $value:ty | $unchecked:ty = $to_value:expr, $out:expr;)*) => {
        pub fn contests<'a>(scale: f64) -> Vec<Contest<'a>> {
            vec![$({
                enum This {}
                impl Schema for This {
                    type Key = $key;
                    type Value = $value;
                    type UncheckedValue = $unchecked;

                    fn key($user: &User) -> <$key as Codec>::In<'_> { $to_key }
                    fn value($user: &User) -> <$value as Codec>::In<'_> { $to_value }
                    fn unchecked_value($user: &User) -> <$unchecked as Codec>::In<'_> { $to_value }
                    fn matches($user: &User, value: <$value as Codec>::Out<'_>) -> bool { value == $out }
                }
                Contest::new("codec", $name, &OPERATIONS, move |side, dir, clock| match side {
                    Side::Ours => ours::<This>(dir, &users(scale), clock),
                    Side::Lmdb => lmdb::<This>(dir, &users(scale), clock),
                })
            }),*]
        }
    };
}

schemas! { |user|
    "integers": u64 = user.id, i64 | i64 = user.id as i64, user.id as i64;
    "foreign": Native<u64> = user.id, BigEndian<i64> | BigEndian<i64> = user.id as i64, user.id as i64;
    "strings": Str = &user.name, Str | Str = &user.name, user.name;
    "tuples": (Str, u64) = (&user.name, user.id), Option<f64> | Option<f64> = Some(user.score), Some(user.score);
    "postcard": u64 = user.id, Serde<User> | Unchecked<Serde<User>> = user, *user;
    "bincode": u64 = user.id, Bincode<User> | Unchecked<Bincode<User>> = user, *user;
    "msgpack": u64 = user.id, MessagePack<User> | Unchecked<MessagePack<User>> = user, *user;
    "json": u64 = user.id, Json<User> | Unchecked<Json<User>> = user, *user;
    "unchecked-json": u64 = user.id, Unchecked<Json<User>> | Unchecked<Json<User>> = user, *user;
}

fn users(scale: f64) -> Vec<User> {
    let mut rng = Rng::with_seed(3);
    let user = |_| {
        let (id, groups) = (rng.u64(..), (0..4).map(|_| rng.u32(..5000)).collect());
        User { id, name: format!("user-{id}@example.com"), score: rng.f64(), groups }
    };
    (0..scaled(100_000, scale)).map(user).collect()
}

fn ours<S: Schema>(dir: &Path, users: &[User], clock: &mut Clock) -> Result<()> {
    let (env, def) = (open_deferred(dir)?, TableDef::<S::Key, S::Value>::new("users"));
    clock.time("put", users.len(), || {
        let mut txn = env.write()?;
        let mut table = txn.table_mut(def)?;
        users.iter().try_for_each(|user| table.put(S::key(user), S::value(user)))?;
        Ok(txn.commit()?)
    })?;
    let txn = env.read()?;
    let table = txn.table(def)?;
    read::<S>(
        users,
        clock,
        |user| Ok(table.get(S::key(user))?),
        || table.iter()?.map(|entry| Ok(entry.map(black_box).map(|_| 1)?)).sum(),
    )
}

fn lmdb<S: Schema>(dir: &Path, users: &[User], clock: &mut Clock) -> Result<()> {
    let env = open_env(dir, 1, EnvFlags::NO_SYNC)?;
    let table = clock.time("put", users.len(), || {
        let mut txn = env.write_txn()?;
        let table = env.create_database::<heed::types::Bytes, heed::types::Bytes>(&mut txn, Some("users"))?;
        for user in users {
            let (key, value) = (S::key(user), S::unchecked_value(user));
            let [for_key, for_value] = &mut [Scratch::new(), Scratch::new()];
            table.put(
                &mut txn,
                S::Key::encode(&key, for_key)?,
                S::UncheckedValue::encode(&value, for_value)?,
            )?;
        }
        txn.commit()?;
        Ok(table)
    })?;
    let txn = env.read_txn()?;
    let get = |user: &User| {
        let value = table.get(&txn, S::Key::encode(&S::key(user), &mut Scratch::new())?)?;
        Ok(value.map(S::Value::decode).transpose()?)
    };
    let decode = |entry: heed::Result<(&[u8], &[u8])>| {
        let (key, value) = entry?;
        black_box((S::Key::decode(key)?, S::Value::decode(value)?));
        Ok(1)
    };
    read::<S>(users, clock, get, || table.iter(&txn)?.map(decode).sum())
}

/// `scan` decodes every entry, and returns their number. An untimed scan comes first, as in the other rows.
fn read<'t, S: Schema>(
    users: &[User],
    clock: &mut Clock,
    get: impl Fn(&User) -> Result<Option<<S::Value as Codec>::Out<'t>>>,
    scan: impl Fn() -> Result<usize>,
) -> Result<()> {
    scan()?;
    clock.time("get", users.len(), || {
        for user in users.iter().rev() {
            ensure!(S::matches(user, get(user)?.context("a key is missing")?), "a value is wrong");
        }
        Ok(())
    })?;
    ensure!(clock.time("scan", users.len(), scan)? == users.len(), "a scan missed entries");
    Ok(())
}
