//! Which pages a small commit gets, and that none is ever free twice.

use std::ops::Range;

use mdbx_store::raw::{Allocator, Memory};
use mdbx_store::{Error, Result};

const LOW: Range<u64> = 10..12;
const REPLACED: Range<u64> = 900..902;

/// Commit 1 takes 1,000 pages, commit 2 frees `LOW` and `more`, and commit 3 frees `REPLACED`.
fn after_three_commits(more: Range<u64>, pins: &[u64]) -> Result<Allocator> {
    let mut allocator = Allocator::new(tempfile::tempfile()?)?;
    allocator.singles(1000, 1000)?;
    allocator.commit([])?;
    allocator.begin(vec![1], Memory::Whole)?;
    allocator.commit([(LOW, 1), (more, 1)])?;
    allocator.begin(vec![2], Memory::Whole)?;
    allocator.commit([(REPLACED, 1)])?;
    allocator.begin(pins.to_vec(), Memory::Whole)?;
    Ok(allocator)
}

#[test]
fn it_gets_no_page_that_a_reader_sees() -> Result<()> {
    assert_eq!(after_three_commits(100..110, &[2, 3])?.singles(2, 2)?, Vec::from_iter(LOW));
    Ok(())
}

#[test]
fn it_gets_low_pages_while_enough_is_free_for_the_file_to_shrink() -> Result<()> {
    assert_eq!(after_three_commits(100..800, &[3])?.singles(2, 2)?, Vec::from_iter(LOW));
    Ok(())
}

#[test]
fn an_overflow_value_keeps_out_of_a_tail_that_is_nearly_free() -> Result<()> {
    let mut allocator = after_three_commits(100..900, &[3])?;
    allocator.commit([(950..953, 1)])?;
    allocator.begin(vec![4], Memory::Whole)?;
    assert_eq!(allocator.extent(3)?, 100);
    Ok(())
}

#[test]
fn a_logged_one_gets_the_pages_that_were_freed_last_unless_the_file_could_shrink() -> Result<()> {
    for (slack, expected) in [(1000, REPLACED), (100, LOW)] {
        let mut allocator = after_three_commits(100..800, &[3])?;
        allocator.log(0, slack);
        assert_eq!(allocator.singles(2, 2)?, Vec::from_iter(expected));
    }
    Ok(())
}

#[test]
fn a_page_that_is_free_twice_is_not_allocated() -> Result<()> {
    let mut allocator = Allocator::new(tempfile::tempfile()?)?;
    allocator.singles(1000, 1000)?;
    allocator.commit([])?;
    allocator.begin(vec![1], Memory::Whole)?;
    allocator.commit([(REPLACED, 1)])?;
    allocator.begin(vec![1, 2], Memory::Whole)?;
    allocator.commit([(REPLACED, 2)])?;
    allocator.begin(vec![3], Memory::Whole)?;
    let error = allocator.singles(2, 2).unwrap_err();
    assert!(error.to_string().contains("freed twice"), "{error}");
    Ok(())
}

#[test]
fn an_available_page_cannot_be_retired() -> Result<()> {
    for page in [LOW.start, LOW.end - 1, REPLACED.start] {
        let error = after_three_commits(100..110, &[3])?.commit([(page..page + 1, 1)]).unwrap_err();
        assert!(error.to_string().contains(&format!("page {page} is damaged")), "{error}");
    }
    Ok(())
}

#[test]
fn a_page_that_is_both_retired_and_given_back_is_not_allocated() -> Result<()> {
    let mut allocator = after_three_commits(100..110, &[3])?;
    allocator.discard(REPLACED)?;
    let error = allocator.singles(2, 2).unwrap_err();
    assert!(error.to_string().contains("freed twice"), "{error}");
    Ok(())
}

#[test]
fn a_commit_that_takes_and_retires_nothing_reclaims_the_last_ones() -> Result<()> {
    let mut allocator = after_three_commits(100..110, &[3])?;
    let held = |allocator: &Allocator| {
        Ok::<_, Error>(allocator.freelist()?.0.groups().iter().any(|group| group.retired_at() > 0))
    };
    assert!(held(&allocator)?);
    allocator.commit([])?;
    assert!(!held(&allocator)?);
    Ok(())
}
