//! What one database does with each kind of value.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::value_kind::ValueKind;
use crate::zstd::Codec;

/// What is done with one kind of value, and how things stood when that was chosen.
#[derive(Clone, Default)]
pub struct Method {
    /// `None` leaves the values alone.
    pub codec: Option<Arc<Codec>>,
    /// Stored bytes over plain bytes. Without a codec it is that of many values put together.
    pub ratio: f64,
    /// About how many plain bytes of this kind there were, and how many have been written since.
    pub population_bytes: f64,
    pub written_bytes: f64,
}

#[derive(Clone, Default)]
pub struct Model {
    /// It grows whenever some values have to be compressed anew.
    pub generation: u64,
    /// The method under `None` is for all kinds that have none of their own.
    pub methods: BTreeMap<Option<ValueKind>, Method>,
}

impl Model {
    pub fn codec(&self, kind: Option<ValueKind>) -> Option<&Arc<Codec>> {
        self.methods.get(&kind).or_else(|| self.methods.get(&None))?.codec.as_ref()
    }

    /// Returns whether that changes how values are compressed.
    pub fn set(&mut self, kind: Option<ValueKind>, method: Method) -> bool {
        let address = |codec: Option<&Arc<Codec>>| codec.map(Arc::as_ptr);
        let is_change = address(self.codec(kind)) != address(method.codec.as_ref());
        let old = self.methods.insert(kind, method).and_then(|old| old.codec);
        // The rare kinds must not keep a dictionary alive that they have only borrowed.
        if is_change
            && kind.is_some()
            && old.is_some()
            && address(self.codec(None)) == address(old.as_ref())
        {
            self.methods.remove(&None);
        }
        self.generation += u64::from(is_change);
        is_change
    }

    pub fn codecs(&self) -> impl Iterator<Item = &Arc<Codec>> {
        self.methods.values().filter_map(|method| method.codec.as_ref())
    }
}
