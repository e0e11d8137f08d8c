//! A place in the order of a sorted set, for the tree to search for.

use super::Entry;

/// Entries with a lower score lie before it, and those with a higher one after it. Comparing scores
/// takes no branch that could be mispredicted, so a search looks at members only among equals.
#[derive(Clone, Copy)]
pub(super) struct Boundary<F> {
    /// Without one, all scores count as equal.
    pub score: Option<f64>,
    /// Whether a member with an equal score lies before it.
    pub follows: F,
}

pub(super) trait MemberTest: Fn(&[u8]) -> bool + Copy {}

impl<F: Fn(&[u8]) -> bool + Copy> MemberTest for F {}

#[inline]
pub(super) fn before((member, score): Entry) -> Boundary<impl MemberTest> {
    Boundary { score: Some(score), follows: move |other: &[u8]| other < member }
}

#[inline]
pub(super) fn after((member, score): Entry) -> Boundary<impl MemberTest> {
    Boundary { score: Some(score), follows: move |other: &[u8]| other <= member }
}

/// The place before all entries with this score, or with `is_after` the one after them.
#[inline]
pub(super) fn beside(score: f64, is_after: bool) -> Boundary<impl MemberTest> {
    Boundary { score: Some(score), follows: move |_: &[u8]| is_after }
}

pub(super) fn among_members<F: Fn(&[u8]) -> bool + Copy>(follows: F) -> Boundary<F> {
    Boundary { score: None, follows }
}

impl<F: MemberTest> Boundary<F> {
    #[inline]
    pub fn is_after(self, (member, score): Entry) -> bool {
        match self.score {
            Some(own) if own != score => score < own,
            _ => (self.follows)(member),
        }
    }
}
