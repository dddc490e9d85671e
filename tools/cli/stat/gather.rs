//! Gathers the [`Facts`] about either kind of database.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::Path;

use mdbx_store::codec::CodecName;
use mdbx_store::{CopyOptions, Env, Error, ErrorKind, ReadTxn, Result};
use mdbx_store::{LmdbFile, LmdbTable};

use super::facts::{Activity, Facts, Fill, Reader, Table, Tree, Wal};
use crate::launch::Failure;
use crate::snapshot_flag::SnapshotFlag;
use crate::source::Source;
use crate::table_name;

/// An LMDB file that is being written may have to be read again.
const ATTEMPTS: usize = 10;

pub enum Tables<'a> {
    None,
    Main,
    Named(&'a [u8]),
    All,
}

/// The parts of a facts that cost something.
pub struct Query<'a> {
    pub tables: Tables<'a>,
    pub freelist: bool,
    pub readers: bool,
    pub clear_readers: bool,
    pub measure: bool,
    pub unlocked: bool,
    pub snapshot: &'a SnapshotFlag,
    /// The bad pages that a measuring facts has carried on past.
    pub damage: RefCell<Vec<Error>>,
}

impl Query<'_> {
    fn unless_damaged<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if self.measure && matches!(error.kind(), ErrorKind::Damaged { .. }) => {
                let mut damage = self.damage.borrow_mut();
                if damage.iter().all(|known| known.kind().to_string() != error.kind().to_string()) {
                    damage.push(error);
                }
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}

pub fn facts(path: &Path, query: &Query<'_>) -> Result<Facts, Failure> {
    let attempt = || {
        query.damage.take();
        let open = |rescue| Source::open(path, rescue, query.unlocked, query.snapshot);
        match query.unless_damaged(open(false))?.map_or_else(|| open(true), Ok)? {
            Source::Store(env) => of_store(&env, query),
            Source::Lmdb(file) => of_lmdb(&file, query),
        }
    };
    let is_busy = |result: &Result<Facts>| {
        result.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::Busy(_)))
    };
    let settled = std::iter::repeat_with(attempt).take(ATTEMPTS - 1).find(|result| !is_busy(result));
    settled.unwrap_or_else(attempt).map_err(|error| match (error.kind(), &query.tables) {
        (ErrorKind::TableNotFound, Tables::Named(name)) => Failure::Message(format!(
            "{}: table {:?}: {}",
            path.display(),
            String::from_utf8_lossy(name),
            error.kind()
        )),
        _ => Failure::at(path, error),
    })
}

fn of_store(env: &Env, query: &Query<'_>) -> Result<Facts> {
    // Before this process takes a slot of its own.
    let (info, readers) = (env.info()?, readers_of(env)?);
    let openers = env.openers()?.into_iter().filter(|opener| !opener.is_this_env()).collect();
    let activity = Activity { info: info.clone(), writer: env.writer()?, openers, counters: env.counters()? };
    let cleared =
        if query.clear_readers { Some((env.clear_stale_readers()?, readers_of(env)?)) } else { None };
    let (txn, page_size) = (query.snapshot.read(env)?, info.page_size() as u64);
    // The free pages and the list of snapshots are the file's, whichever commit's tables are shown.
    let last = if query.snapshot.snapshot.is_some() { env.read()? } else { txn.clone() };
    let snapshots =
        query.freelist.then(|| query.unless_damaged(last.snapshot_sizes())).transpose()?.flatten();
    let table = |name| table_of(&txn, name, query, page_size);
    let tables = match query.tables {
        Tables::None => Vec::new(),
        Tables::Main => vec![table(None)?],
        Tables::Named(name) => {
            let name = table_name::resolve(name, || txn.table_names());
            vec![table_of(&txn, Some(&name), query, page_size)?]
        }
        Tables::All => {
            let names = query.unless_damaged(txn.table_names())?.unwrap_or_default();
            let names = [None].into_iter().chain(names.iter().map(|name| Some(name.as_bytes())));
            names.map(|name| table_of(&txn, name, query, page_size)).collect::<Result<_>>()?
        }
    };
    Ok(Facts {
        lmdb: None,
        map_address: None,
        map_size: info.quota().unwrap_or(info.file_size()).max(info.pages() * page_size),
        quota: info.quota(),
        file_size: info.file_size(),
        page_size,
        pages: info.pages(),
        commit_id: info.commit_id(),
        wal: (info.log_pages() > 0)
            .then(|| Wal { pages: info.log_pages(), commits: info.durable_id() - info.checkpoint_id() }),
        activity: Some(activity),
        reader_slots: info.reader_slots(),
        reader_slots_used: info.reader_slots_used(),
        readers,
        cleared,
        snapshots: snapshots.unwrap_or_default(),
        freelist: query.freelist.then(|| query.unless_damaged(last.freelist())).transpose()?.flatten(),
        compacted_size: compacted_size(query, page_size, |out, options| txn.copy_to_writer(out, options))?,
        tables,
    })
}

fn readers_of(env: &Env) -> Result<Vec<Reader>> {
    let readers = env.readers()?.into_iter().map(|reader| Reader {
        pid: reader.pid(),
        thread: reader.thread(),
        commit_id: Some(reader.commit_id()),
        is_alive: Some(reader.is_alive()),
        age: Some(reader.age()),
    });
    Ok(readers.collect())
}

fn table_of(txn: &ReadTxn, name: Option<&[u8]>, query: &Query<'_>, page_size: u64) -> Result<Table> {
    let info = name.map_or_else(|| txn.main_table_info(), |name| txn.table_info(name))?;
    let stats = info.stats();
    let used_bytes = query.measure.then(|| query.unless_damaged(txn.used_bytes(name))).transpose()?.flatten();
    Ok(Table {
        name: name.map(<[u8]>::to_vec),
        tree: stats.into(),
        codecs: [info.key_codec(), info.value_codec()],
        catalog: if name.is_none() { txn.catalog_stats().into() } else { Tree::default() },
        fill: used_bytes.map(|used_bytes| Fill { bytes: stats.pages() * page_size, used_bytes }),
    })
}

fn of_lmdb(file: &LmdbFile, query: &Query<'_>) -> Result<Facts> {
    let table = |name: Option<&[u8]>, table: &LmdbTable<'_>| {
        let fill = query.measure.then(|| query.unless_damaged(table.measure())).transpose()?.flatten();
        Ok(Table {
            name: name.map(<[u8]>::to_vec),
            tree: table.stats().into(),
            codecs: [CodecName::NONE; 2],
            catalog: Tree::default(),
            fill: fill.map(|size| Fill { bytes: size.bytes(), used_bytes: size.used_bytes() }),
        })
    };
    let main = file.main_table()?;
    let tables = match query.tables {
        Tables::None => Vec::new(),
        Tables::Main => vec![table(None, &main)?],
        Tables::Named(typed) => {
            let names = || Ok(file.tables()?.into_iter().map(|(name, _)| name).collect());
            let wanted = &table_name::resolve(typed, names)[..];
            let found = file.tables()?.into_iter().find(|(name, _)| name.as_bytes() == wanted);
            vec![table(Some(wanted), &found.ok_or(ErrorKind::TableNotFound)?.1)?]
        }
        Tables::All => {
            let named = file.tables()?;
            let named = named.iter().map(|(name, found)| table(Some(name.as_bytes()), found));
            [table(None, &main)].into_iter().chain(named).collect::<Result<_>>()?
        }
    };
    let slots = if query.readers { file.readers()? } else { Vec::new() };
    let readers: Vec<_> = (slots.iter().flatten())
        .map(|slot| Reader {
            pid: slot.pid(),
            thread: slot.thread(),
            commit_id: slot.commit_id(),
            is_alive: None,
            age: None,
        })
        .collect();
    Ok(Facts {
        lmdb: Some(file.variant()),
        map_address: file.map_address(),
        wal: None,
        activity: None,
        map_size: file.map_size(),
        quota: None,
        file_size: file.file_size(),
        page_size: file.page_size() as u64,
        pages: file.pages(),
        commit_id: file.commit_id(),
        reader_slots: file.reader_slots(),
        reader_slots_used: slots.len(),
        // LMDB's lock file is never written.
        cleared: query.clear_readers.then(|| (0, readers.clone())),
        readers,
        snapshots: Vec::new(),
        freelist: query.freelist.then(|| query.unless_damaged(file.freelist())).transpose()?.flatten(),
        compacted_size: compacted_size(query, 4096, |out, options| {
            file.import_to_writer(out, options).map(drop)
        })?,
        tables,
    })
}

/// Makes the copy and throws it away, if the whole database is to be measured.
fn compacted_size(
    query: &Query<'_>,
    page_size: u64,
    copy: impl FnOnce(&mut ByteCount, CopyOptions<'_>) -> Result<()>,
) -> Result<Option<u64>> {
    if !query.measure || !matches!(query.tables, Tables::All) {
        return Ok(None);
    }
    let mut count = ByteCount(0);
    let copied = query.unless_damaged(copy(&mut count, CopyOptions::new().compact(true)))?;
    // Only a stream ends in a page for its meta record.
    Ok(copied.map(|()| count.0 - page_size))
}

struct ByteCount(u64);

impl Write for ByteCount {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
