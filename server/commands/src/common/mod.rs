//! What several families share.

pub mod deadline;
pub mod multi_pop;
pub mod sampling;
pub mod scan;
