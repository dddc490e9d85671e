//! Keeps a second database in step with one that another process writes.
//!
//! With the arguments `SOURCE REPLICA` it follows any database whose tables are in the built-in orders, until it
//! is stopped. With none it starts a writer of its own, follows that, and checks the result.

use std::env::{args_os, current_exe};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use mdbx_store::codec::{Bytes, Str};
use mdbx_store::{
    Change, Env, ErrorKind, Kind, Multi, Options, Order, ReadTxn, Result, StoredOrder, TableDef, TableInfo,
    TableMut, TableName, Unique, WriteTxn,
};

/// Follows `source` until `is_done`, and gives the number of steps that took.
fn follow(source: &Env, replica: &Env, mut is_done: impl FnMut() -> Result<bool>) -> Result<u64> {
    // The replica may be new, or left from an earlier run. Only this first step reads both in full.
    let (mut seen, mut steps) = (source.read()?, 1);
    catch_up(replica, &replica.read()?, &seen)?;
    loop {
        let is_last = is_done()?;
        match source.wait_for_commit(seen.id(), Duration::from_millis(200))? {
            Some(now) => {
                catch_up(replica, &seen, &now)?;
                (seen, steps) = (now, steps + 1);
            }
            None if is_last => return Ok(steps),
            None => {}
        }
    }
}

/// Smaller pages than the source's might not hold its keys.
fn open_replica(source: &Env, path: &Path) -> Result<Env> {
    Options::new().page_size(source.info()?.page_size()).open(path)
}

/// Takes a replica that holds what `old` does to what `new` does, in one commit.
fn catch_up(replica: &Env, old: &ReadTxn, new: &ReadTxn) -> Result<()> {
    let mut txn = replica.write()?;
    for change in new.table_changes_since(old)? {
        match change {
            Change::Added(name, info) => update_table(&mut txn, &name, &info, None, new)?,
            Change::Removed(name, _) => name.map_or(Ok(()), |name| txn.remove_table(name).map(drop))?,
            Change::Changed { key: name, old: was, new: info } if options(&was) == options(&info) => {
                update_table(&mut txn, &name, &info, Some(old), new)?
            }
            Change::Changed { key: name, old: was, new: info } => {
                match &name {
                    Some(name) => drop(txn.remove_table(name)?),
                    None => {
                        // The empty main table keeps its options if they will do. Those of the other kind never do.
                        clear_main(&mut txn, was.is_multi())?;
                        clear_main(&mut txn, !info.is_multi())?;
                    }
                }
                update_table(&mut txn, &name, &info, None, new)?
            }
        }
    }
    txn.commit()
}

fn update_table(
    txn: &mut WriteTxn,
    name: &Option<TableName>,
    info: &TableInfo,
    old: Option<&ReadTxn>,
    new: &ReadTxn,
) -> Result<()> {
    if !info.is_multi() {
        let def = definition::<Unique>(name, info)?;
        return apply(txn.table_mut(def)?, def, old, new, |table, key, _| table.delete(key));
    }
    let def = definition::<Multi>(name, info)?.value_order(order(info.value_order())?);
    let def = if info.is_fixed_width() { def.fixed_width() } else { def };
    apply(txn.table_mut(def)?, def, old, new, |table, key, value| table.delete_value(key, value))
}

/// Without `old`, the table is empty.
fn apply<M: Kind>(
    mut table: TableMut<Bytes, Bytes, M>,
    def: TableDef<Bytes, Bytes, M>,
    old: Option<&ReadTxn>,
    new: &ReadTxn,
    delete: impl Fn(&mut TableMut<Bytes, Bytes, M>, &[u8], &[u8]) -> Result<bool>,
) -> Result<()> {
    let Some(old) = old else {
        return new
            .table(def)?
            .iter()?
            .try_for_each(|entry| entry.and_then(|(key, value)| table.append(key, value)));
    };
    // Removals go first, since a table of fixed widths cannot hold the old width beside the new.
    for change in new.changes_since(old, def)? {
        if let Change::Removed(key, value) = change? {
            delete(&mut table, key, value)?;
        }
    }
    for change in new.changes_since(old, def)? {
        if let Change::Added(key, value) | Change::Changed { key, new: value, .. } = change? {
            table.put(key, value)?;
        }
    }
    Ok(())
}

fn clear_main(txn: &mut WriteTxn, is_multi: bool) -> Result<()> {
    match is_multi {
        true => txn.table_mut(TableDef::<Bytes, Bytes, Multi>::main())?.clear(),
        false => txn.table_mut(TableDef::<Bytes, Bytes>::main())?.clear(),
    }
}

fn options(info: &TableInfo) -> impl PartialEq {
    let orders = (info.key_order(), info.value_order());
    let codecs = (info.key_codec(), info.value_codec());
    (info.is_multi(), orders, codecs, info.is_fixed_width(), info.align(), info.has_whole_separators())
}

fn definition<'n, M: Kind>(
    name: &'n Option<TableName>,
    info: &TableInfo,
) -> Result<TableDef<'n, Bytes, Bytes, M>> {
    let def = name.as_ref().map_or(TableDef::main(), |name| TableDef::from_bytes(name.as_bytes()));
    let def = def.key_order(order(info.key_order())?).align(info.align());
    let def = def.codec_names(info.key_codec(), info.value_codec());
    Ok(if info.has_whole_separators() { def.whole_separators() } else { def })
}

fn order(stored: StoredOrder) -> Result<Order> {
    match stored {
        StoredOrder::Bytes => Ok(Order::BYTES),
        StoredOrder::Reversed => Ok(Order::REVERSED),
        StoredOrder::Integer => Ok(Order::INTEGER),
        other => Err(ErrorKind::Unsupported(format!("this follower has no comparator for {other:?}")).into()),
    }
}

const COMMITS: u64 = 300;
const MAIN: TableDef<Bytes, Bytes, Multi> = TableDef::main();

/// The other process.
fn write(path: &Path) -> Result<()> {
    const USERS: TableDef<u64, Str> = TableDef::new("users");
    const TEAMS: TableDef<u64, u64, Multi> = TableDef::new("teams");
    const NOTES: TableDef<Str, Str> = TableDef::new("notes");

    let (env, mut rng) = (Env::open(path)?, fastrand::Rng::with_seed(1));
    for commit in 1..COMMITS {
        let mut txn = env.write()?;
        for id in std::iter::repeat_with(|| rng.u64(..2000)).take(20) {
            if (id + commit).is_multiple_of(4) {
                txn.table_mut(USERS)?.delete(id)?;
                txn.table_mut(TEAMS)?.delete_value(id % 7, id)?;
            } else {
                txn.table_mut(USERS)?.put(id, &format!("user {id}, as of commit {commit}"))?;
                txn.table_mut(TEAMS)?.put(id % 7, id)?;
            }
        }
        // A table comes and goes, and comes back in another order.
        if commit.is_multiple_of(40) {
            txn.remove_table("notes")?;
            let order = if commit.is_multiple_of(80) { Order::BYTES } else { Order::REVERSED };
            txn.table_mut(NOTES.key_order(order))?.put("since", &commit.to_string())?;
        } else if commit == 100 {
            txn.remove_table("notes")?;
        }
        txn.commit()?;
    }
    Ok(())
}

fn demonstrate() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("source");
    let source = Options::new().page_size(8192).open(&path)?;
    let replica = open_replica(&source, &dir.path().join("replica"))?;
    // Whatever an earlier run left is replaced.
    replica.batch(|txn| txn.table_mut(MAIN.fixed_width())?.put(b"left", b"over"))?;
    source
        .batch(|txn| [&b"a"[..], b"ab"].iter().try_for_each(|it| txn.table_mut(MAIN)?.put(&[7; 3000], it)))?;
    let mut writer = Command::new(current_exe()?).arg("--write").arg(&path).spawn()?;
    let steps = follow(&source, &replica, || Ok(writer.try_wait()?.is_some()))?;
    assert!(writer.wait()?.success());

    let (source, replica) = (source.read()?, replica.read()?);
    assert_eq!(source.id(), COMMITS);
    assert_eq!(replica.table_changes_since(&source)?, []);
    let users = replica.table_info("users")?.stats().entries();
    println!("the replica followed {COMMITS} commits in {steps} steps, and holds the same {users} users");
    Ok(())
}

fn main() -> Result<()> {
    match &args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => demonstrate(),
        [flag, path] if flag == "--write" => write(path.as_ref()),
        [source, replica] => {
            let source = Options::new().read_only(true).open(source)?;
            follow(&source, &open_replica(&source, replica.as_ref())?, || Ok(false)).map(drop)
        }
        _ => Err(ErrorKind::InvalidArgument("usage: follower [SOURCE REPLICA]".into()).into()),
    }
}
