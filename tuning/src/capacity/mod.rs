//! The `capacity` command: the rate that keeps a p99, and the memory and nodes for a data set.

mod memory;
mod plan;
mod rate;

use std::io::{self, Write};

pub use plan::Plan;

use crate::experiment::{Experiment, Requirements, ServerKind};
use crate::report::{self, Results};
use crate::sweep_result::{Objective, SweepResult};
use crate::trials::Trials;
use anyhow::{Context, Result, bail};

pub fn requirements(experiment: &Experiment) -> Result<&Requirements> {
    experiment
        .capacity
        .as_ref()
        .context("the experiment has no [capacity] table with p99_ms and keys")
}

pub fn run(mut trials: Trials, needs: &Requirements, verify: bool) -> Result<()> {
    let ServerKind::Started(launch) = &trials.experiment.server_of(&needs.case).kind else {
        unreachable!("reading the file refuses other servers for capacity");
    };
    let memory = memory::forecast(&trials, needs, verify)?;
    let (results, rate) = rate::search(&mut trials, needs)?;
    let plan = Plan::new(trials.experiment, trials.host, launch, needs, memory, rate)?;
    let objective = Objective::Holds { p99_ms: needs.p99_ms };
    let sweeps = &[SweepResult { name: "Rates tried".into(), objective, target: None, results }];
    let page = report::write(&trials, &Results { sweeps, plan: Some(&plan) })?;
    write!(io::stdout(), "{}", plan.config)?;
    eprintln!("The report is {}", page.display());
    if plan.rate.is_none() {
        let findings = sweeps[0].findings().join("\n");
        bail!("no rate kept the p99 within {} ms\n{findings}", needs.p99_ms);
    }
    Ok(())
}
