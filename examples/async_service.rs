//! A service on tokio. 1,000 tasks on two workers book seats through `batch_async`, while another keeps a tally
//! by following the commits.
//!
//! No task holds a `WriteTxn`. One that did so across an `.await` would hang the service as soon as two others
//! blocked both workers waiting for it.

use std::error::Error;

use mdbx_store::codec::Str;
use mdbx_store::{Change, Env, ReadTxn, TableDef};

/// Who has which seat.
const SEATS: TableDef<u32, Str> = TableDef::new("seats");

const GUESTS: u32 = 1000;
const CAPACITY: u32 = 900;

#[derive(Debug)]
enum Refusal {
    SoldOut,
    Store(mdbx_store::Error),
}

impl From<mdbx_store::Error> for Refusal {
    fn from(error: mdbx_store::Error) -> Refusal {
        Refusal::Store(error)
    }
}

/// Gives the seat once the booking is on disk.
async fn book(env: Env, guest: String) -> Result<u32, Refusal> {
    let name = guest.clone();
    let booking = env.batch_async(move |txn| {
        let mut seats = txn.table_mut(SEATS)?;
        let seat = seats.last()?.map_or(1, |(last, _)| last + 1);
        if seat > CAPACITY {
            return Err(Refusal::SoldOut);
        }
        seats.append(seat, &name)?;
        Ok(seat)
    });
    let seat = booking.await?;
    // A read waits for no lock, so it needs no async form.
    assert_eq!(env.read()?.table(SEATS)?.get(seat)?, Some(&*guest));
    Ok(seat)
}

/// Follows the bookings from `seen` on until the house is full, and gives the number of looks that took.
async fn tally(env: Env, mut seen: ReadTxn) -> mdbx_store::Result<u32> {
    let (mut booked, mut looks) = (0, 0);
    while booked < CAPACITY {
        let now = env.wait_for_commit_async(seen.id()).await?;
        for change in now.changes_since(&seen, SEATS)? {
            booked += 1;
            assert!(matches!(change?, Change::Added(seat, _) if seat == booked), "each booking is seen once");
        }
        (seen, looks) = (now, looks + 1);
    }
    Ok(looks)
}

async fn serve(env: &Env) -> Result<(), Box<dyn Error>> {
    let tally = tokio::spawn(tally(env.clone(), env.read()?));
    let guests: Vec<_> =
        (0..GUESTS).map(|guest| tokio::spawn(book(env.clone(), format!("guest {guest}")))).collect();

    let (mut seats, mut turned_away) = (Vec::new(), 0);
    for guest in guests {
        match guest.await? {
            Ok(seat) => seats.push(seat),
            Err(Refusal::SoldOut) => turned_away += 1,
            Err(Refusal::Store(error)) => return Err(error.into()),
        }
    }
    seats.sort_unstable();
    assert!(seats.into_iter().eq(1..=CAPACITY), "each seat is sold once");

    let (commits, looks) = (env.info()?.commit_id(), tally.await??);
    println!("{CAPACITY} guests were seated in {commits} commits, and {turned_away} were turned away");
    println!("the tally saw every booking in {looks} looks");
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let dir = tempfile::tempdir()?;
    let env = Env::open(&dir)?;
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).build()?.block_on(serve(&env))
}
