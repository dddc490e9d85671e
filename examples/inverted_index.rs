//! A search index. One write transaction fills a table of words and then derives a table of prefixes from it,
//! reading its own uncommitted data on two threads.

use std::collections::BTreeSet;
use std::thread;

use mdbx_store::codec::Str;
use mdbx_store::{Env, Multi, Result, TableDef, WriteTxn};

const DOCUMENTS: TableDef<u32, Str> = TableDef::new("documents");
/// The documents that hold a word.
const WORDS: TableDef<Str, u32, Multi> = TableDef::new("words").fixed_width();
/// The documents that hold a word which starts with a prefix, for search as you type.
const PREFIXES: TableDef<Str, u32, Multi> = TableDef::new("prefixes").fixed_width();

const LONGEST_PREFIX: usize = 3;

const TEXTS: [&str; 4] = [
    "readers never wait for the writer",
    "one writer at a time",
    "a reader sees one snapshot",
    "the writer copies each page that it changes",
];

fn add_documents(txn: &mut WriteTxn) -> Result<()> {
    let mut split = txn.split();
    let (mut documents, mut words) = (split.table_mut(DOCUMENTS)?, split.table_mut(WORDS)?);
    for (id, text) in (0..).zip(TEXTS) {
        documents.append(id, text)?;
        text.split(' ').try_for_each(|word| words.put(word, id))?;
    }
    Ok(())
}

fn derive_prefixes(txn: &mut WriteTxn) -> Result<()> {
    let mut split = txn.split();
    let (words, mut prefixes) = (split.table(WORDS)?, split.table_mut(PREFIXES)?);
    // The prefixes are slices of the words as the transaction holds them. Nothing is copied.
    let scan = |skip: usize, take: usize| -> Result<BTreeSet<(&str, u32)>> {
        let mut found = BTreeSet::new();
        for entry in words.iter()?.skip(skip).take(take) {
            let (word, id) = entry?;
            found.extend((1..=LONGEST_PREFIX).filter_map(|len| word.get(..len)).map(|prefix| (prefix, id)));
        }
        Ok(found)
    };
    let half = words.len().div_ceil(2) as usize;
    thread::scope(|scope| {
        for worker in [0, half].map(|start| scope.spawn(move || scan(start, half))) {
            for (prefix, id) in worker.join().expect("a worker panicked")? {
                prefixes.put(prefix, id)?;
            }
        }
        Ok(())
    })
}

fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = Env::open(&dir)?;
    let mut txn = env.write()?;
    add_documents(&mut txn)?;
    derive_prefixes(&mut txn)?;
    txn.commit()?;

    let txn = env.read()?;
    let (documents, prefixes) = (txn.table(DOCUMENTS)?, txn.table(PREFIXES)?);
    for (typed, expected) in [("rea", &[0, 2][..]), ("wr", &[0, 1, 3]), ("a", &[1, 2]), ("z", &[])] {
        let ids = prefixes.values(typed, ..)?.collect::<Result<Vec<_>>>()?;
        assert_eq!(ids, expected);
        println!("{typed}: {} found", ids.len());
        for text in documents.get_many(ids)?.into_iter().flatten() {
            println!("    {text}");
        }
    }
    Ok(())
}
