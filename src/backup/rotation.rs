//! Verifying a share of the chain again before each increment, so that none is built on damage for long.
//!
//! A small piece is read whole. A large one is read over several backups, and compared with a CRC that the directory's
//! state keeps, since the hash in the piece itself cannot be carried from one run to the next.

use std::io::{Read, Seek, SeekFrom};

use super::bad;
use super::directory_state::{Cursor, LARGE_PIECE, State, key_of};
use super::entry::Piece;
use crate::error::{Error, Result};

/// Each increment reads this part of its chain, within the bounds below.
const SHARES: u64 = 16;
const LEAST_SHARE: u64 = LARGE_PIECE;
const MOST_SHARE: u64 = 1 << 30;

/// Goes on from the state's cursor, and moves it. The chain must not be empty.
pub fn verify_share(chain: &[Piece<'_>], state: &mut State) -> Result<()> {
    let total: u64 = chain.iter().map(|piece| piece.totals.bytes).sum();
    // The cursor must move faster than the chain grows, or it would never come round.
    let growth = chain[1..].last().map_or(0, |newest| newest.totals.bytes);
    let mut left = (total / SHARES).clamp(LEAST_SHARE, MOST_SHARE) + growth;
    let first = chain.iter().position(|piece| piece.header.number == state.cursor.number).unwrap_or(0);
    for piece in chain[first..].iter().chain(&chain[..first]) {
        if state.cursor.number != piece.header.number {
            state.cursor = Cursor { number: piece.header.number, ..Cursor::default() };
        }
        if left == 0 {
            return Ok(());
        }
        match state.sums.get(&key_of(piece.header)) {
            Some(&sum) => {
                left -= advance(piece, &mut state.cursor, left)?;
                if state.cursor.offset < piece.totals.bytes {
                    return Ok(());
                }
                if state.cursor.sum != sum {
                    let problem = format!("backup {} has changed since it was made", piece.header.number);
                    return Err(bad(problem).at(piece.path));
                }
            }
            None => {
                piece.read(|reader| reader.skip_to_end())?;
                left = left.saturating_sub(piece.totals.bytes);
            }
        }
    }
    state.cursor = Cursor::default();
    Ok(())
}

/// Reads up to `most` more bytes of a piece into the cursor's sum, and returns their number.
fn advance(piece: &Piece<'_>, cursor: &mut Cursor, most: u64) -> Result<u64> {
    let len = piece.totals.bytes.saturating_sub(cursor.offset).min(most);
    let (mut file, mut hasher) = (piece.open()?.0, crc32fast::Hasher::new_with_initial(cursor.sum));
    let mut buffer = vec![0; 256 << 10];
    let read = file.seek(SeekFrom::Start(cursor.offset)).and_then(|_| {
        (0..len).step_by(buffer.len()).try_for_each(|done| {
            let part = (len - done).min(buffer.len() as u64) as usize;
            file.read_exact(&mut buffer[..part]).map(|()| hasher.update(&buffer[..part]))
        })
    });
    read.map_err(|error| Error::from(error).at(piece.path))?;
    (cursor.offset, cursor.sum) = (cursor.offset + len, hasher.finalize());
    Ok(len)
}
