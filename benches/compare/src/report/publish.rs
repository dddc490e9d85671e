//! Puts the tables of a run into the docs, each between the marks that name it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::results::Results;
use super::{chart, headline, page, peers};

const END: &str = "<!-- compare report: end -->";

struct Section {
    page: &'static str,
    name: &'static str,
    render: fn(&Results) -> String,
}

const SECTIONS: [Section; 3] = [
    Section { page: "performance.md", name: "headline", render: headline::table },
    Section { page: "performance.md", name: "other rows", render: page::tables },
    Section { page: "peers.md", name: "peers", render: peers::tables },
];

impl Section {
    /// Aligned, the lines would be several screens wide.
    fn text(&self, results: &Results) -> String {
        let unpadded = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ") + "\n";
        (self.render)(results).trim_end().lines().map(unpadded).collect()
    }
}

pub fn markdown(results: &Results) -> String {
    SECTIONS.map(|section| section.text(results)).join("\n")
}

pub fn publish(results: &Results, docs: &Path) -> Result<()> {
    let chart = chart::chart(results)?;
    for section in SECTIONS {
        let path = docs.join(section.page);
        let update = || {
            let page = replace_marked(&fs::read_to_string(&path)?, section.name, &section.text(results))?;
            anyhow::Ok(fs::write(&path, page)?)
        };
        update().with_context(|| path.display().to_string())?;
    }
    let path = docs.join("performance.svg");
    fs::write(&path, chart).with_context(|| path.display().to_string())
}

fn replace_marked(page: &str, name: &str, text: &str) -> Result<String> {
    let start = format!("<!-- compare report: {name} -->");
    let (before, rest) = page.split_once(&start).with_context(|| format!("it has no line {start}"))?;
    let (_, after) = rest.split_once(END).with_context(|| format!("no line {END} follows {start}"))?;
    Ok(format!("{before}{start}\n\n{text}\n{END}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engines::Engine::*;
    use crate::report::Measurement;

    #[test]
    fn only_the_marked_part_of_a_page_is_replaced() {
        let start = "<!-- compare report: a -->";
        let page = replace_marked(&format!("{END}\n{start}\nold\n{END}\nz\n"), "a", "new\n").unwrap();
        assert_eq!(page, format!("{END}\n{start}\n\nnew\n\n{END}\nz\n"));
        assert!(replace_marked(&format!("{END}{start}"), "a", "new\n").is_err());
    }

    #[test]
    fn a_row_shows_the_best_lmdb_and_the_best_other_peer_and_the_rest_stand_apart() {
        let times = [
            (Ours, 200.0),
            (OursCapi, 400.0),
            (Lmdb, 350.0),
            (Mdbx, 300.0),
            (LmdbWritemap, 100.0),
            (Redb, 500.0),
            (Leveldb, 150.0),
        ];
        let cells = times.map(|(engine, time)| (engine, Measurement::of(vec![time])));
        let rows = ["fillrandom", "updaterandom"].map(|row| (row.to_owned(), cells.clone().into()));
        let [headline, others, peers] = SECTIONS
            .map(|section| section.text(&Results { rows: rows.clone().into(), ..Results::default() }));
        let figures = "| 200 ns | 300 ns | 1.50x | 0.75x | LevelDB, 150 ns | 0.75x |";
        assert!(headline.contains(&format!("| `fillrandom` {figures}")), "{headline}");
        assert!(others.contains(&format!("| `updaterandom` {figures}")), "{others}");
        assert!(!headline.contains("updaterandom") && !others.contains("fillrandom"));
        assert!(peers.contains("| Row | LMDB | libmdbx | LMDB WRITEMAP | redb | LevelDB |"), "{peers}");
        assert!(peers.contains("| `fillrandom` | 350 ns | 300 ns | 100 ns | 500 ns | 150 ns |"));
    }
}
