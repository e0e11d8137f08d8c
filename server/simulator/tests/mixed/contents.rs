//! All of a server's data that has no deadline.

use std::collections::BTreeSet;

use rondo_simulator::Machine;

use crate::requests::{HASHES, LISTS, STREAMS};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub tokens: BTreeSet<String>,
    /// The stream and id of each entry that has been delivered.
    pub pending: BTreeSet<String>,
    /// The order of the lists, the entries' ids, and who has been given each entry how often.
    details: Vec<String>,
}

impl Contents {
    pub fn read(machine: &mut Machine) -> Contents {
        let mut contents = Contents::default();
        for hash in HASHES {
            for [token, count] in machine.call(&format!("HGETALL {hash}")).texts().as_chunks().0 {
                assert_eq!(count, "1", "{token} was written again");
                contents.add(token.clone());
            }
        }
        for list in LISTS {
            let jobs = machine.call(&format!("LRANGE {list} 0 -1"));
            jobs.texts().into_iter().for_each(|token| contents.add(token));
            contents.details.push(jobs.to_string());
        }
        for stream in STREAMS {
            for entry in machine.call(&format!("XRANGE {stream} - +")).items() {
                contents.add(entry.items()[1].field("job").text());
                contents.details.push(entry.to_string());
            }
            for entry in machine.call(&format!("XPENDING {stream} workers - + 1000000")).items() {
                let [id, owner, _, count] = entry.items() else { panic!("{entry}") };
                contents.pending.insert(format!("{stream} {id}"));
                contents.details.push(format!("{id} {owner} {count}"));
            }
            let groups = machine.call(&format!("XINFO GROUPS {stream}"));
            contents.details.push(groups.items()[0].field("last-delivered-id").text());
        }
        contents
    }

    fn add(&mut self, token: String) {
        assert_eq!(self.tokens.replace(token), None, "a token is there twice");
    }
}
