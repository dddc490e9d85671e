//! Runs one job of `compare sweep --heed`, and prints its times.

#[path = "../src/sweep"]
#[allow(dead_code, reason = "`compare` uses the rest")]
mod sweep {
    pub mod clock;
    pub mod heed_api;
    pub mod interface;
    pub mod operations;
    pub mod shapes;
}

use std::path::PathBuf;

use anyhow::{Context, Result};
use sweep::clock::Clock;
use sweep::heed_api::Heed;
use sweep::shapes::SHAPES;

fn main() -> Result<()> {
    let job = std::env::args().nth(1).context("this program is for `compare sweep --heed` to run")?;
    let (dir, name, scale, mut clock): (PathBuf, String, f64, Clock) = serde_json::from_str(&job)?;
    let shape = SHAPES.iter().find(|shape| shape.name == name).context("no such shape")?;
    sweep::operations::run::<Heed>(&(), &dir, shape, &shape.entries(scale), &mut clock)?;
    Ok(serde_json::to_writer(std::io::stdout(), &clock)?)
}
