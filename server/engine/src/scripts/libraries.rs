//! The loaded libraries, and their functions by name.

use imbl::OrdMap;
use rondo_lua::Library;

use crate::prelude::*;
use smallvec::SmallVec;

#[derive(Clone, Default)]
pub struct Libraries {
    by_name: OrdMap<Vec<u8>, Arc<Library>>,
    /// By name in lower case: a library, and a place among its functions.
    functions: SharedMap<Vec<u8>, (Arc<Library>, usize)>,
    flush_count: u64,
}

impl Libraries {
    /// In the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Library>> {
        self.by_name.values()
    }

    /// The heaps of the libraries that have a Lua state of their own.
    pub fn state_bytes(&self) -> usize {
        self.iter().map(|library| library.state_bytes()).sum()
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    pub(super) fn flush_count(&self) -> u64 {
        self.flush_count
    }

    /// A function's library, and its place there. Letter case does not matter.
    #[inline]
    pub fn function(&self, name: &[u8]) -> Option<(&Arc<Library>, usize)> {
        let name: SmallVec<[u8; 64]> = name.iter().map(u8::to_ascii_lowercase).collect();
        self.functions.get(name.as_slice()).map(|(library, index)| (library, *index))
    }

    /// These libraries and one more, which takes the place of its namesake only if it `replaces`.
    pub fn with(&self, library: &Arc<Library>, replaces: bool) -> Result<Self, ScriptError> {
        let mut all = self.clone();
        if all.remove(library.name.as_bytes()) && !replaces {
            return Err(ScriptError::LibraryExists(library.name.as_str().into()));
        }
        for (index, function) in library.functions.iter().enumerate() {
            let name = function.name.as_bytes().to_ascii_lowercase();
            if all.functions.insert(name, (Arc::clone(library), index)).is_some() {
                return Err(ScriptError::FunctionExists(function.name.as_str().into()));
            }
        }
        all.by_name.insert(library.name.clone().into_bytes(), Arc::clone(library));
        Ok(all)
    }

    /// Returns whether the library was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        let Some(library) = self.by_name.remove(name) else { return false };
        for function in &library.functions {
            self.functions.remove(&function.name.as_bytes().to_ascii_lowercase());
        }
        true
    }

    pub fn flush(&mut self) {
        *self = Libraries { flush_count: self.flush_count + 1, ..Libraries::default() };
    }
}
