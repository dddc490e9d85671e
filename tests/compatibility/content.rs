//! What the files of format 1 hold.

use std::cmp::Ordering;

use mdbx_store::codec::{Bytes, Native, Serde, Str};
use mdbx_store::{Codec, Env, Kind, Multi, Order, Result, TableDef, Txn, WriteTxn};

pub const PAGE_SIZES: [usize; 5] = [4096, 8192, 16384, 32768, 65536];
pub const QUOTA: u64 = 1 << 30;

const BY_LENGTH: Order = Order::custom("by length", &by_length);

pub const MAIN: TableDef<Bytes, Bytes> = TableDef::main();
pub const DUPLICATES: TableDef<Bytes, Bytes, Multi> = TableDef::new("duplicates");
pub const COUNTER: TableDef<(), u64> = TableDef::new("counter");
pub const DEEP: TableDef<Bytes, Bytes> = TableDef::new("deep").whole_separators();
pub const ALIGNED: TableDef<Bytes, Bytes> = TableDef::new("aligned").align(16);

/// In the order of their table.
type Entries = Vec<(Vec<u8>, Vec<u8>)>;

fn by_length(a: &[u8], b: &[u8]) -> Ordering {
    (a.len(), a).cmp(&(b.len(), b))
}

fn filler(seed: usize, len: usize) -> Vec<u8> {
    (0..len).map(|i| (seed * 31 + i * 7) as u8).collect()
}

/// Two leaves, the empty key, an empty value, and overflow values of one page and of three.
pub fn main(page_size: usize) -> Entries {
    let small = (0..page_size / 100).map(|i| (format!("key {i:04}").into_bytes(), filler(i, i % 7 * 40)));
    let large =
        [(b"large 1".to_vec(), filler(1, page_size)), (b"large 3".to_vec(), filler(3, 2 * page_size + 5))];
    [(Vec::new(), b"under the empty key".to_vec())].into_iter().chain(small).chain(large).collect()
}

/// A lone value, a packed run that spans leaves, and a run of varied lengths.
pub fn duplicates(page_size: usize) -> Entries {
    let long = (0..page_size as u64 / 6).map(|i| (b"packed".to_vec(), (i * 3).to_be_bytes().to_vec()));
    let varied = (0..20).map(|len| (b"varied".to_vec(), vec![b'v'; len]));
    [(b"lone".to_vec(), b"one".to_vec())].into_iter().chain(long).chain(varied).collect()
}

/// Fills a table, or compares it.
trait Visitor {
    fn bytes<M: Kind>(&mut self, def: TableDef<Bytes, Bytes, M>, entries: Entries) -> Result<()>;

    fn typed<K: Codec, V: Codec>(
        &mut self,
        name: &str,
        entry: (K::In<'_>, V::In<'_>),
        is_it: impl Fn(K::Out<'_>, V::Out<'_>) -> bool,
    ) -> Result<()>;
}

impl Visitor for WriteTxn<'_> {
    fn bytes<M: Kind>(&mut self, def: TableDef<Bytes, Bytes, M>, entries: Entries) -> Result<()> {
        let mut table = self.table_mut(def)?;
        entries.iter().try_for_each(|(key, value)| table.append(key, value))
    }

    fn typed<K: Codec, V: Codec>(
        &mut self,
        name: &str,
        (key, value): (K::In<'_>, V::In<'_>),
        _: impl Fn(K::Out<'_>, V::Out<'_>) -> bool,
    ) -> Result<()> {
        self.table_mut(TableDef::<K, V>::new(name))?.put(key, value)
    }
}

impl Visitor for &Txn {
    fn bytes<M: Kind>(&mut self, def: TableDef<Bytes, Bytes, M>, entries: Entries) -> Result<()> {
        let table = self.table(def)?;
        let found = table.iter()?.map(|entry| entry.map(|(key, value)| (key.to_vec(), value.to_vec())));
        assert!(found.collect::<Result<Entries>>()? == entries, "{def:?} differs");
        for (rank, (key, value)) in entries.iter().enumerate() {
            if rank == 0 || entries[rank - 1].0 != *key {
                assert_eq!((table.get(key)?, table.rank(key)?), (Some(&value[..]), rank as u64), "{def:?}");
            }
        }
        Ok(())
    }

    fn typed<K: Codec, V: Codec>(
        &mut self,
        name: &str,
        (key, _): (K::In<'_>, V::In<'_>),
        is_it: impl Fn(K::Out<'_>, V::Out<'_>) -> bool,
    ) -> Result<()> {
        let entry = self.table(TableDef::<K, V>::new(name))?.cursor()?.seek_exact(key)?;
        assert!(entry.is_some_and(|(key, value)| is_it(key, value)), "{name} differs");
        Ok(())
    }
}

fn basics(visitor: &mut impl Visitor, page_size: usize) -> Result<()> {
    visitor.bytes(MAIN, main(page_size))?;
    visitor.bytes(DUPLICATES, duplicates(page_size))
}

fn features(visitor: &mut impl Visitor) -> Result<()> {
    type Item = fn(u32) -> Vec<u8>;
    let orders: [(&str, Order, Item); 4] = [
        ("reversed", Order::REVERSED, |i| format!("{i:05} in the end").bytes().rev().collect()),
        ("integer 4", Order::INTEGER, |i| (i * 77).to_le_bytes().to_vec()),
        ("integer 8", Order::INTEGER, |i| (u64::from(i) << 28).to_le_bytes().to_vec()),
        ("custom", BY_LENGTH, |i| (i * i).to_string().into_bytes()),
    ];
    for (name, order, item) in orders {
        let (keys, values) = (format!("{name} keys"), format!("{name} duplicates"));
        let def = TableDef::<_, _>::new(&keys).key_order(order);
        visitor.bytes(def, (0..300).map(|i| (item(i), filler(i as usize, 12))).collect())?;
        let def = TableDef::<_, _, Multi>::new(&values).value_order(order);
        visitor.bytes(def, (0..1300).map(|i| (vec![(i / 1200) as u8], item(i))).collect())?;
    }
    visitor.bytes(DEEP, (0..24).map(|i| ([vec![b'k'; 1400], vec![i]].concat(), vec![i])).collect())?;
    visitor.bytes(ALIGNED, (1..80).map(|len| (vec![b'a'; len], filler(len, len % 33))).collect())?;
    let fixed = TableDef::<_, _, Multi>::new("fixed").fixed_width().align(8);
    visitor.bytes(fixed, (0..600u64).map(|i| (b"odd".to_vec(), i.to_be_bytes().to_vec())).collect())?;
    visitor.bytes(TableDef::<_, _>::from_bytes(b"empty, and no text \xff\0"), Vec::new())?;

    visitor.typed::<Str, ()>("str", ("grüß", ()), |key, ()| key == "grüß")?;
    visitor.typed::<[u8; 3], Native<u64>>("array", (&[1, 2, 3], 258), |key, value| {
        (key, value) == (&[1, 2, 3], 258)
    })?;
    let (unsigned, signed) = ((1, 258, 3 << 20, 4 << 40, 5 << 100), (-1, -258, 3, i64::MIN, -5 << 100));
    visitor.typed::<(u8, u16, u32, u64, u128), (i8, i16, i32, i64, i128)>(
        "integers",
        (unsigned, signed),
        |key, value| (key, value) == (unsigned, signed),
    )?;
    visitor.typed::<(Str, Bytes, Str), Native<u32>>(
        "tuple",
        (("a\0b", &[1, 0, 2], "end"), 7),
        |key, value| (&*key.0, &*key.1, key.2, value) == ("a\0b", &[1, 0, 2][..], "end", 7),
    )?;
    let record = (300u32, Some("text".to_owned()), vec![-1i64, 1]);
    visitor.typed::<u8, Serde<(u32, Option<String>, Vec<i64>)>>("serde", (0, &record), |_, value| {
        value == record
    })
}

pub fn write_basics(txn: &mut WriteTxn<'_>, page_size: usize) -> Result<()> {
    basics(txn, page_size)
}

pub fn write_features(txn: &mut WriteTxn<'_>) -> Result<()> {
    features(txn)
}

pub fn verify_basics(env: &Env) -> Result<()> {
    basics(&mut &*env.read()?, env.info()?.page_size())
}

pub fn verify_features(mut txn: &Txn) -> Result<()> {
    features(&mut txn)
}
