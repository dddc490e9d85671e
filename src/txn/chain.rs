//! A list that can grow at its end while its items are lent out.

use std::slice::IterMut;

/// Blocks of doubling size.
pub struct Chain<T>(Option<Box<Block<T>>>);

struct Block<T> {
    items: Vec<Option<T>>,
    rest: Chain<T>,
}

/// Where the next items go.
pub struct End<'c, T> {
    room: IterMut<'c, Option<T>>,
    rest: Option<&'c mut Chain<T>>,
    len: usize,
}

impl<T> Chain<T> {
    pub const EMPTY: Chain<T> = Chain(None);

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn get(&self, mut index: usize) -> Option<&T> {
        let mut block = self.0.as_deref()?;
        while let Some(later) = index.checked_sub(block.items.len()) {
            (index, block) = (later, block.rest.0.as_deref()?);
        }
        block.items[index].as_ref()
    }

    pub fn move_to(&mut self, all: &mut Vec<T>) {
        while let Some(block) = self.0.take() {
            all.extend(block.items.into_iter().flatten());
            *self = block.rest;
        }
    }

    /// Starts to fill an empty chain.
    pub fn end(&mut self) -> End<'_, T> {
        debug_assert!(self.is_empty());
        End { room: IterMut::default(), rest: Some(self), len: 0 }
    }
}

impl<'c, T> End<'c, T> {
    pub fn push(&mut self, item: T) -> &'c mut T {
        loop {
            if let Some(place) = self.room.next() {
                self.len += 1;
                return place.insert(item);
            }
            let items = Vec::from_iter((0..=self.len).map(|_| None));
            let rest = self.rest.take().expect("each block leaves room for the next");
            let block = &mut **rest.0.insert(Box::new(Block { items, rest: Chain::EMPTY }));
            (self.room, self.rest) = (block.items.iter_mut(), Some(&mut block.rest));
        }
    }
}
