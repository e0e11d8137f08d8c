//! An import that a client asks of the target. The source starts every migration, so it is asked in
//! turn.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rondo_engine::{Deferral, Task};
use rondo_model::error::MigrationError;

use crate::Migrator;
use crate::job::Job;
use crate::link::Link;
use crate::migrator::SHORT_TICK;
use crate::protocol::Failure;

const CONNECT_WAIT: Duration = Duration::from_secs(5);

/// Answers the client with the job's id once the source has connected, or with why it has not.
pub(crate) fn ask_source(migrator: &Migrator, job: &Arc<Job>, deferral: Deferral) {
    let outcome = await_source(migrator, job);
    let has_failed = std::mem::take(&mut job.status().awaits_source);
    let failure = outcome.err().filter(|_| has_failed);
    failure.iter().for_each(|failure| job.fail(failure.clone()));
    let id = job.id;
    migrator.server.submit(Task::new(deferral.shards(), move |cx| match failure {
        None => cx.resume(&deferral, |reply| reply.bulk(id.as_bytes())),
        Some(failure) => {
            let error = MigrationError::NotStarted(failure.to_string().into());
            cx.resume_with_error(&deferral, error.into())
        }
    }));
}

fn await_source(migrator: &Migrator, job: &Job) -> Result<(), Failure> {
    let words = ["MIGRATESLOTS".to_owned()].into_iter().chain(job.slots.words());
    let words = words.chain(["NODE".to_owned(), job.target.to_string()]);
    Link::open(migrator, job, &job.source)?.require(words, Failure::SourceRefused)?;
    job.status().socket = None;
    let started = Instant::now();
    while job.status().awaits_source {
        if started.elapsed() > CONNECT_WAIT {
            return Err(Failure::SourceAbsent);
        }
        thread::sleep(SHORT_TICK);
    }
    Ok(())
}
