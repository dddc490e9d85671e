//! Facts about an environment, its readers and its tables.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::admin::TreeStats;
use crate::error::Result;
use crate::os;
use crate::page::{CodecName, Meta, OrderKind, OrderName, PageSize, TableRecord};
use crate::store::{Connection, Reader};
use crate::txn::{MAX_NAME, MAX_NESTING};

/// The sizes that a database takes. They depend on its page size alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Limits(pub(super) PageSize);

impl Limits {
    /// The bytes of a key, a little under half a page. A key may be empty.
    pub fn max_key(&self) -> usize {
        self.0.max_key()
    }

    /// The bytes of a key and one of its sorted duplicates together, a little under half a page.
    pub fn max_duplicate(&self) -> usize {
        self.0.max_key()
    }

    /// The bytes of a value in a table without duplicates.
    pub fn max_value(&self) -> usize {
        PageSize::MAX_VALUE
    }

    /// The bytes of a table's name.
    pub fn max_table_name(&self) -> usize {
        MAX_NAME
    }

    /// The number of transactions that can be open inside one.
    pub fn max_nesting(&self) -> usize {
        MAX_NESTING
    }
}

impl fmt::Debug for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limits")
            .field("max_key", &self.max_key())
            .field("max_duplicate", &self.max_duplicate())
            .field("max_value", &self.max_value())
            .field("max_table_name", &self.max_table_name())
            .field("max_nesting", &self.max_nesting())
            .finish()
    }
}

/// The state of an environment at one moment.
#[derive(Clone)]
pub struct EnvInfo {
    pub(super) head: Meta,
    durable_id: u64,
    checkpoint_id: u64,
    last_commit_time: Option<SystemTime>,
    last_sync_time: Option<SystemTime>,
    file_size: u64,
    reader_slots: usize,
    reader_slots_used: usize,
}

impl EnvInfo {
    pub(super) fn of(connection: &Connection) -> Result<EnvInfo> {
        let (checkpoint_id, durable_id, head) =
            (connection.checkpoint_id().0, connection.durable_id().0, connection.head()?);
        let time = |seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds));
        Ok(EnvInfo {
            last_commit_time: connection.activity().last_commit_time(head.id).and_then(time),
            last_sync_time: connection.activity().last_sync_time().and_then(time),
            durable_id: durable_id.min(head.id.0),
            checkpoint_id: checkpoint_id.min(head.id.0),
            head,
            file_size: connection.file().len()?,
            reader_slots: connection.reader_table().capacity(),
            reader_slots_used: connection.reader_table().most_used(),
        })
    }

    /// The bytes of a page.
    pub fn page_size(&self) -> usize {
        self.head.identity.page_size.bytes()
    }

    /// The last commit.
    pub fn commit_id(&self) -> u64 {
        self.head.id.0
    }

    /// The last commit that would survive a power loss.
    pub fn durable_id(&self) -> u64 {
        self.durable_id
    }

    /// The last commit that would survive a power loss without a replay of the WAL.
    pub fn checkpoint_id(&self) -> u64 {
        self.checkpoint_id
    }

    /// When the last commit was made, to the second. For a deferred commit it may be as early as when its
    /// transaction began. Only the lock file keeps it, so it is `None` for a new copy, and may be after a crash.
    pub fn last_commit_time(&self) -> Option<SystemTime> {
        self.last_commit_time
    }

    /// When anything was last synced, to the second, if that was since the database was last closed by all.
    pub fn last_sync_time(&self) -> Option<SystemTime> {
        self.last_sync_time
    }

    /// Those of the [`pages`](Self::pages) that the WAL takes; see [`Options::commit_log`](crate::Options::commit_log).
    pub fn log_pages(&self) -> u64 {
        self.head.wal_pages()
    }

    /// The pages up to the last one that is used or free, those of the meta pages included.
    pub fn pages(&self) -> u64 {
        self.head.end.0
    }

    /// Those of the [`pages`](Self::pages) that the last commit does not use.
    pub fn free_pages(&self) -> u64 {
        self.head.free_pages
    }

    /// The bytes of the data file. It grows in steps, so this may be more than its pages.
    pub fn file_size(&self) -> u64 {
        self.file_size
    }

    /// The quota in bytes; see [`WriteTxn::set_quota`](crate::WriteTxn::set_quota).
    pub fn quota(&self) -> Option<u64> {
        self.head.quota
    }

    /// The size of the reader table.
    pub fn reader_slots(&self) -> usize {
        self.reader_slots
    }

    /// The most reader slots that have been in use since the database was first opened.
    pub fn reader_slots_used(&self) -> usize {
        self.reader_slots_used
    }
}

impl fmt::Debug for EnvInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EnvInfo")
            .field("page_size", &self.page_size())
            .field("commit_id", &self.commit_id())
            .field("durable_id", &self.durable_id())
            .field("checkpoint_id", &self.checkpoint_id())
            .field("last_commit_time", &self.last_commit_time())
            .field("last_sync_time", &self.last_sync_time())
            .field("pages", &self.pages())
            .field("log_pages", &self.log_pages())
            .field("free_pages", &self.free_pages())
            .field("file_size", &self.file_size())
            .field("quota", &self.quota())
            .field("reader_slots", &self.reader_slots())
            .field("reader_slots_used", &self.reader_slots_used())
            .finish()
    }
}

/// An open read transaction, in this process or another.
#[derive(Clone, Copy)]
pub struct ReaderInfo {
    reader: Reader,
    is_alive: bool,
}

impl ReaderInfo {
    pub(super) fn all(connection: &Connection) -> Result<Vec<ReaderInfo>> {
        Ok(connection
            .reader_table()
            .list()?
            .into_iter()
            .map(|(reader, is_alive)| ReaderInfo { reader, is_alive })
            .collect())
    }

    pub(crate) fn alive(reader: Reader) -> ReaderInfo {
        ReaderInfo { reader, is_alive: true }
    }

    /// The commit that it reads.
    pub fn commit_id(&self) -> u64 {
        self.reader.id
    }

    /// Its process, as numbered in that process's own namespace.
    pub fn pid(&self) -> u32 {
        self.reader.pid
    }

    /// The thread that began it.
    pub fn thread(&self) -> u64 {
        self.reader.thread
    }

    /// How long ago it began, to within a second, by the system's clock. It is zero for one that may not write the lock file.
    pub fn age(&self) -> Duration {
        Duration::from_secs(os::unix_seconds().saturating_sub(self.reader.began))
    }

    /// Whether its process is still running.
    pub fn is_alive(&self) -> bool {
        self.is_alive
    }
}

impl fmt::Debug for ReaderInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReaderInfo")
            .field("commit_id", &self.commit_id())
            .field("pid", &self.pid())
            .field("thread", &self.thread())
            .field("age", &self.age())
            .field("is_alive", &self.is_alive())
            .finish()
    }
}

/// The name of a table: any bytes, but text as a rule.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName(pub(crate) Box<[u8]>);

impl TableName {
    /// The name.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The name, if it is UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(&self.0).ok()
    }
}

impl AsRef<[u8]> for TableName {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl PartialEq<&str> for TableName {
    fn eq(&self, other: &&str) -> bool {
        *self.0 == *other.as_bytes()
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}

/// An [`Order`](crate::Order) as a table records it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StoredOrder {
    /// [`Order::BYTES`](crate::Order::BYTES).
    Bytes,
    /// [`Order::REVERSED`](crate::Order::REVERSED).
    Reversed,
    /// [`Order::INTEGER`](crate::Order::INTEGER).
    Integer,
    /// [`Order::custom`](crate::Order::custom), by its name.
    Custom(String),
}

impl StoredOrder {
    pub(crate) fn new(kind: OrderKind, custom: OrderName) -> StoredOrder {
        match kind {
            _ if custom.is_set() => StoredOrder::Custom(custom.to_string()),
            OrderKind::Bytes => StoredOrder::Bytes,
            OrderKind::Reversed => StoredOrder::Reversed,
            OrderKind::Integer => StoredOrder::Integer,
        }
    }
}

/// The options and the size of a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TableInfo(pub(super) TableRecord);

impl TableInfo {
    /// Its entries, depth and pages.
    pub fn stats(&self) -> TreeStats {
        TreeStats(self.0.tree)
    }

    /// Whether it has sorted duplicates.
    pub fn is_multi(&self) -> bool {
        self.0.layout.multi
    }

    /// The order of its keys.
    pub fn key_order(&self) -> StoredOrder {
        StoredOrder::new(self.0.layout.key_order, self.0.layout.custom_key_order)
    }

    /// The order of its duplicates.
    pub fn value_order(&self) -> StoredOrder {
        StoredOrder::new(self.0.layout.value_order, self.0.layout.custom_value_order)
    }

    /// The name of the codec of its keys, which may be [`CodecName::NONE`].
    pub fn key_codec(&self) -> CodecName {
        self.0.layout.codecs.key
    }

    /// The name of the codec of its values, which may be [`CodecName::NONE`].
    pub fn value_codec(&self) -> CodecName {
        self.0.layout.codecs.value
    }

    /// See [`TableDef::fixed_width`](crate::TableDef::fixed_width).
    pub fn is_fixed_width(&self) -> bool {
        self.0.layout.fixed_width
    }

    /// See [`TableDef::align`](crate::TableDef::align).
    pub fn align(&self) -> usize {
        1 << self.0.layout.align_shift
    }

    /// See [`TableDef::whole_separators`](crate::TableDef::whole_separators).
    pub fn has_whole_separators(&self) -> bool {
        self.0.layout.whole_separators
    }
}

impl fmt::Debug for TableInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableInfo")
            .field("stats", &self.stats())
            .field("is_multi", &self.is_multi())
            .field("key_order", &self.key_order())
            .field("value_order", &self.value_order())
            .field("key_codec", &self.key_codec())
            .field("value_codec", &self.value_codec())
            .field("is_fixed_width", &self.is_fixed_width())
            .field("align", &self.align())
            .field("has_whole_separators", &self.has_whole_separators())
            .finish()
    }
}
