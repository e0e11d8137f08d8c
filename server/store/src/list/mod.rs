//! The outline of this type, with no content yet.

#[derive(Clone, Default)]
pub struct List;

impl crate::Object for List {
    fn encoding(&self) -> &'static str {
        "empty"
    }
    fn is_spent(&self) -> bool {
        false
    }
    fn heap_bytes(&self) -> usize {
        0
    }
    fn drop_cost(&self) -> usize {
        0
    }
}
