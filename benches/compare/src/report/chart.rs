//! The speed ratios as an SVG bar chart on a logarithmic axis.

use std::fmt::Write;

use anyhow::{Result, ensure};

use super::page::lines;
use super::results::Results;
use super::units::ratio;
use crate::catalog::Dataset;
use crate::engines::Engine;

const WIDTH: f64 = 860.0;
const LEFT: f64 = 190.0;
const RIGHT: f64 = WIDTH - 190.0;
const TOP: f64 = 76.0;
const LINE: f64 = 19.0;

/// A bar for each timed row. Orange says that some peer is faster.
pub fn chart(results: &Results) -> Result<String> {
    let verdicts = lines(results, |row| !matches!(row.dataset, Dataset::Churn(_)));
    let ours = verdicts.iter().filter(|verdict| verdict.engine == Engine::Ours);
    let bars = Vec::from_iter(ours.filter_map(|verdict| Some((verdict, verdict.speed?))));
    ensure!(!bars.is_empty(), "a chart needs a run with ours and LMDB or libmdbx");

    let lowest = bars.iter().map(|bar| bar.1).fold(0.5, f64::min).log2().floor();
    let highest = bars.iter().map(|bar| bar.1).fold(2.0, f64::max).log2().ceil();
    let x = |times: f64| (LEFT + (times.log2() - lowest) / (highest - lowest) * (RIGHT - LEFT)).round();
    let bottom = TOP + LINE * bars.len() as f64;

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {}" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="24" font-size="15" font-weight="bold">Speed of mdbx-store over the fastest of LMDB and libmdbx</text>
<text x="16" y="43">Blue: no peer is faster. Orange: the peer named on the right is.</text>
"##,
        bottom + 14.0
    );
    for power in lowest as i32..=highest as i32 {
        let times = 2f64.powi(power);
        let (at, colour) = (x(times), if power == 0 { "#555" } else { "#ddd" });
        writeln!(svg, r#"<path d="M{at} {}V{bottom}" stroke="{colour}"/>"#, TOP - 4.0)?;
        writeln!(svg, r#"<text x="{at}" y="{}" text-anchor="middle">{times}x</text>"#, TOP - 9.0)?;
    }
    for (place, (verdict, speed)) in bars.into_iter().enumerate() {
        let top = TOP + LINE * place as f64;
        let (start, end, baseline) = (x(speed.min(1.0)), x(speed.max(1.0)), top + 13.0);
        let (row, winner) = (verdict.row, verdict.winner.map(|(peer, _)| peer.title()).unwrap_or_default());
        let colour = if winner.is_empty() { "#2b6cb0" } else { "#dd6b20" };
        writeln!(svg, r#"<text x="{}" y="{baseline}" text-anchor="end">{row}</text>"#, LEFT - 10.0)?;
        writeln!(svg, r#"<path d="M{start} {}H{end}" stroke="{colour}" stroke-width="12"/>"#, top + 9.0)?;
        writeln!(svg, r#"<text x="{}" y="{baseline}">{winner}</text>"#, RIGHT + 62.0)?;
        writeln!(
            svg,
            r#"<text x="{}" y="{baseline}" text-anchor="end">{}</text>"#,
            RIGHT + 50.0,
            ratio(speed)
        )?;
    }
    Ok(svg + "</svg>\n")
}
