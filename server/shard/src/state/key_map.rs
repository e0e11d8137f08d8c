//! A map from a database number and a key.

use foldhash::HashMap;

#[derive(Default)]
pub struct KeyMap<T> {
    databases: Vec<HashMap<Box<[u8]>, T>>,
    len: usize,
}

impl<T: Default> KeyMap<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, db: usize, key: &[u8]) -> Option<&T> {
        self.databases.get(db)?.get(key)
    }

    pub fn get_mut(&mut self, db: usize, key: &[u8]) -> Option<&mut T> {
        self.databases.get_mut(db)?.get_mut(key)
    }

    pub fn get_or_default(&mut self, db: usize, key: &[u8]) -> &mut T {
        if db >= self.databases.len() {
            self.databases.resize_with(db + 1, HashMap::default);
        }
        self.databases[db].entry(key.into()).or_insert_with(|| {
            self.len += 1;
            T::default()
        })
    }

    pub fn remove(&mut self, db: usize, key: &[u8]) {
        let removed = self.databases.get_mut(db).and_then(|keys| keys.remove(key));
        self.len -= usize::from(removed.is_some());
    }

    pub fn keys(&self, db: usize) -> Vec<Box<[u8]>> {
        self.databases.get(db).into_iter().flat_map(HashMap::keys).cloned().collect()
    }
}
