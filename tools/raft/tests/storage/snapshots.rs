use futures_util::StreamExt;
use mdbx_store::codec::Bytes;
use mdbx_store::dump::DumpOptions;
use mdbx_store::{Kind, Multi, Options, Order, ReadTxn, Result, StoredOrder, TableDef, WriteTxn};
use openraft::RaftSnapshotBuilder;
use openraft::storage::RaftStateMachine;
use tempfile::tempdir;

use crate::fixture::*;
use crate::gate::{Gate, assert_waits};

type Unique = TableDef<'static, Bytes, Bytes>;
type Many = TableDef<'static, Bytes, Bytes, Multi>;

const BACKWARDS: Order = Order::custom("backwards", &|a, b| b.cmp(a));
const CUSTOM: Unique = Unique::new("custom").key_order(BACKWARDS).align(16);

fn fill<M: Kind>(txn: &mut WriteTxn, def: TableDef<Bytes, Bytes, M>) -> Result<()> {
    let mut table = txn.table_mut(def)?;
    (0..600u64).try_for_each(|n| table.put(&(n / 3 * 77).to_le_bytes(), &(n * 131).to_le_bytes()))
}

fn fill_tables_of_every_sort(txn: &mut WriteTxn) -> Result<()> {
    fill(txn, Unique::new("reversed").key_order(Order::REVERSED))?;
    fill(txn, Unique::new("integer").key_order(Order::INTEGER).align(64))?;
    fill(txn, Unique::from_bytes(b"\xff\0\n").whole_separators())?;
    fill(txn, CUSTOM)?;
    fill(txn, Unique::from_bytes(b"custom \xff\0\n\\").key_order(BACKWARDS))?;
    fill(txn, Many::new(""))?;
    fill(txn, Many::new("fixed").fixed_width().value_order(Order::INTEGER).align(8))?;
    fill(txn, Many::new("custom keys").key_order(BACKWARDS).value_order(Order::REVERSED))?;
    fill(txn, Many::new("custom values").value_order(BACKWARDS))?;
    txn.table_mut(TableDef::<(u8, i64), f32>::new("typed"))?.put((1, -1), 0.5)?;
    txn.table_mut(TableDef::<u8, char>::new("typed custom").key_order(BACKWARDS))?.put(1, 'a')?;
    txn.table_mut(Many::new("empty").value_order(Order::REVERSED))?;
    txn.table_mut(Unique::new("empty custom").key_order(BACKWARDS))?;
    for def in [Unique::new("extremes"), CUSTOM] {
        let mut table = txn.table_mut(def)?;
        table.put(b"", b"")?;
        table.put(&[7; 1982], &vec![9; 700_000])?;
    }
    Ok(())
}

/// The options and the entries of all tables.
fn content(txn: &ReadTxn) -> Outcome<(Vec<String>, Vec<u8>)> {
    assert!(txn.check()?.is_clean());
    let mut infos = vec![txn.main_table_info()?];
    for name in txn.table_names()? {
        infos.push(txn.table_info(name)?);
    }
    let options = infos.iter().map(|it| {
        let orders = [it.key_order(), it.value_order()];
        // A load sets the option, which a table in a custom order obeys in any case.
        let whole = it.has_whole_separators() || orders.iter().any(|it| matches!(it, StoredOrder::Custom(_)));
        format!(
            "{:?}",
            (orders, whole, it.is_multi(), it.is_fixed_width(), it.align(), it.key_codec(), it.value_codec())
        )
    });
    let mut text = Vec::new();
    _ = txn.dump(&mut text, DumpOptions::new().all_tables())?;
    let lines = text.split_inclusive(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"mapsize="));
    Ok((options.collect(), lines.collect::<Vec<_>>().concat()))
}

#[track_caller]
fn assert_same(a: &Machine, b: &Machine) {
    let [a, b] = [a, b].map(|machine| content(&machine.state().read().unwrap()).unwrap());
    assert_eq!(a.0, b.0);
    assert!(a.1 == b.1, "the entries differ");
}

#[tokio::test]
async fn every_sort_of_table_arrives_and_the_receivers_own_are_gone() -> Outcome {
    let (from, to) = (tempdir()?, tempdir()?);
    let ((_a, mut sender), (_b, mut receiver)) = (open(&from).await?, open(&to).await?);
    state_env(&from)?.batch(fill_tables_of_every_sort)?;
    apply(&mut sender, entries(1, 0..10)).await?;
    state_env(&to)?.batch(|txn| {
        fill(txn, Many::main().key_order(BACKWARDS))?;
        fill(txn, Many::new("reversed"))?;
        fill(txn, Unique::new("only here").key_order(BACKWARDS))
    })?;
    transfer(&mut sender, &mut receiver).await?;
    assert_same(&sender, &receiver);
    let txn = receiver.state().read()?;
    assert_eq!(txn.table(CUSTOM)?.get(&77u64.to_le_bytes())?, Some(&655u64.to_le_bytes()[..]));
    apply(&mut receiver, entries(1, 10..12)).await?;
    assert_eq!(counts(&*receiver.state().read()?)?, once_each(12));
    Ok(())
}

#[tokio::test]
async fn the_main_table_takes_the_senders_options() -> Outcome {
    let mains: [fn(&mut WriteTxn) -> Result<()>; 6] = [
        |txn| fill(txn, Unique::main().align(32).whole_separators()),
        |txn| fill(txn, Unique::main()),
        |txn| fill(txn, Unique::main().key_order(BACKWARDS)),
        |txn| fill(txn, Many::main().fixed_width()),
        |txn| fill(txn, Many::main()),
        |_| Ok(()),
    ];
    let to = tempdir()?;
    let (_log, mut receiver) = open(&to).await?;
    for main in mains {
        let from = tempdir()?;
        let (_log, mut sender) = open(&from).await?;
        state_env(&from)?.batch(main)?;
        apply(&mut sender, entries(1, 0..1)).await?;
        transfer(&mut sender, &mut receiver).await?;
        assert_same(&sender, &receiver);
    }
    Ok(())
}

#[tokio::test]
async fn commands_go_on_during_a_transfer_and_do_not_change_it() -> Outcome {
    let (from, to) = (tempdir()?, tempdir()?);
    let ((_a, mut sender), (_b, mut receiver)) = (open(&from).await?, open(&to).await?);
    apply(&mut sender, sized(1, 0..100, 50_000)).await?;
    let mut builder = sender.get_snapshot_builder().await;
    apply(&mut sender, entries(1, 100..101)).await?;
    let mut stream = mdbx_store_raft::send::<Types>(vote(1), builder.build_snapshot().await?);
    let (mut bytes, mut index) = (Vec::new(), 101);
    while let Some(piece) = stream.next().await {
        bytes.extend(piece?);
        apply(&mut sender, vec![entry(1, index, Command::Count { key: 99, text: String::new() })]).await?;
        index += 1;
    }
    let received = receive(&receiver, &bytes).await?;
    install(&mut receiver, received).await?;
    assert_eq!(counts(&*receiver.state().read()?)?, once_each(100));
    assert_eq!(receiver.applied_state().await?.0, Some(id(1, 99)));
    Ok(())
}

#[tokio::test]
async fn readers_keep_their_snapshot_through_an_install_which_is_seen_only_once_durable() -> Outcome {
    let (from, to, gate) = (tempdir()?, tempdir()?, Gate::default());
    let (_a, mut sender) = open(&from).await?;
    let (_b, mut receiver) = open_with(&to, Options::new(), gate.options()).await?;
    apply(&mut sender, sized(1, 0..400, 50_000)).await?;
    apply(&mut receiver, entries(1, 0..300)).await?;
    let (state, snapshot) = (receiver.state(), snapshot(&mut sender).await?);
    let before = state.read()?;
    let borrowed = before.table(COUNTS)?.get(7)?;

    gate.shut();
    assert_waits(install(&mut receiver, snapshot)).await;
    gate.until_holding().await;
    let during = state.read()?;
    gate.open();
    apply(&mut receiver, entries(1, 400..500)).await?;
    assert_eq!(counts(&*state.read()?)?, once_each(500));
    assert_eq!(borrowed, Some((1, &*"x".repeat(20))));
    assert_eq!((counts(&before)?, counts(&during)?), (once_each(300), once_each(300)));
    Ok(())
}

#[tokio::test]
async fn a_failed_install_leaves_the_old_state() -> Outcome {
    let (from, to) = (tempdir()?, tempdir()?);
    let (_a, mut sender) = open(&from).await?;
    let (_b, mut receiver) = open_with(&to, Options::new(), Options::new().quota(Some(1 << 20))).await?;
    apply(&mut receiver, entries(1, 0..3)).await?;
    apply(&mut sender, entries(1, 0..5)).await?;
    let mut mislabelled = snapshot(&mut sender).await?;
    mislabelled.meta.last_log_id = Some(id(1, 9));
    assert_fails(install(&mut receiver, mislabelled).await, "was announced as");
    apply(&mut sender, sized(1, 5..50, 50_000)).await?;
    assert_fails(transfer(&mut sender, &mut receiver).await, "quota");
    assert_eq!(counts(&*receiver.state().read()?)?, once_each(3));
    assert_eq!(receiver.applied_state().await?.0, Some(id(1, 2)));
    Ok(())
}
