//! Compresses JSON records with and without a dictionary, and prints the ratios and the speeds.
//!
//! With a file's path it takes that file's lines for the records, which shows what a dictionary would gain on your own data.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Instant;

use mdbx_store::codec::{Bytes, Compressed, Compression, NoDictionary, Str};
use mdbx_store::{Env, TableDef};

/// A program that keeps its data would keep the dictionary too: in its source, or in a table that it reads when it starts.
static SAMPLES: OnceLock<String> = OnceLock::new();

/// The first `LEN` bytes of the samples.
enum Sampled<const LEN: usize> {}

impl<const LEN: usize> Compression for Sampled<LEN> {
    fn dictionary() -> &'static [u8] {
        let samples = SAMPLES.get().expect("the samples are taken first").as_bytes();
        &samples[..LEN.min(samples.len())]
    }
}

fn order(random: &mut fastrand::Rng) -> String {
    let [status, name, city, product, carrier] = [
        ["pending", "paid", "shipped", "delivered", "refunded"],
        ["ada", "grace", "edsger", "barbara", "donald"],
        ["Lisbon", "Osaka", "Toronto", "Nairobi", "Hamburg"],
        ["keyboard", "monitor stand", "usb cable", "desk lamp", "notebook"],
        ["post", "express", "courier", "pickup", "freight"],
    ]
    .map(|words| words[random.usize(..words.len())]);
    let [id, customer, price, zip] = [100_000_000, 1_000_000, 20_000, 100_000].map(|end| random.u32(..end));
    let [month, day, hour, minute, quantity] = [12, 28, 23, 59, 5].map(|last| random.u32(1..=last));
    [
        format!(r#"{{"order_id":{id},"status":"{status}","created_at":"2025-{month:02}-{day:02}T{hour:02}:{minute:02}:00Z","#),
        format!(r#""customer":{{"id":{customer},"email":"{name}@example.com","newsletter":{}}},"#, random.bool()),
        format!(r#""shipping":{{"city":"{city}","postal_code":"{zip:05}","carrier":"{carrier}"}},"#),
        format!(r#""items":[{{"product":"{product}","quantity":{quantity},"unit_price_cents":{price}}}],"#),
        r#""currency":"EUR","discount_code":null}"#.to_owned(),
    ]
    .concat()
}

fn measure<S: Compression>(label: &str, records: &[String]) -> mdbx_store::Result<()> {
    let (env, def) = (Env::temporary()?, TableDef::<u64, Compressed<Str, S>>::new("records"));
    let mut txn = env.write()?;
    let (mut table, start) = (txn.table_mut(def)?, Instant::now());
    (0..).zip(records).try_for_each(|(key, record)| table.put(key, record))?;
    let put = start.elapsed() / records.len() as u32;
    txn.commit()?;

    let txn = env.read()?;
    let (table, start) = (txn.table(def)?, Instant::now());
    for (key, record) in (0..).zip(records) {
        assert_eq!(table.get(key)?.expect("it was stored").decode()?, record);
    }
    let get = start.elapsed() / records.len() as u32;

    let stored = table.cast::<u64, Bytes>().iter()?.map(|entry| entry.map(|(_, value)| value.len()));
    let ratio = records.concat().len() as f64 / stored.sum::<mdbx_store::Result<usize>>()? as f64;
    println!("{label:<22} ratio {ratio:.2}, put {put:.1?}, get {get:.1?}");
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut records: Vec<String> = match std::env::args_os().nth(1) {
        Some(path) => std::fs::read_to_string(path)?.lines().map(str::to_owned).collect(),
        None => (0..10_000).map(|_| order(&mut random)).collect(),
    };
    if records.len() < 10 {
        return Err("it takes at least ten records".into());
    }
    // A record that is in the dictionary would flatter it, so the samples are not measured.
    random.shuffle(&mut records);
    let (samples, records) = records.split_at(records.len() / 10);
    SAMPLES.get_or_init(|| samples.concat());

    println!("{} records of {} bytes on average", records.len(), records.concat().len() / records.len());
    measure::<NoDictionary>("no dictionary", records)?;
    measure::<Sampled<1024>>("dictionary of 1 KiB", records)?;
    measure::<Sampled<4096>>("dictionary of 4 KiB", records)?;
    Ok(measure::<Sampled<32768>>("dictionary of 32 KiB", records)?)
}
