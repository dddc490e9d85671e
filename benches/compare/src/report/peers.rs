//! The tables of `docs/peers.md`, with a column for each peer.

use std::collections::BTreeSet;

use super::page::{Quantity, titled};
use super::results::{Cells, Results};
use super::tables::{measured, table};
use crate::catalog;
use crate::engines::Role;

pub fn tables(results: &Results) -> String {
    let engines = BTreeSet::from_iter(results.rows.values().flat_map(Cells::keys));
    let peers = Vec::from_iter(engines.into_iter().filter(|engine| engine.role() != Role::Subject));
    let section = |quantity: Quantity| {
        let rows = measured(results, catalog::rows()).filter(|(row, _)| (quantity.is_shown)(row));
        let lines = rows.filter_map(|(row, cells)| {
            let shown = Vec::from_iter(peers.iter().map(|peer| quantity.show(cells.get(peer)?)));
            let first = shown.iter().any(Option::is_some).then(|| format!("`{}`", row.id))?;
            Some([first].into_iter().chain(shown.into_iter().map(Option::unwrap_or_default)).collect())
        });
        let header = ["Row"].into_iter().chain(peers.iter().map(|peer| peer.title())).collect();
        titled("##", quantity.title, &table(header, lines.collect()))
    };
    [Quantity::TIME, Quantity::TAIL, Quantity::WRITER, Quantity::SIZE].map(section).concat()
}
