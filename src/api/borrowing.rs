//! What the borrow checker must refuse, as tests for rustdoc to run.
//!
//! Each case is a pair of programs that differ in one step. The first must compile and run, which shows that
//! the second fails because of that step.

macro_rules! program {
    ($attributes:expr, $($step:tt)*) => {
        concat!(
            "```", $attributes, "\n",
            "use mdbx_store::{*, codec::Str};\n",
            "const T: TableDef<Str, Str> = TableDef::new(\"t\");\n",
            "const M: TableDef<Str, Str, Multi> = TableDef::new(\"m\");\n",
            "let dir = tempfile::tempdir()?;\n",
            "let env = Env::open(&dir)?;\n",
            "env.batch(|txn| txn.table_mut(T)?.put(\"k\", \"v\").and(txn.table_mut(M)?.put(\"k\", \"v\")))?;\n",
            stringify!($($step)*), "\n",
            "Ok::<(), Error>(())\n",
            "```",
        )
    };
}

macro_rules! case {
    // A borrow may be used before the step that ends it, and not after.
    ($name:ident, $code:ident, { $($setup:tt)* } use { $($use:tt)* } before { $($end:tt)* }) => {
        case!($name, $code, { $($setup)* } allow { $($use)* $($end)* } refuse { $($end)* $($use)* });
    };
    ($name:ident, $code:ident, { $($setup:tt)* } allow { $($good:tt)* } refuse { $($bad:tt)* }) => {
        mod $name {
            #[doc = program!("", $($setup)* $($good)*)]
            mod allowed {}
            #[doc = program!(concat!("compile_fail,", stringify!($code)), $($setup)* $($bad)*)]
            mod refused {}
        }
    };
}

case!(a_value_outlives_its_snapshot, E0505, {
    let txn = env.read()?;
    let value = txn.table(T)?.get("k")?;
} use { assert_eq!(value, Some("v")); } before { drop(txn); });

case!(a_key_outlives_its_snapshot, E0505, {
    let txn = env.read()?;
    let (key, _) = txn.table(T)?.first()?.unwrap();
} use { assert_eq!(key, "k"); } before { drop(txn); });

case!(a_cursor_outlives_its_snapshot, E0505, {
    let txn = env.read()?;
    let mut cursor = txn.table(T)?.cursor()?;
} use { cursor.next()?; } before { drop(txn); });

case!(packed_duplicates_outlive_their_snapshot, E0505, {
    let txn = env.read()?;
    let packed = txn.table(M)?.packed_values("k", ..)?.next().unwrap()?;
} use { assert_eq!(packed.as_bytes(), b"v"); } before { drop(txn); });

case!(an_iterator_leaves_the_function_that_owns_its_snapshot, E0515, {} allow {
    fn entries(txn: &ReadTxn) -> Result<Iter<'_, Str, Str>> { txn.table(T)?.iter() }
} refuse {
    fn entries(txn: &ReadTxn) -> Result<Iter<'_, Str, Str>> { txn.clone().table(T)?.iter() }
});

case!(a_table_goes_to_a_thread_that_may_outlive_its_snapshot, E0597, {
    let txn = env.read()?;
    let table = txn.table(T)?;
} allow {
    std::thread::scope(|scope| drop(scope.spawn(move || table.len())));
} refuse {
    std::thread::spawn(move || table.len());
});

case!(a_snapshot_is_written_to, E0599, {}
    allow { env.write()?.table_mut(T)?; }
    refuse { env.read()?.table_mut(T)?; });

case!(a_value_outlives_the_commit, E0505, {
    let txn = env.write()?;
    let value = txn.table(T)?.get("k")?;
} use { assert_eq!(value, Some("v")); } before { txn.commit()?; });

case!(a_value_survives_a_put, E0502, {
    let mut txn = env.write()?;
    let mut table = txn.table_mut(T)?;
    let value = table.get("k")?;
} use { assert_eq!(value, Some("v")); } before { table.put("k", "w")?; });

case!(a_duplicate_survives_a_delete, E0502, {
    let mut txn = env.write()?;
    let mut table = txn.table_mut(M)?;
    let value = table.values("k", ..)?.next().unwrap()?;
} use { assert_eq!(value, "v"); } before { table.delete("k")?; });

case!(an_iterator_survives_a_write, E0502, {
    let mut txn = env.write()?;
    let mut table = txn.table_mut(T)?;
    let mut entries = table.iter()?;
} use { entries.next(); } before { table.clear()?; });

case!(a_cursor_survives_a_write_through_another_handle, E0502, {
    let mut txn = env.write()?;
    let mut cursor = txn.table(T)?.cursor()?;
} use { cursor.next()?; } before { txn.table_mut(T)?.clear()?; });

case!(a_table_survives_its_removal, E0502, {
    let mut txn = env.write()?;
    let table = txn.table(T)?;
} use { table.get("k")?; } before { txn.remove_table("t")?; });

case!(what_a_write_cursor_lent_survives_its_delete, E0499, {
    let mut txn = env.write()?;
    let mut table = txn.table_mut(T)?;
    let mut cursor = table.cursor_mut()?;
    let entry = cursor.next()?;
} use { assert_eq!(entry, Some(("k", "v"))); } before { cursor.delete()?; });

case!(a_write_cursor_survives_a_write_to_its_table, E0499, {
    let mut txn = env.write()?;
    let mut table = txn.table_mut(T)?;
    let mut cursor = table.cursor_mut()?;
} use { cursor.next()?; } before { table.put("a", "b")?; });

case!(a_parent_is_read_while_its_child_is_open, E0502, {
    let mut txn = env.write()?;
    let child = txn.nested()?;
} use { child.commit()?; } before { txn.table(T)?; });

case!(a_value_outlives_a_nested_transaction, E0505, {
    let mut txn = env.write()?;
    let child = txn.nested()?;
    let value = child.table(T)?.get("k")?;
} use { assert_eq!(value, Some("v")); } before { child.abort(); });

case!(what_a_split_lent_survives_a_write_outside_it, E0499, {
    let mut txn = env.write()?;
    let value = txn.split().table(T)?.get("k")?;
} use { assert_eq!(value, Some("v")); } before { txn.table_mut(T)?.clear()?; });

case!(two_rooms_to_fill_are_swapped, E0521, {
    let mut txn = env.write()?;
    let mut split = txn.split();
    let (mut one, mut other) = (split.table_mut(T)?, split.table_mut(TableDef::<Str, Str>::main())?);
} allow {
    one.put_with("k", 1, |a| other.put_with("k", 1, |b| a.swap_with_slice(b)).unwrap())?;
} refuse {
    one.put_with("k", 1, |mut a| other.put_with("k", 1, |mut b| std::mem::swap(&mut a, &mut b)).unwrap())?;
});

case!(the_old_value_of_an_update_is_kept, E0521, {
    let mut txn = env.write()?;
    let mut kept = None;
} allow {
    txn.table_mut(T)?.update("k", |old, _| Ok(kept = old.map(str::to_owned)))?;
} refuse {
    txn.table_mut(T)?.update("k", |old, _| Ok(kept = old))?;
});

case!(a_value_leaves_its_batch, E0521, {
    let mut kept = None;
} allow {
    env.batch(|txn| Ok::<_, Error>(kept = txn.table(T)?.get("k")?.map(str::to_owned)))?;
} refuse {
    env.batch(|txn| Ok::<_, Error>(kept = txn.table(T)?.get("k")?))?;
});

case!(a_popped_entry_survives_the_next_pop, E0499, {
    let mut txn = env.write()?;
    let mut table = txn.table_mut(T)?;
    let entry = table.pop_first()?;
} use { assert_eq!(entry, Some(("k", "v"))); } before { table.pop_first()?; });

case!(a_change_outlives_the_older_snapshot, E0505, {
    let older = env.read()?;
    env.batch(|txn| txn.table_mut(T)?.clear())?;
    let newer = env.read()?;
    let change = newer.changes_since(&older, T)?.next().unwrap()?;
} use { assert_eq!(change, Change::Removed("k", "v")); } before { drop(older); });
