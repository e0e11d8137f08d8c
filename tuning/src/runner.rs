//! Makes the trials that the journal lacks, and shows the progress.

use std::fs;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};

use crate::error::{Error, Result, about};
use crate::experiment::{Axis, Case, Experiment, Origin, Server};
use crate::host::Host;
use crate::journal::{Journal, digest};
use crate::measurement::Measurement;
use crate::outcome::Outcome;
use crate::subject::{Subject, locate};
use crate::units;

pub struct Runner<'a> {
    pub experiment: &'a Experiment,
    pub host: &'a Host,
    pub output: PathBuf,
    /// The digest of each server, by its place in the experiment.
    servers: Vec<String>,
    journal: Journal,
    bar: ProgressBar,
}

impl<'a> Runner<'a> {
    /// Each `task` has a journal of its own.
    pub fn new(
        experiment: &'a Experiment,
        host: &'a Host,
        output: PathBuf,
        task: &str,
        restart: bool,
    ) -> Result<Self> {
        let servers = experiment.servers.iter().map(server_digest).collect::<Result<Vec<_>>>()?;
        fs::create_dir_all(&output).map_err(about(&output))?;
        let path = output.join(format!("{task}.journal"));
        let journal = Journal::open(&path, digest((experiment, &servers, host)), restart)?;
        if journal.has_changed {
            eprintln!(
                "The experiment, a server's program or the host has changed since the last run. \
                 Only trials that the change does not touch are kept."
            );
        }
        Ok(Self { experiment, host, output, servers, journal, bar: ProgressBar::hidden() })
    }

    /// Starts a bar for so many trials, which is drawn if standard error is a terminal.
    pub fn expect(&mut self, trials: usize) {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len}, {eta} left  {wide_msg}");
        self.bar =
            ProgressBar::new(trials as u64).with_style(style.expect("the template is valid"));
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }

    pub fn say(&self, line: &str) {
        self.bar.suspend(|| eprintln!("{line}"));
    }

    pub fn subject(&self, case: &Case) -> Result<Subject> {
        Subject::open(self.experiment, case, self.host, &self.output)
    }

    fn key(&self, case: &Case, repeat: usize) -> String {
        let Self { experiment, host, .. } = self;
        let name = &experiment.server_of(case).name;
        let server =
            experiment.servers.iter().zip(&self.servers).find(|entry| entry.0.name == *name);
        digest((server, host, &experiment.method, experiment.mix_of(case), case, repeat))
    }

    pub fn is_done(&self, case: &Case, repeat: usize) -> bool {
        self.journal.get(&self.key(case, repeat)).is_some()
    }

    /// Measures one repeat of a case, unless that is done.
    pub fn trial(&mut self, case: &Case, repeat: usize, label: &str) -> Result<()> {
        if self.is_done(case, repeat) {
            return Ok(());
        }
        self.bar.set_message(label.to_owned());
        let measurement = self.measure(case, repeat).map_err(|cause| {
            self.finish();
            Error::Trial { case: label.into(), cause: cause.into() }
        })?;
        let rate = units::count(measurement.operations_per_second);
        let p99 = units::microseconds(measurement.latency_us_at(99.0));
        self.journal.add(self.key(case, repeat), measurement)?;
        self.bar.inc(1);
        let (done, total) = (self.bar.position(), self.bar.length().unwrap_or(0));
        self.say(&format!("[{done}/{total}] {label}: {rate}/s, p99 {p99}"));
        Ok(())
    }

    fn measure(&self, case: &Case, repeat: usize) -> Result<Measurement> {
        let (method, mut subject) = (&self.experiment.method, self.subject(case)?);
        subject.fill(&method.fill, method.keys)?;
        subject.warm_up(method.warmup_operations)?;
        Measurement::take(
            &mut subject,
            self.host,
            repeat as u64 + 1,
            case.count(Axis::Shards).unwrap_or(1),
        )
    }

    /// The repeats of a case that are done.
    pub fn outcome(&self, case: &Case) -> Outcome {
        let trial = |repeat| self.journal.get(&self.key(case, repeat)).cloned();
        Outcome {
            case: case.clone(),
            trials: (0..self.experiment.repeats).filter_map(trial).collect(),
        }
    }
}

/// A program that was built anew is another server.
fn server_digest(server: &Server) -> Result<String> {
    let Origin::Started(recipe) = &server.origin else { return Ok(digest(server)) };
    let program = fs::metadata(locate(recipe)?)?;
    Ok(digest((server, program.len(), program.modified()?)))
}
