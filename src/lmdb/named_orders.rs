//! The custom orders that the user says an LMDB file has, since its entries may not show them.

use super::format::Tree;
use crate::collections::VecMap;
use crate::dump::flags::TableFlags;
use crate::error::{Error, ErrorKind, Result};
use crate::page::OrderName;

/// Those of one table.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OrderNames {
    pub keys: OrderName,
    pub values: OrderName,
}

/// By the name of their table, which is `None` for the main one.
#[derive(Debug, Default)]
pub(crate) struct NamedOrders(VecMap<Option<Vec<u8>>, OrderNames>);

impl NamedOrders {
    pub fn entry(&mut self, table: Option<&[u8]>) -> &mut OrderNames {
        self.0.get_or_default(table.map(<[u8]>::to_vec))
    }

    pub(super) fn of(&self, table: Option<&[u8]>) -> OrderNames {
        self.0.get(&table.map(<[u8]>::to_vec)).copied().unwrap_or_default()
    }

    /// Fails for an order that no table could take. `find` gives the source's table of a name.
    pub(super) fn check<'t>(&self, find: impl Fn(Option<&[u8]>) -> Option<&'t Tree>) -> Result<()> {
        self.0.iter().try_for_each(|(table, names)| {
            let error = match find(table.as_deref()) {
                None => ErrorKind::TableNotFound.into(),
                Some(tree) if names.values.is_set() && !tree.flags.has(TableFlags::DUP_SORT) => {
                    Error::invalid("it has no sorted duplicates, so they can have no order")
                }
                Some(_) => return Ok(()),
            };
            Err(error.in_table(table.as_deref()))
        })
    }
}
