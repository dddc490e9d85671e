//! The worker's entry: picks the adapter and the dataset's rows.

use anyhow::{Context, Result};

use super::{
    beyond_memory, churn, commit, durable, fill, open, phases, read, read_while_writing, series, unsorted,
};
use crate::catalog::{CHURN_SHAPES, ChurnShape, Dataset, SUSTAINED_VALUE_LEN};
use crate::engines::{ChurnStore, Store, WithChurnStore, WithStore};
use crate::harness::{Job, Session};
use crate::records::{KeyShape, Records};

pub fn work(job: &str) -> Result<()> {
    let job: Job = serde_json::from_str(job)?;
    let engine = job.engine;
    match job.dataset {
        Dataset::Churn(place) => engine.dispatch_churn((Session::new(job)?, CHURN_SHAPES[place])),
        _ => engine.dispatch(Session::new(job)?),
    }
    .context(engine)
}

impl WithChurnStore for (Session, ChurnShape) {
    fn run<S: Store + ChurnStore>(mut self) -> Result<()> {
        churn::run::<S>(&mut self.0, self.1)
    }
}

impl WithStore for Session {
    fn run<S: Store>(mut self) -> Result<()> {
        let records =
            |count, shape, value_len| Records { count: self.plan().scaled(count), shape, value_len };
        match self.job.dataset {
            Dataset::Sequential => sequential::<S>(&self, records(10_000_000, KeyShape::Decimal, 100)),
            Dataset::Small => {
                let records = records(100_000, KeyShape::Decimal, 100);
                let store: S = fill::load(&self, records)?;
                read::whole_scan(&store, records)?;
                let store = read::gets(&self, store, records, "small")?;
                open::run(&mut self, store, records)
            }
            Dataset::Shuffled => fill::shuffled::<S>(&self, records(1_000_000, KeyShape::Decimal, 100)),
            Dataset::Unsorted => unsorted::run::<S>(&self, records(7_000_000, KeyShape::Hash, 100)),
            dataset @ (Dataset::Commits { value_len } | Dataset::Durable { value_len }) => {
                let records =
                    records(if value_len < 1000 { 250_000 } else { 50_000 }, KeyShape::Decimal, value_len);
                match dataset {
                    Dataset::Durable { .. } => durable::run::<S>(&mut self, records),
                    _ => commit::single_records::<S>(&self, records),
                }
            }
            Dataset::Sustained { values } => {
                let records = records(values, KeyShape::Decimal, SUSTAINED_VALUE_LEN);
                durable::run::<S>(&mut self, records)
            }
            Dataset::Mixed => commit::mixed::<S>(&self, records(50_000, KeyShape::Decimal, 4000)),
            Dataset::BeyondMemory => beyond_memory::run::<S>(&mut self),
            Dataset::Series => series::duplicates::<S>(&mut self),
            Dataset::PlainSeries => series::plain::<S>(&self),
            Dataset::Phases => phases::run::<S>(&mut self),
            Dataset::Churn(_) => unreachable!("churn has adapters of its own"),
        }
    }
}

fn sequential<S: Store>(session: &Session, records: Records) -> Result<()> {
    let store = fill::sequential::<S>(session, records)?;
    let store = read::scans(session, store, records)?;
    read::ranges(session, &store, records)?;
    let store = read::gets(session, store, records, "large")?;
    read_while_writing::in_memory(session, &store, records)
}
