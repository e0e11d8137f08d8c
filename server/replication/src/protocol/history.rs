//! Which stream the data comes from, how far, and the last bytes of it.
//!
//! Two servers with the same id and offset hold the same data. So the id changes whenever a server
//! may take writes that the id's other holders will not get.

use fastrand::Rng;
use rondo_engine::services::replication::PsyncArgs;
use rondo_resp::Output;

use super::{Backlog, ID_LEN, parse_count, parse_id};

/// A place in a stream, between two records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResumePoint {
    pub id: String,
    pub offset: u64,
    /// The database that a master's stream has selected there.
    pub db: usize,
}

impl ResumePoint {
    /// The auxiliary fields in which a snapshot holds it.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        vec![
            ("repl-stream-db", self.db.to_string()),
            ("repl-id", self.id.clone()),
            ("repl-offset", self.offset.to_string()),
        ]
    }

    pub fn from_facts(facts: &[(Vec<u8>, Vec<u8>)], database_count: usize) -> Option<ResumePoint> {
        let id = parse_id(find(facts, "repl-id")?)?;
        let offset = parse_count(find(facts, "repl-offset")?)?;
        Some(ResumePoint { id, offset, db: ResumePoint::db_in(facts, database_count)? })
    }

    pub fn db_in(facts: &[(Vec<u8>, Vec<u8>)], database_count: usize) -> Option<usize> {
        let db = parse_count(find(facts, "repl-stream-db")?)? as usize;
        (db < database_count).then_some(db)
    }
}

fn find<'a>(facts: &'a [(Vec<u8>, Vec<u8>)], wanted: &str) -> Option<&'a [u8]> {
    facts.iter().find(|(name, _)| name == wanted.as_bytes()).map(|(_, value)| &value[..])
}

pub struct History {
    pub point: ResumePoint,
    /// The id before the current one, and the offset up to which the two streams are the same.
    pub previous: Option<(String, u64)>,
    /// While there is no backlog, writes are not counted and `point` says nothing about the data.
    pub(super) backlog: Option<Backlog>,
    rng: Rng,
}

impl History {
    pub fn new(seed: u64) -> History {
        let point = ResumePoint { id: String::new(), offset: 0, db: 0 };
        let mut history =
            History { point, previous: None, backlog: None, rng: Rng::with_seed(seed) };
        history.forget();
        history
    }

    pub fn random_id(&mut self) -> String {
        (0..ID_LEN).map(|_| self.rng.digit(16)).collect()
    }

    /// The point, if the data is known to be at it.
    pub fn known_point(&self) -> Option<ResumePoint> {
        self.backlog.is_some().then(|| self.point.clone())
    }

    /// With what is kept beyond `repl-backlog-size`, for replicas that lag.
    pub fn backlog_len(&self) -> Option<usize> {
        self.backlog.as_ref().map(Backlog::len)
    }

    /// The data no longer matches any stream.
    pub fn forget(&mut self) {
        (self.point.id, self.previous, self.backlog) = (self.random_id(), None, None);
    }

    /// Creates the backlog under a new id, unless there is one.
    pub fn open(&mut self) {
        if self.backlog.is_none() {
            self.forget();
            self.backlog = Some(Backlog::default());
        }
    }

    /// The data is now that of a snapshot at `point`.
    pub fn restart_at(&mut self, point: ResumePoint) {
        (self.point, self.previous, self.backlog) = (point, None, Some(Backlog::default()));
    }

    /// Goes on under another id. Replicas of the old one that are not ahead can still resume.
    pub fn rename(&mut self, id: String) {
        self.previous = Some((std::mem::replace(&mut self.point.id, id), self.point.offset));
    }

    pub fn append(&mut self, records: &Output) {
        let Some(backlog) = &mut self.backlog else { return };
        self.point.offset += records.len() as u64;
        backlog.append(records);
    }

    /// How many bytes a replica has missed, if its data is on this stream and the last
    /// `reach_bytes` of the backlog hold them.
    pub fn missed_bytes(&self, resumption: &PsyncArgs, reach_bytes: usize) -> Option<usize> {
        let offset = u64::try_from(resumption.next_offset).ok()?.checked_sub(1)?;
        let is_ancestor = |(id, end): &(String, u64)| *id == resumption.id && offset <= *end;
        if resumption.id != self.point.id && !self.previous.as_ref().is_some_and(is_ancestor) {
            return None;
        }
        let count = self.point.offset.checked_sub(offset)? as usize;
        (count <= self.backlog_len()?.min(reach_bytes)).then_some(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::output_of;

    #[test]
    fn the_backlog_serves_exactly_the_offsets_that_it_holds() {
        let mut history = History::new(1);
        history.open();
        ["abc", "defgh", "ij"].iter().for_each(|bytes| history.append(&output_of(bytes)));
        let since = |next_offset| {
            let resumption = PsyncArgs { id: history.point.id.clone(), next_offset };
            let missed = history.backlog.as_ref()?.last(history.missed_bytes(&resumption, 4)?);
            String::from_utf8(missed.contiguous().into_owned()).ok()
        };
        assert_eq!([7, 10, 11].map(|offset| since(offset).unwrap()), ["ghij", "j", ""]);
        assert!([i64::MIN, 0, 6, 12, i64::MAX].into_iter().all(|offset| since(offset).is_none()));
    }
}
