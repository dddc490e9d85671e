//! An ordered map for few entries.

use std::collections::VecDeque;

/// A map whose entries lie in one buffer, in the order of their keys. A change at either end moves nothing. One in the
/// middle moves up to half of the entries, so their number must not follow the size of a file.
#[derive(Debug)]
pub struct VecMap<K, V>(VecDeque<(K, V)>);

impl<K, V> Default for VecMap<K, V> {
    fn default() -> Self {
        VecMap::new()
    }
}

impl<K, V> VecMap<K, V> {
    pub const fn new() -> Self {
        VecMap(VecDeque::new())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.0.iter()
    }

    #[cfg(unix)]
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.iter_mut().map(|(_, value)| value)
    }

    pub fn pop_first(&mut self) -> Option<(K, V)> {
        self.0.pop_front()
    }

    pub fn pop_last(&mut self) -> Option<(K, V)> {
        self.0.pop_back()
    }

    pub fn pop_last_if(&mut self, is_wanted: impl FnOnce(&K) -> bool) -> Option<(K, V)> {
        self.0.pop_back_if(|(key, _)| is_wanted(key))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&V) -> bool) {
        self.0.retain(|(_, value)| keep(value));
    }
}

impl<K: Ord, V> VecMap<K, V> {
    fn search(&self, key: &K) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| other.cmp(key))
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        Some(&self.0[self.search(key).ok()?].1)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let index = self.search(key).ok()?;
        Some(&mut self.0[index].1)
    }

    pub fn get_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        let index = self.search(&key).unwrap_or_else(|index| {
            self.0.insert(index, (key, V::default()));
            index
        });
        &mut self.0[index].1
    }

    pub fn insert(&mut self, key: K, value: V) {
        match self.search(&key) {
            Ok(index) => self.0[index].1 = value,
            Err(index) => self.0.insert(index, (key, value)),
        }
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(self.search(key).ok()?).map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_behaves_like_a_btree_map(steps in vec((0..10u8, 0..16u8, any::<u8>()), 0..100)) {
            let (mut map, mut model) = (VecMap::new(), BTreeMap::new());
            for (step, key, value) in steps {
                match step {
                    0 => prop_assert_eq!(map.remove(&key), model.remove(&key)),
                    1 => prop_assert_eq!(map.pop_first(), model.pop_first()),
                    2 => prop_assert_eq!(map.pop_last(), model.pop_last()),
                    3 | 4 => prop_assert_eq!(map.get_or_default(key), model.entry(key).or_default()),
                    5 => prop_assert_eq!(map.get(&key), model.get(&key)),
                    _ => {
                        map.insert(key, value);
                        model.insert(key, value);
                    }
                }
                prop_assert_eq!(Vec::from_iter(map.iter().copied()), Vec::from_iter(model.clone()));
            }
        }
    }
}
