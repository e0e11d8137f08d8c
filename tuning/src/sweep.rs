//! The `run` command: measures every case of an experiment's sweeps.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use rondo_bench::Options;
use rondo_harness::{Client, Frame};

use crate::experiment::{Axis, Case, Experiment, ServerKind, Sweep};
use crate::host::Host;
use crate::report::{self, Results};
use crate::server::Server;
use crate::statistics::interleaved;
use crate::sweep_result::{Objective, SweepResult};
use crate::trials::Trials;

/// These change nothing, though servers do not flag them as read-only.
const HARMLESS: [&str; 4] = ["PING", "ECHO", "MULTI", "EXEC"];

pub fn require_sweeps(experiment: &Experiment) -> Result<()> {
    ensure!(!experiment.sweeps.is_empty(), "the experiment has no [[sweep]] to run");
    Ok(())
}

pub fn list(experiment: &Experiment) -> Result<()> {
    let (mut out, axes) = (io::stdout(), Vec::from_iter(Axis::all()));
    for sweep in &experiment.sweeps {
        writeln!(out, "{}", sweep.name)?;
        sweep.cases.iter().try_for_each(|case| writeln!(out, "  {}", case.label(&axes)))?;
    }
    let trials = experiment.repeats * cases(experiment).count();
    let each = cases(experiment).map(|case| experiment.load_of(case).seconds);
    let seconds = experiment.repeats as f64 * each.sum::<f64>();
    Ok(writeln!(out, "{trials} trials: {seconds:.0} s of load, plus filling and warming up")?)
}

fn cases(experiment: &Experiment) -> impl Iterator<Item = &Case> {
    experiment.sweeps.iter().flat_map(|sweep| &sweep.cases)
}

/// Refuses, before any load, an experiment that would write to somebody else's server unasked.
pub fn check_servers(experiment: &Experiment, host: &Host, allow_writes: bool) -> Result<()> {
    for server in &experiment.servers {
        let ServerKind::External(address) = &server.kind else { continue };
        let own = cases(experiment).filter(|case| experiment.server_of(case).name == server.name);
        let mut templates: Vec<_> = own.flat_map(|case| experiment.mix_of(case)).cloned().collect();
        if allow_writes || templates.is_empty() {
            continue;
        }
        templates.extend_from_slice(&experiment.method.fill);
        templates.extend_from_slice(&experiment.method.setup);
        templates.sort();
        templates.dedup();
        let mut client = Server::external(address, &host.cpus)?.client()?;
        let load = Options { commands: templates, ..Options::default() };
        for command in rondo_bench::command_names(&load)? {
            ensure!(
                is_read_only(&mut client, &command)?,
                "{} is a server that rondo-tune did not start, and it does not know {command} as \
                 read-only. Pass --allow-writes if its data may be changed",
                server.name
            );
        }
    }
    Ok(())
}

fn is_read_only(client: &mut Client, command: &str) -> Result<bool> {
    fn items(frame: &Frame) -> &[Frame] {
        if let Frame::Array(items) = frame { items } else { &[] }
    }
    let reply = client.call_as("COMMAND INFO", &["COMMAND", "INFO", command])?;
    let flags = items(&reply).first().and_then(|row| items(row).get(2)).map_or(&[][..], items);
    Ok(flags.contains(&Frame::Status("readonly".into()))
        || HARMLESS.contains(&command.to_ascii_uppercase().as_str()))
}

pub fn run(mut trials: Trials) -> Result<()> {
    let experiment = trials.experiment;
    let mut labelled = Vec::new();
    for sweep in &experiment.sweeps {
        let axes = Case::varying(sweep.cases.iter());
        labelled.extend(
            sweep.cases.iter().map(|case| (case, format!("{}: {}", sweep.name, case.label(&axes)))),
        );
    }
    let mut missing: Vec<_> = interleaved(labelled.len(), experiment.repeats).collect();
    let total = missing.len();
    missing.retain(|&(repeat, index)| !trials.is_done(labelled[index].0, repeat));
    if missing.len() < total {
        let done = total - missing.len();
        eprintln!("Resuming: {done} of {total} trials are done. --restart measures them again.");
    }
    trials.start_progress(missing.len());
    for (repeat, index) in missing {
        trials.trial(labelled[index].0, repeat, &labelled[index].1)?;
    }
    trials.end_progress();

    let compare = |sweep: &Sweep| {
        let results = sweep.cases.iter().map(|case| trials.result(case)).collect();
        SweepResult {
            name: sweep.name.clone(),
            objective: Objective::Best(sweep.goal),
            target: sweep.target,
            results,
        }
    };
    let sweeps: Vec<_> = experiment.sweeps.iter().map(compare).collect();
    let mut out = io::stdout();
    let page = report::write(&trials, &Results { sweeps: &sweeps, plan: None })?;
    for sweep in &sweeps {
        writeln!(out, "\n{}", sweep.name)?;
        sweep.findings().iter().try_for_each(|finding| writeln!(out, "  {finding}"))?;
    }
    Ok(writeln!(out, "\nThe report is {}", page.display())?)
}
