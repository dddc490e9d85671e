//! Tables of either kind behind one type.

use mdbx_store::{Multi, Order, Result, Split, Table, TableDef, TableMut, Txn, Unique, WriteTxn};

use super::faults::{self, Frail};
use super::program::{Kind, Shape, Sort, TABLES};

/// The first is the main table, and the second a named one whose name is empty.
pub const NAMES: [Option<&str>; TABLES] = [None, Some(""), Some("b"), Some("c")];

#[derive(Clone, Copy)]
pub enum ByKind<U, M> {
    Unique(U),
    Multi(M),
}

/// Evaluates the same expression for either kind.
macro_rules! either {
    ($value:expr, $inner:ident => $body:expr) => {
        match $value {
            ByKind::Unique($inner) => $body,
            ByKind::Multi($inner) => $body,
        }
    };
}

/// Like `either`, for an expression that gives a `Result` of something of the same kind.
macro_rules! map_kind {
    ($value:expr, $inner:ident => $body:expr) => {
        match $value {
            ByKind::Unique($inner) => $body.map(ByKind::Unique),
            ByKind::Multi($inner) => $body.map(ByKind::Multi),
        }
    };
}

pub(super) use {either, map_kind};

pub type Reader<'t> = ByKind<Table<'t, Frail, Frail>, Table<'t, Frail, Frail, Multi>>;
pub type Writer<'t> = ByKind<TableMut<'t, Frail, Frail>, TableMut<'t, Frail, Frail, Multi>>;
pub type Def = ByKind<TableDef<'static, Frail, Frail, Unique>, TableDef<'static, Frail, Frail, Multi>>;

impl Def {
    pub fn new(table: usize, shape: Shape) -> Def {
        match shape.kind {
            Kind::Unique => ByKind::Unique(def(table, shape)),
            Kind::Multi { value_order, fixed_width } => {
                let def = def(table, shape).value_order(order(value_order));
                ByKind::Multi(if fixed_width.is_some() { def.fixed_width() } else { def })
            }
        }
    }

    pub fn read(self, txn: &Txn) -> Result<Reader<'_>> {
        map_kind!(self, def => txn.table(def))
    }

    pub fn write<'t>(self, txn: &'t mut WriteTxn) -> Result<Writer<'t>> {
        map_kind!(self, def => txn.table_mut(def))
    }

    pub fn claim_read<'t>(self, split: &mut Split<'t>) -> Result<Reader<'t>> {
        map_kind!(self, def => split.table(def))
    }

    pub fn claim_write<'t>(self, split: &mut Split<'t>) -> Result<Writer<'t>> {
        map_kind!(self, def => split.table_mut(def))
    }
}

fn def<M: mdbx_store::Kind>(table: usize, shape: Shape) -> TableDef<'static, Frail, Frail, M> {
    let def = NAMES[table].map_or(TableDef::main(), TableDef::new);
    let def = def.key_order(order(shape.key_order)).align(shape.align());
    if shape.whole_separators { def.whole_separators() } else { def }
}

fn order(sort: Sort) -> Order {
    match sort {
        Sort::Bytes => Order::BYTES,
        Sort::Reversed => Order::REVERSED,
        Sort::Integer32 | Sort::Integer64 => Order::INTEGER,
        Sort::Descending => Order::custom("descending", &faults::descending),
    }
}
