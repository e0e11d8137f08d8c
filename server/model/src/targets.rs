//! The two places that changes are propagated to.

bitflags::bitflags! {
    /// Selects where an effect is propagated.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Targets: u8 {
        const AOF = 1;
        const REPLICAS = 2;
    }
}
