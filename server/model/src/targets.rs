//! The two places that changes are propagated to.

bitflags::bitflags! {
    /// Who is to get an effect.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Targets: u8 {
        const AOF = 1;
        const REPLICAS = 2;
    }
}
