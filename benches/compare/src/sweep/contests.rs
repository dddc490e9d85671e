//! Pairs each interface with its counterpart on LMDB.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use mdbx_store::{Multi, Unique};

use super::c_api::{CApi, Functions};
use super::clock::Clock;
use super::heed_api::Heed;
use super::operations::{self, OPERATIONS};
use super::shapes::{Kind, SHAPES, Shape};
use super::typed::Typed;
use super::{Contest, Side, Sweep, codecs, tools};

/// Returns the contests that can run, and says how to add the others.
pub fn available(sweep: &Sweep) -> Result<Vec<Contest<'_>>> {
    let load = |path: &Path| Functions::load(path).with_context(|| path.display().to_string());
    let capi = sweep.capi.as_deref().map(load).transpose()?;
    let find = |dir: &Path| dir.canonicalize().with_context(|| dir.display().to_string());
    let tools = sweep.tools.as_deref().map(find).transpose()?;

    let (scale, mut contests) = (sweep.scale, codecs::contests(sweep.scale));
    for shape in &SHAPES {
        contests.push(Contest::new("typed", shape.name, &OPERATIONS, move |side, dir, clock| {
            let entries = &shape.entries(scale);
            match (side, shape.kind) {
                (Side::Lmdb, _) => operations::run::<CApi>(&Functions::LMDB, dir, shape, entries, clock),
                (_, Kind::Unique) => operations::run::<Typed<Unique>>(&(), dir, shape, entries, clock),
                _ => operations::run::<Typed<Multi>>(&(), dir, shape, entries, clock),
            }
        }));
        contests.extend(capi.map(|capi| {
            Contest::new("capi", shape.name, &OPERATIONS, move |side, dir, clock| {
                let functions = [capi, Functions::LMDB][side as usize];
                operations::run::<CApi>(&functions, dir, shape, &shape.entries(scale), clock)
            })
        }));
        contests.extend(sweep.heed.as_ref().map(|program| {
            Contest::new("heed", shape.name, &OPERATIONS, move |side, dir, clock| match side {
                Side::Ours => run_heed(program, dir, shape, scale, clock),
                Side::Lmdb => operations::run::<Heed>(&(), dir, shape, &shape.entries(scale), clock),
            })
        }));
        // LMDB's tools know no comparators.
        contests.extend(tools.as_ref().filter(|_| shape.kind != Kind::Compared).map(|tools| {
            let ours = format!("{}/mdbx-", tools.display());
            Contest::new("tools", shape.name, &tools::OPERATIONS, move |side, dir, clock| {
                let entries = &shape.entries(scale);
                match (side, shape.kind) {
                    (Side::Lmdb, _) => {
                        tools::run::<CApi>(&Functions::LMDB, "mdb_", dir, shape, entries, clock)
                    }
                    (_, Kind::Unique) => tools::run::<Typed<Unique>>(&(), &ours, dir, shape, entries, clock),
                    _ => tools::run::<Typed<Multi>>(&(), &ours, dir, shape, entries, clock),
                }
            })
        }));
    }
    #[cfg(feature = "raft")]
    contests.extend(super::raft::contests(scale));

    for (is_available, interface, how) in [
        (capi.is_some(), "capi", "pass --capi"),
        (sweep.heed.is_some(), "heed", "pass --heed"),
        (tools.is_some(), "tools", "pass --tools"),
        (cfg!(feature = "raft"), "raft", "build with --features raft"),
    ] {
        if !is_available {
            eprintln!("{interface} is left out; to add it, {how}");
        }
    }
    Ok(contests)
}

/// One program can have only one engine under heed, so ours runs in another.
fn run_heed(program: &Path, dir: &Path, shape: &Shape, scale: f64, clock: &mut Clock) -> Result<()> {
    let job = serde_json::to_string(&(dir, shape.name, scale, &*clock))?;
    let output = Command::new(program).arg(job).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| program.display().to_string())?;
    ensure!(output.status.success(), "{} ended with {}", program.display(), output.status);
    *clock = serde_json::from_slice(&output.stdout)?;
    Ok(())
}
