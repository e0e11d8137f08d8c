//! Messages to subscribers, and jobs to blocked workers.

use std::{panic, thread};

use rondo_bench::Options;

use super::Suite;
use crate::error::{Result, expect_count};
use crate::lab::Lab;
use crate::load::{self, Work};
use crate::row::{Baseline, Target};
use crate::server::{Server, Setup};

pub const SUITE: Suite =
    Suite { name: "messaging", about: "pub/sub and blocking pops at depth 16, two shards", run };

const SUBSCRIBERS: u64 = 100;

fn run(lab: &Lab) -> Result<()> {
    let servers = lab.start_all(Setup::TWO_SHARDS, |_| Ok(()))?;
    let target = Target::AtLeast(1.0, Baseline::Valkey);
    lab.compare("PUBLISH to 100", &servers, target, |server| Ok(publish(server)?.efficiency()))?;
    lab.compare("RPUSH to BLPOP", &servers, target, |server| Ok(queue(server)?.efficiency()))
}

pub fn publish(server: &Server) -> Result<Work> {
    let publisher = server.load_of(&format!("PUBLISH channel __value__ => {SUBSCRIBERS}"));
    server.time(|| {
        let report = load::run(&Options { connections: 1, subscribers: SUBSCRIBERS, ..publisher })?;
        expect_count("messages", report.messages, report.operations * SUBSCRIBERS)?;
        Ok(report)
    })
}

/// One producer cannot keep 64 workers busy, so they block.
pub fn queue(server: &Server) -> Result<Work> {
    let operations = Some(server.lab.size(40_000));
    let workers = Options { operations, ..server.load_of("BLPOP queue 0") };
    let producer =
        Options { operations, connections: 1, ..server.load_of("RPUSH queue __value__") };
    server.time(|| {
        thread::scope(|scope| {
            let workers = scope.spawn(|| load::run(&workers));
            load::run(&producer)?;
            workers.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    })
}
