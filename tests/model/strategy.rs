//! Random programs, weighted towards what is hard for a B+tree.

use std::ops::{Bound, Range};

use proptest::array::uniform;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::machine::program::*;

/// Which sizes the keys and values of one program take. Mixing all sizes in every program would never
/// give pages full of tiny entries, nor trees of nothing but huge keys.
#[derive(Clone, Copy, Debug)]
pub enum Sizes {
    Tiny,
    Mixed,
    /// Long shared stems make long separators, so a few hundred entries make a deep tree.
    Deep,
}

pub fn program(sizes: Sizes, page_shift: u8, kind: BoxedStrategy<Kind>) -> impl Strategy<Value = Program> {
    program_of(page_shift, kind, vec(step(sizes), 0..70))
}

/// Random settings and tables, with these steps.
pub fn program_of(
    page_shift: u8,
    kind: BoxedStrategy<Kind>,
    steps: impl Strategy<Value = Vec<Step>>,
) -> impl Strategy<Value = Program> {
    let shape = (sort(), kind, prop_oneof![3 => Just(0), 2 => 1..7u8], prop::bool::weighted(0.2)).prop_map(
        |(key_order, kind, align_shift, whole_separators)| Shape {
            key_order,
            kind,
            align_shift,
            whole_separators,
        },
    );
    let budget = option::of(prop_oneof![0..4u8, 0..40u8]);
    (budget, any::<bool>(), logging(), uniform(shape), steps).prop_map(
        move |(budget_pages, always_verify, logging, shapes, steps)| Program {
            page_shift,
            budget_pages,
            always_verify,
            logging,
            shapes,
            steps,
        },
    )
}

fn logging() -> impl Strategy<Value = Logging> {
    let eager = (0..6u8, option::of(prop_oneof![0..8u8, any::<u8>()]));
    prop_oneof![1 => Just(Logging::Late), 7 => eager.prop_map(|(wal_shift, frames)| Logging::Eager { wal_shift, frames })]
}

/// Many small commits to tables that exist, which are those that can be logged.
pub fn small_commits(sizes: Sizes, page_shift: u8) -> impl Strategy<Value = Program> {
    let few = series(sizes).prop_map(|series| Edit::Fill(Series { count: series.count % 12, ..series }));
    let change = (0..2u8, vec(prop_oneof![2 => few, 3 => edit(sizes)], 1..3))
        .prop_map(|(table, edits)| Step::Edit(table, edits));
    let commit = prop::bool::weighted(0.3).prop_map(|synced| Step::Commit { synced });
    let steps = prop_oneof![
        20 => (change.clone(), commit).prop_map(|(change, commit)| vec![change, commit]),
        2 => change.clone().prop_map(|change| vec![Step::Nest, change, Step::Abort]),
        1 => change.prop_map(|change| vec![change, Step::Abort]),
        6 => select(vec![Step::Hold, Step::Hold, Step::WriteBack, Step::WriteBack, Step::Checkpoint, Step::Kill])
            .prop_map(|step| vec![step]),
        2 => any::<u8>().prop_map(|held| vec![Step::Release(held)]),
        1 => step(sizes).prop_map(|step| vec![step]),
    ];
    program_of(
        page_shift,
        prop_oneof![unique(), multi()].boxed(),
        vec(steps, 0..60).prop_map(|steps| steps.concat()),
    )
}

pub fn unique() -> BoxedStrategy<Kind> {
    Just(Kind::Unique).boxed()
}

pub fn multi() -> BoxedStrategy<Kind> {
    (sort(), option::weighted(0.3, prop_oneof![1..20u8, any::<u8>()]))
        .prop_map(|(value_order, fixed_width)| Kind::Multi { value_order, fixed_width })
        .boxed()
}

fn sort() -> impl Strategy<Value = Sort> + Clone {
    prop_oneof![
        6 => Just(Sort::Bytes),
        2 => Just(Sort::Reversed),
        1 => Just(Sort::Integer32),
        1 => Just(Sort::Integer64),
        2 => Just(Sort::Descending),
    ]
}

pub fn step(sizes: Sizes) -> impl Strategy<Value = Step> {
    // Most steps go to one table, so that it grows large.
    let table = || prop_oneof![3 => Just(1), 2 => 0..TABLES as u8];
    let (edit, query) = (edit(sizes), query(sizes));
    prop_oneof![
        40 => (table(), vec(edit.clone(), 0..6)).prop_map(|(table, edits)| Step::Edit(table, edits)),
        4 => (table(), query.clone()).prop_map(|(table, query)| Step::Query(table, query)),
        2 => uniform(vec(edit, 0..3)).prop_map(Step::Split),
        2 => (table(), table()).prop_map(|(from, to)| Step::Rename(from, to)),
        1 => table().prop_map(Step::Remove),
        7 => Just(Step::Nest),
        18 => prop::bool::weighted(0.2).prop_map(|synced| Step::Commit { synced }),
        5 => Just(Step::Abort),
        1 => Just(Step::Reopen),
        1 => prop::bool::weighted(0.7).prop_map(|compact| Step::Copy { compact }),
        1 => any::<Option<u8>>().prop_map(Step::Quota),
        4 => Just(Step::Hold),
        4 => (any::<u8>(), table(), query).prop_map(|(held, table, query)| Step::QueryHeld(held, table, query)),
        2 => any::<u8>().prop_map(Step::Release),
        1 => Just(Step::Sync),
        3 => select(vec![Step::WriteBack, Step::Checkpoint, Step::Kill]),
    ]
}

pub fn edit(sizes: Sizes) -> BoxedStrategy<Edit> {
    let one = pick(sizes);
    let two = || (one.clone(), one.clone());
    let cursor_edit = prop_oneof![
        8 => movement(sizes).prop_map(CursorEdit::Move),
        2 => two().prop_map(|(key, value)| CursorEdit::Put(key, value)),
        2 => one.clone().prop_map(CursorEdit::Replace),
        3 => Just(CursorEdit::Delete),
        1 => any::<(bool, u8)>().prop_map(|(forward, count)| CursorEdit::Drain { forward, count }),
        1 => rewrite(0..60),
    ];
    prop_oneof![
        16 => two().prop_map(|(key, value)| Edit::Put(key, value)),
        6 => two().prop_map(|(key, value)| Edit::Insert(key, value)),
        4 => two().prop_map(|(key, value)| Edit::PutWith(key, value)),
        4 => (one.clone(), option::of(one.clone())).prop_map(|(key, value)| Edit::Update(key, value)),
        4 => two().prop_map(|(key, value)| Edit::Append(key, value)),
        20 => series(sizes).prop_map(Edit::Fill),
        6 => one.clone().prop_map(Edit::Delete),
        6 => two().prop_map(|(key, value)| Edit::DeleteValue(key, value)),
        6 => span(sizes).prop_map(Edit::DeleteRange),
        6 => (one.clone(), span(sizes)).prop_map(|(key, span)| Edit::DeleteValues(key, span)),
        2 => (2..40u8).prop_map(Edit::Thin),
        2 => (any::<bool>(), 1..20u8).prop_map(|(first, count)| Edit::Pop { first, count }),
        1 => (1..8u8).prop_map(Edit::Retain),
        1 => Just(Edit::Clear),
        10 => vec(cursor_edit, 0..16).prop_map(Edit::Walk),
        16 => query(sizes).prop_map(Edit::Query),
    ]
    .boxed()
}

pub fn rewrite(count: Range<u8>) -> impl Strategy<Value = CursorEdit> + Clone {
    (any::<bool>(), count, prop_oneof![4 => -1..2i8, 1 => any::<i8>()])
        .prop_map(|(forward, count, growth)| CursorEdit::Rewrite { forward, count, growth })
}

pub fn series(sizes: Sizes) -> impl Strategy<Value = Series> {
    let stride = || prop_oneof![3 => Just(0), 3 => Just(1), 1 => Just(-1), 3 => any::<i16>()];
    let count = prop_oneof![3 => 0..30u16, 3 => 0..300u16, 1 => 0..2000u16];
    (blob(sizes), stride(), blob(sizes), stride(), count, prop::bool::weighted(0.15)).prop_map(
        |(key, key_stride, value, value_stride, count, append)| Series {
            key,
            key_stride,
            value,
            value_stride,
            count,
            append,
        },
    )
}

fn query(sizes: Sizes) -> BoxedStrategy<Query> {
    let one = pick(sizes);
    let ends = || prop_oneof![Just(0), Just(u32::MAX), any::<u32>()];
    prop_oneof![
        2 => one.clone().prop_map(Query::Get),
        1 => vec(one.clone(), 0..40).prop_map(Query::GetMany),
        1 => Just(Query::Ends),
        2 => (span(sizes), ends()).prop_map(|(span, ends)| Query::Range(span, ends)),
        2 => (one.clone(), size(sizes), ends()).prop_map(|(key, len, ends)| Query::Prefix(key, len, ends)),
        2 => (one.clone(), span(sizes), ends()).prop_map(|(key, span, ends)| Query::Values(key, span, ends)),
        1 => (span(sizes), 0..3u8, 0..3u8, any::<u16>()).prop_map(|(span, front, back, share)| Query::Skip(span, front, back, share)),
        1 => any::<u16>().prop_map(Query::Nth),
        1 => one.prop_map(Query::Rank),
        4 => vec(movement(sizes), 0..20).prop_map(Query::Walk),
    ]
    .boxed()
}

pub fn movement(sizes: Sizes) -> impl Strategy<Value = Move> {
    use Move::*;
    let one = pick(sizes);
    prop_oneof![
        2 => select(vec![Current, First, Last, FirstValue, LastValue]),
        4 => select(vec![Next, Prev]),
        4 => select(vec![NextKey, PrevKey, NextValue, PrevValue]),
        1 => one.clone().prop_map(Seek),
        1 => one.clone().prop_map(SeekExact),
        1 => any::<u16>().prop_map(Nth),
        1 => (one.clone(), one.clone()).prop_map(|(key, value)| SeekValueFrom(key, value)),
        1 => (one.clone(), one.clone()).prop_map(|(key, value)| SeekValueExact(key, value)),
        2 => (one.clone(), one, size(sizes)).prop_map(|(key, value, len)| SeekValue(key, value, len)),
    ]
}

fn span(sizes: Sizes) -> impl Strategy<Value = Span> {
    let one = pick(sizes);
    let bound = || {
        prop_oneof![
            3 => one.clone().prop_map(Bound::Included),
            3 => one.clone().prop_map(Bound::Excluded),
            1 => Just(Bound::Unbounded),
        ]
    };
    (bound(), bound()).prop_map(|(start, end)| Span(start, end))
}

pub fn pick(sizes: Sizes) -> BoxedStrategy<Pick> {
    let place = || prop_oneof![6 => any::<u16>(), 1 => Just(0), 1 => Just(u16::MAX)];
    prop_oneof![
        6 => place().prop_map(Pick::Stored),
        1 => place().prop_map(Pick::Longer),
        1 => place().prop_map(Pick::Shorter),
        2 => vec(select(&[0, 1, b's', 0x7f, 0x80, 0xff][..]), 0..7).prop_map(Pick::Literal),
        4 => blob(sizes).prop_map(Pick::Made),
    ]
    .boxed()
}

fn blob(sizes: Sizes) -> impl Strategy<Value = Blob> {
    let stem = match sizes {
        Sizes::Tiny => select(vec![Size::Bytes(0), Size::Bytes(3), Size::Bytes(6)]).boxed(),
        Sizes::Mixed => prop_oneof![Just(Size::Bytes(0)), size(sizes)].boxed(),
        Sizes::Deep => prop_oneof![8 => (2..40u8).prop_map(Size::Under), 1 => size(sizes)].boxed(),
    };
    let number = prop_oneof![0..20u16, 0..2000u16, any::<u16>()];
    (any::<bool>(), stem, number, prop_oneof![Just(Size::Bytes(0)), size(sizes)])
        .prop_map(|(grouped, stem, number, tail)| Blob { grouped, stem, number, tail })
}

fn size(sizes: Sizes) -> BoxedStrategy<Size> {
    match sizes {
        Sizes::Tiny => (0..10u8).prop_map(Size::Bytes).boxed(),
        Sizes::Mixed | Sizes::Deep => prop_oneof![
            4 => (0..10u8).prop_map(Size::Bytes),
            3 => any::<u8>().prop_map(Size::Bytes),
            3 => any::<u8>().prop_map(Size::Share),
            1 => (0..24u8).prop_map(Size::Under),
            1 => (select(&[0, 1, 1, 1, 2, 3, 17][..]), -3..2i8).prop_map(|(pages, bytes)| Size::Pages(pages, bytes)),
        ]
        .boxed(),
    }
}
