//! The speed ratios of the headline rows, as an SVG bar chart on a logarithmic axis.

use std::fmt::Write;

use anyhow::{Result, ensure};

use super::results::Results;
use super::units::ratio;
use super::{headline, page};

const WIDTH: f64 = 860.0;
const LEFT: f64 = 210.0;
const RIGHT: f64 = WIDTH - 130.0;
const TOP: f64 = 72.0;
const LINE: f64 = 26.0;
const BAR: f64 = 10.0;
/// For LMDB, and for the best other peer.
const COLOURS: [&str; 2] = ["#2b6cb0", "#dd6b20"];

pub fn chart(results: &Results) -> Result<String> {
    let rows = Vec::from_iter(headline::verdicts(results).into_iter().map(|(title, verdict)| {
        let other = page::over_other(results, &verdict).map(|(peer, speed)| (peer.title(), speed));
        (title, [verdict.speed.map(|speed| ("", speed)), other])
    }));
    let speeds = rows.iter().flat_map(|(_, bars)| bars).flatten().map(|&(_, speed)| speed);
    ensure!(speeds.clone().count() > 0, "a chart needs a headline row with mdbx-store and a peer");

    let lowest = speeds.clone().fold(0.5, f64::min).log2().floor();
    let highest = speeds.fold(2.0, f64::max).log2().ceil();
    let x = |times: f64| (LEFT + (times.log2() - lowest) / (highest - lowest) * (RIGHT - LEFT)).round();
    let (bottom, [blue, orange]) = (TOP + LINE * rows.len() as f64, COLOURS);

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {}" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="22" font-size="15" font-weight="bold">How many times as fast mdbx-store is</text>
<text x="16" y="41"><tspan fill="{blue}">Blue: over the fastest of LMDB and libmdbx.</tspan> <tspan fill="{orange}">Orange: over the best other peer.</tspan> Left of 1x, the peer is faster.</text>
"##,
        bottom + 10.0
    );
    for power in lowest as i32..=highest as i32 {
        let times = 2f64.powi(power);
        let (at, colour) = (x(times), if power == 0 { "#555" } else { "#ddd" });
        writeln!(svg, r#"<path d="M{at} {}V{bottom}" stroke="{colour}"/>"#, TOP - 4.0)?;
        writeln!(svg, r#"<text x="{at}" y="{}" text-anchor="middle">{times}x</text>"#, TOP - 9.0)?;
    }
    for (place, (title, bars)) in rows.into_iter().enumerate() {
        let top = TOP + LINE * place as f64;
        writeln!(svg, r#"<text x="{}" y="{}" text-anchor="end">{title}</text>"#, LEFT - 10.0, top + 16.0)?;
        for ((bar, colour), middle) in bars.into_iter().zip(COLOURS).zip([top + 7.0, top + 7.0 + BAR]) {
            let Some((peer, speed)) = bar else { continue };
            let (start, end) = (x(speed.min(1.0)), x(speed.max(1.0)));
            let (left, baseline, label) = (end + 4.0, middle + 3.5, format!("{} {peer}", ratio(speed)));
            writeln!(svg, r#"<path d="M{start} {middle}H{end}" stroke="{colour}" stroke-width="{BAR}"/>"#)?;
            writeln!(svg, r#"<text x="{left}" y="{baseline}" font-size="10">{}</text>"#, label.trim_end())?;
        }
    }
    Ok(svg + "</svg>\n")
}
