//! Numbers as people read them.

fn three_digits(number: f64) -> String {
    let decimals = usize::from(number < 99.95) + usize::from(number < 9.995);
    format!("{number:.decimals$}")
}

fn with_unit(mut number: f64, step: f64, units: [&str; 4]) -> String {
    let mut unit = 0;
    while number >= 999.5 && unit + 1 < units.len() {
        number /= step;
        unit += 1;
    }
    format!("{} {}", three_digits(number), units[unit])
}

pub fn time(nanoseconds: f64) -> String {
    with_unit(nanoseconds, 1000.0, ["ns", "µs", "ms", "s"])
}

pub fn bytes(count: f64) -> String {
    with_unit(count, 1024.0, ["B", "KiB", "MiB", "GiB"])
}

/// Rounded down, so that a ratio that misses its target never reads as meeting it.
pub fn ratio(times: f64) -> String {
    format!("{:.2}x", (times * 100.0).floor() / 100.0)
}
