//! The output of LMDB 0.9.35's `mdb_stat`. Scripts depend on every byte of it.

use std::io::{Result, Write};

use mdbx_store::dump::escape_name;
use mdbx_store::{FreeGroup, Freelist};

use super::facts::{Facts, Reader, Tree};

/// The sections that come before the tables.
#[derive(Clone, Copy)]
pub struct Sections {
    pub env: bool,
    pub readers: bool,
    /// 2 lists the freelist's records, and 3 their pages.
    pub freelist_detail: u8,
}

pub fn write_classic(out: &mut impl Write, facts: &Facts, sections: Sections) -> Result<()> {
    if sections.env {
        environment(out, facts)?;
    }
    if sections.readers {
        writeln!(out, "Reader Table Status")?;
        readers(out, &facts.readers)?;
        if let Some((cleared, left)) = &facts.cleared {
            writeln!(out, "  {cleared} stale readers cleared.")?;
            readers(out, left)?;
        }
    }
    if let Some(free) = &facts.freelist {
        freelist(out, free, sections.freelist_detail)?;
    }
    for table in &facts.tables {
        let name = escape_name(table.name.as_deref().unwrap_or(b"Main DB"));
        out.write_all(&[b"Status of ", &*name, b"\n"].concat())?;
        tree(out, table.with_catalog())?;
    }
    Ok(())
}

fn environment(out: &mut impl Write, facts: &Facts) -> Result<()> {
    let address = facts.map_address.map_or("(nil)".into(), |address| format!("{address:#x}"));
    writeln!(out, "Environment Info")?;
    writeln!(out, "  Map address: {address}")?;
    writeln!(out, "  Map size: {}", facts.map_size)?;
    writeln!(out, "  Page size: {}", facts.page_size)?;
    writeln!(out, "  Max pages: {}", facts.map_size / facts.page_size)?;
    writeln!(out, "  Number of pages used: {}", facts.pages)?;
    writeln!(out, "  Last transaction ID: {}", facts.commit_id)?;
    writeln!(out, "  Max readers: {}", facts.reader_slots)?;
    writeln!(out, "  Number of readers used: {}", facts.reader_slots_used)
}

fn readers(out: &mut impl Write, readers: &[Reader]) -> Result<()> {
    writeln!(
        out,
        "{}",
        if readers.is_empty() { "(no active readers)" } else { "    pid     thread     txnid" }
    )?;
    readers.iter().try_for_each(|reader| {
        let commit = reader.commit_id.map_or("-".into(), |id| id.to_string());
        writeln!(out, "{:10} {:x} {commit}", reader.pid, reader.thread)
    })
}

fn freelist(out: &mut impl Write, free: &Freelist, detail: u8) -> Result<()> {
    writeln!(out, "Freelist Status")?;
    tree(out, free.stats().into())?;
    if detail > 1 {
        free.groups().iter().try_for_each(|group| free_group(out, group, detail > 2))?;
    }
    writeln!(out, "  Free pages: {}", free.pages())
}

fn free_group(out: &mut impl Write, group: &FreeGroup, with_pages: bool) -> Result<()> {
    let runs = group.runs();
    let span = runs.iter().map(|run| run.end - run.start).max().unwrap_or(0);
    let ascends =
        runs.first().is_none_or(|run| run.start >= 2) && runs.array_windows().all(|[a, b]| a.end <= b.start);
    let mark = if ascends { "" } else { " [bad sequence]" };
    writeln!(out, "    Transaction {}, {} pages, maxspan {span}{mark}", group.retired_at(), group.pages())?;
    runs.iter().filter(|_| with_pages).try_for_each(|run| match run.end - run.start {
        ..=1 => writeln!(out, "     {:9}", run.start),
        len => writeln!(out, "     {:9}[{len}]", run.start),
    })
}

fn tree(out: &mut impl Write, tree: Tree) -> Result<()> {
    writeln!(out, "  Tree depth: {}", tree.depth)?;
    writeln!(out, "  Branch pages: {}", tree.branch_pages)?;
    writeln!(out, "  Leaf pages: {}", tree.leaf_pages)?;
    writeln!(out, "  Overflow pages: {}", tree.overflow_pages)?;
    writeln!(out, "  Entries: {}", tree.entries)
}
