//! The `run` command: measures every case of an experiment's sweeps.

use std::io::{self, Write};

use rondo_bench::harness::statistics::turns;

use crate::comparison::{Comparison, Question};
use crate::error::{Error, Result};
use crate::experiment::{Axis, Case, Experiment, Origin, Sweep};
use crate::report::{self, Results};
use crate::runner::Runner;
use crate::subject::first_write;

pub fn require_sweeps(experiment: &Experiment) -> Result<()> {
    if experiment.sweeps.is_empty() {
        return Err(Error::Impossible("the experiment has no [[sweep]] to run".into()));
    }
    Ok(())
}

pub fn list(experiment: &Experiment) -> Result<()> {
    let (mut out, axes) = (io::stdout(), Vec::from_iter(Axis::all()));
    for sweep in &experiment.sweeps {
        writeln!(out, "{}", sweep.name)?;
        sweep.cases.iter().try_for_each(|case| writeln!(out, "  {}", case.label(&axes)))?;
    }
    let trials = experiment.repeats * cases(experiment).count();
    let seconds = trials as f64 * experiment.method.seconds;
    Ok(writeln!(out, "{trials} trials: {seconds:.0} s of load, plus filling and warming up")?)
}

fn cases(experiment: &Experiment) -> impl Iterator<Item = &Case> {
    experiment.sweeps.iter().flat_map(|sweep| &sweep.cases)
}

/// Refuses, before any load, an experiment that would write to somebody else's server unasked.
pub fn check_servers(experiment: &Experiment, allow_writes: bool) -> Result<()> {
    for server in &experiment.servers {
        let Origin::Foreign(address) = &server.origin else { continue };
        let own = cases(experiment).filter(|case| experiment.server_of(case).name == server.name);
        let mut templates: Vec<_> = own.flat_map(|case| experiment.mix_of(case)).cloned().collect();
        if allow_writes || templates.is_empty() {
            continue;
        }
        templates.extend_from_slice(&experiment.method.fill);
        templates.sort();
        templates.dedup();
        if let Some(command) = first_write(address, templates)? {
            return Err(Error::WouldWrite { server: server.name.clone(), command });
        }
    }
    Ok(())
}

pub fn run(mut runner: Runner) -> Result<()> {
    let experiment = runner.experiment;
    let mut labelled = Vec::new();
    for sweep in &experiment.sweeps {
        let axes = Case::varying(sweep.cases.iter());
        labelled.extend(
            sweep.cases.iter().map(|case| (case, format!("{}: {}", sweep.name, case.label(&axes)))),
        );
    }
    let mut trials: Vec<_> = turns(labelled.len(), experiment.repeats).collect();
    let total = trials.len();
    trials.retain(|&(repeat, index)| !runner.is_done(labelled[index].0, repeat));
    if trials.len() < total {
        let done = total - trials.len();
        eprintln!("Resuming: {done} of {total} trials are done. --restart measures them again.");
    }
    runner.expect(trials.len());
    for (repeat, index) in trials {
        runner.trial(labelled[index].0, repeat, &labelled[index].1)?;
    }
    runner.finish();

    let compare = |sweep: &Sweep| {
        let outcomes = sweep.cases.iter().map(|case| runner.outcome(case)).collect();
        Comparison { name: sweep.name.clone(), question: Question::Best(sweep.goal), outcomes }
    };
    let comparisons: Vec<_> = experiment.sweeps.iter().map(compare).collect();
    let mut out = io::stdout();
    let page = report::write(&runner, &Results { comparisons: &comparisons, plan: None })?;
    for comparison in &comparisons {
        writeln!(out, "\n{}", comparison.name)?;
        comparison.findings().iter().try_for_each(|finding| writeln!(out, "  {finding}"))?;
    }
    Ok(writeln!(out, "\nThe report is {}", page.display())?)
}
