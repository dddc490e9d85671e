//! The speed ratios as an SVG bar chart on a logarithmic axis.

use std::fmt::Write;

use anyhow::{Result, ensure};

use super::results::Results;
use super::units::ratio;
use super::verdict::Verdict;
use crate::catalog;
use crate::engines::Engine;

const WIDTH: f64 = 860.0;
const LEFT: f64 = 270.0;
const RIGHT: f64 = WIDTH - 70.0;
const TOP: f64 = 76.0;
const LINE: f64 = 19.0;

struct Bar {
    row: &'static str,
    speed: f64,
    target: f64,
}

/// A bar for each row that has a speed target.
pub fn chart(results: &Results) -> Result<String> {
    let bar = |verdict: Verdict| {
        let target = catalog::rows()[catalog::position(verdict.row)?].target.speed?;
        (verdict.engine == Engine::Ours).then_some(Bar { row: verdict.row, speed: verdict.speed?, target })
    };
    let bars = Vec::from_iter(Verdict::all(results).into_iter().filter_map(bar));
    ensure!(!bars.is_empty(), "a chart needs a run with ours and LMDB or libmdbx");

    let lowest = bars.iter().map(|bar| bar.speed).fold(0.5, f64::min).log2().floor();
    let highest = bars.iter().map(|bar| bar.speed.max(bar.target)).fold(2.0, f64::max).log2().ceil();
    let x = |times: f64| (LEFT + (times.log2() - lowest) / (highest - lowest) * (RIGHT - LEFT)).round();
    let bottom = TOP + LINE * bars.len() as f64;

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {}" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="24" font-size="15" font-weight="bold">Speed of mdbx-store over the faster of LMDB and libmdbx</text>
<text x="16" y="43">A black mark is the target. Blue bars reach it; orange bars do not.</text>
"##,
        bottom + 14.0
    );
    for power in lowest as i32..=highest as i32 {
        let times = 2f64.powi(power);
        let (at, colour) = (x(times), if power == 0 { "#555" } else { "#ddd" });
        writeln!(svg, r#"<path d="M{at} {}V{bottom}" stroke="{colour}"/>"#, TOP - 4.0)?;
        writeln!(svg, r#"<text x="{at}" y="{}" text-anchor="middle">{times}x</text>"#, TOP - 9.0)?;
    }
    for (place, Bar { row, speed, target }) in bars.into_iter().enumerate() {
        let top = TOP + LINE * place as f64;
        let (start, end, baseline) = (x(speed.min(1.0)), x(speed.max(1.0)), top + 13.0);
        let colour = if speed >= target { "#2b6cb0" } else { "#dd6b20" };
        writeln!(svg, r#"<text x="{}" y="{baseline}" text-anchor="end">{row}</text>"#, LEFT - 10.0)?;
        writeln!(svg, r#"<path d="M{start} {}H{end}" stroke="{colour}" stroke-width="12"/>"#, top + 9.0)?;
        writeln!(svg, r##"<path d="M{} {}v16" stroke="#000" stroke-width="2"/>"##, x(target), top + 1.0)?;
        writeln!(
            svg,
            r#"<text x="{}" y="{baseline}" text-anchor="end">{}</text>"#,
            WIDTH - 16.0,
            ratio(speed)
        )?;
    }
    Ok(svg + "</svg>\n")
}
