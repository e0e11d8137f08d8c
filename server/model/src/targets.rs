//! The places that changes are propagated to.

bitflags::bitflags! {
    /// Selects where an effect is propagated.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Targets: u8 {
        const AOF = 1;
        const REPLICAS = 2;
        /// The masters to which slots are being migrated.
        const EXPORTS = 4;
    }
}

impl Targets {
    /// Other servers, which may lack a command that this one has.
    pub const PEERS: Targets = Targets::REPLICAS.union(Targets::EXPORTS);
}
