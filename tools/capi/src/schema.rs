//! What a transaction does to whole tables: opening, describing, ordering and dropping them.

use std::ffi::c_uint;
use std::sync::atomic::Ordering::Relaxed;

use mdbx_store::raw::{self, Binding, Compare, Table};

use crate::abi::*;
use crate::code::{BAD_SIZE, BAD_TXN, INCOMPATIBLE, INVALID_ARGUMENT, NOT_FOUND, Result, require};
use crate::handles::{FREELIST, MAIN, Side};
use crate::table::{self, STORED_FLAGS};
use crate::txn::{Kind, Txn};

impl Txn {
    pub(crate) fn open_table(&mut self, name: Option<&[u8]>, flags: c_uint) -> Result<MDB_dbi> {
        require(flags & !(STORED_FLAGS | MDB_CREATE) == 0, INVALID_ARGUMENT)?;
        self.engine().or(Err(BAD_TXN))?;
        let Some(name) = name else { return self.add_main_flags(flags & STORED_FLAGS).map(|_| MAIN) };
        let (dbi, claim) = self.database.handles.open(name, self.owner)?;
        let result = self.find_or_create(name, flags);
        match (claim, result) {
            (Some(claim), Ok(())) => self.claims.push(claim),
            (Some(claim), Err(_)) => self.database.handles.settle(claim, false),
            (None, _) => {}
        }
        result.map(|()| dbi)
    }

    fn find_or_create(&mut self, name: &[u8], flags: c_uint) -> Result {
        let (main, creates) = (self.handle(MAIN)?, flags & MDB_CREATE != 0);
        let txn = self.engine()?;
        if table::exists(txn, name)? {
            return Ok(());
        }
        let (main, _, properties) = table::resolve(txn, &main)?;
        require(properties.lists_tables, if creates { INCOMPATIBLE } else { NOT_FOUND })?;
        require(!name.is_empty(), BAD_SIZE)?;
        require(main.get(name)?.is_none(), INCOMPATIBLE)?;
        require(creates, NOT_FOUND)?;
        let (max_key, writing) = (self.database.max_key, self.writing()?);
        require(name.len() <= max_key, BAD_SIZE)?;
        writing.change(|writing| writing.create_table(name, table::layout_of(flags)))
    }

    /// For a write transaction that has just begun. LMDB keeps a main table's order for the whole environment,
    /// even if a read transaction set it.
    #[cold]
    pub(crate) fn take_main_order(&mut self) -> Result {
        let wanted = &self.database.main_order;
        match self.add_main_flags(wanted.load(Relaxed)) {
            Ok(false) | Err(INCOMPATIBLE) => wanted.store(0, Relaxed),
            other => return other.map(drop),
        }
        Ok(())
    }

    /// Returns whether any is new. LMDB adds them whatever the main table holds, which makes its entries unreadable.
    fn add_main_flags(&mut self, flags: c_uint) -> Result<bool> {
        let txn = self.engine()?;
        let info = txn.main_table_info()?;
        let stored = table::flags_of(&raw::layout(&info));
        let layout = table::layout_of(stored | flags);
        if flags == 0 || table::flags_of(&layout) == stored {
            return Ok(false);
        }
        let has_room = table::can_list_tables(&layout) || Table::catalog(txn)?.is_empty();
        require(info.stats().entries() == 0 && has_room, INCOMPATIBLE)?;
        match &mut self.kind {
            Kind::Read(_) => {
                self.database.main_order.fetch_or(flags & (MDB_REVERSEKEY | MDB_INTEGERKEY), Relaxed);
            }
            Kind::Write(level) => level.innermost()?.change(|writing| writing.set_main_layout(layout))?,
        }
        Ok(true)
    }

    pub(crate) fn drop_table(&mut self, dbi: MDB_dbi, delete: bool) -> Result {
        let handles = &self.database.handles;
        let name = self.handle(dbi)?.name.filter(|_| delete);
        self.writing()?.change(|writing| {
            writing.clear_table(dbi)?;
            name.map_or(Ok(()), |name| writing.remove_table(&name).map(|()| handles.close(dbi)))
        })
    }

    pub(crate) fn set_comparator(
        &mut self,
        dbi: MDB_dbi,
        side: Side,
        compare: Option<&'static Compare>,
    ) -> Result {
        let (database, handle) = (self.database, self.handle(dbi)?);
        require(
            compare.is_none() || table::takes_comparator(&table::info(self.engine()?, &handle)?, side),
            INCOMPATIBLE,
        )?;
        if let Kind::Write(level) = &mut self.kind {
            level.innermost()?.reorder()?;
        }
        match (database.handles.set_comparator(dbi, side, compare)?, &mut self.kind) {
            (true, Kind::Read(reading)) => reading.reorder(database),
            _ => Ok(()),
        }
    }

    /// A table's layout and comparators. LMDB tells these even while the transaction has a child.
    pub(crate) fn binding(&mut self, dbi: MDB_dbi) -> Result<Binding> {
        let handle = self.handle(dbi)?;
        let txn = match &mut self.kind {
            Kind::Read(reading) => reading.txn().or(Err(INVALID_ARGUMENT))?,
            Kind::Write(level) => level.shared().txn_unless_abandoned()?,
        };
        Ok(Binding::new(raw::layout(&table::info(txn, &handle)?), handle.comparators))
    }

    pub(crate) fn stat(&mut self, dbi: MDB_dbi) -> Result<MDB_stat> {
        let database = self.database;
        self.engine()?;
        if dbi == FREELIST {
            let entries =
                if let Kind::Read(reading) = &mut self.kind { reading.free_pages()?.len() } else { 0 };
            return Ok(table::stat(database.page_size, Default::default(), entries as u64));
        }
        let (handle, txn) = (self.handle(dbi)?, self.engine()?);
        let info = table::info(txn, &handle)?;
        let lists_tables = dbi == MAIN && table::can_list_tables(&raw::layout(&info));
        Ok(table::stat(
            database.page_size,
            info.stats(),
            if lists_tables { Table::catalog(txn)?.len() } else { 0 },
        ))
    }
}
