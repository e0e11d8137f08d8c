//! The sorted set commands. `rows` has their rows in the command table, and the rest their
//! handlers.

pub mod add;
mod algebra;
mod inputs;
mod members;
mod pop;
pub(super) mod portable;
mod range;
mod rows;

use rondo_store::sorted_set::Entry;

use crate::prelude::*;

pub fn family() -> Family {
    Family { group: "sorted-set", categories: Categories::SORTEDSET, commands: rows::all() }
}

pub const fn event(name: &'static str) -> Event {
    Event::new(EventClasses::SORTED_SET, name)
}

/// How a reply lists entries.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Members,
    /// Members and scores in turn.
    Flat,
    Pairs,
}

impl Layout {
    fn of_range(has_scores: bool, reply: &Reply) -> Layout {
        match (has_scores, reply.is_resp3()) {
            (false, _) => Layout::Members,
            (true, false) => Layout::Flat,
            (true, true) => Layout::Pairs,
        }
    }

    fn reply<'a>(self, entries: impl ExactSizeIterator<Item = Entry<'a>>, reply: &mut Reply) {
        reply.array(entries.len() * if self == Layout::Flat { 2 } else { 1 });
        for (member, score) in entries {
            if self == Layout::Pairs {
                reply.array(2);
            }
            reply.bulk(member);
            if self != Layout::Members {
                reply.double(score);
            }
        }
    }
}

fn reply_score(score: Option<f64>, reply: &mut Reply) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}
