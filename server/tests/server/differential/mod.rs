//! Sends seeded random commands to a real Redis and to Rondo on one shard, on five, and on three with
//! every value compressed, and compares their replies, their messages and their final contents.
//!
//! The commands come from the command table, so a new row is tested unless `exclusions` names it.
//! `RONDO_DIFFERENTIAL_SEEDS` (`7` or `100..500`) chooses the seeds, and
//! `RONDO_DIFFERENTIAL_COMMANDS` the number of commands for each.

pub mod comparison;
mod episode;
mod exclusions;
pub mod generator;
mod replies;
pub mod request;
mod undefined;
mod vocabulary;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::{env, fs};

use crate::support::*;
use episode::Episode;

const SEEDS: Range<u64> = 0..24;
const COMMANDS_PER_SEED: usize = 900;

pub fn chosen_seeds() -> Option<Range<u64>> {
    let text = env::var("RONDO_DIFFERENTIAL_SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("seeds are written as 7 or 100..500");
    Some(match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

fn chosen_length() -> Option<usize> {
    let text = env::var("RONDO_DIFFERENTIAL_COMMANDS").ok()?;
    Some(text.parse().expect("the number of commands is a whole number"))
}

#[test]
fn random_commands_do_what_they_do_in_redis() {
    // The two lay a stream's entries out differently, so only their number may end a node.
    let layout = ["--stream-node-max-bytes", "0"];
    // Redis notices a timeout only `hz` times a second.
    let oracle = Server::redis(&[&layout[..], &["--hz", "500", "--locale-collate", "C"]].concat());
    let [one, five] = [1, 5].map(|shards| Server::start(BINARY, shards, &layout));
    let subjects = [one, five, compressing_all(3, &layout)];
    let mut unaccepted_rows = BTreeSet::from_iter(exclusions::generated_rows().map(|row| row.name));
    let (mut command_count, mut failure_count) = (0, 0);
    for seed in chosen_seeds().unwrap_or(SEEDS) {
        // With every other seed, each command that can leave its shard does.
        let threshold = format!("CONFIG SET offload-threshold {}", [200, 0][seed as usize % 2]);
        subjects.iter().for_each(|subject| subject.client().check(&threshold, "+OK"));
        let mut episode = Episode::new(seed, &oracle, &subjects);
        let outcome = episode.run(chosen_length().unwrap_or(COMMANDS_PER_SEED));
        let history = &episode.comparison.history;
        if let Err(difference) = outcome {
            let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("seed-{seed}.txt"));
            fs::write(&path, String::from_iter(history.iter().map(|line| format!("{line}\n"))))
                .unwrap();
            println!("Seed {seed} differs. Its commands are in {}\n{difference}", path.display());
            failure_count += 1;
        }
        command_count += history.len();
        unaccepted_rows.retain(|name| !episode.comparison.accepted_rows.contains(name));
    }
    println!("Compared {command_count} commands.");
    assert_eq!(failure_count, 0, "some seeds differ");
    assert!(subjects[2].client().info_number("compressed_reads") > 0);
    if chosen_seeds().is_none() && chosen_length().is_none() {
        assert!(unaccepted_rows.is_empty(), "no valid request was made of {unaccepted_rows:?}");
    }
}
