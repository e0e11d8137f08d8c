//! The `capacity` command: the rate that keeps a p99, and the memory and nodes for a data set.

mod memory;
mod plan;
mod rate;

use std::io::{self, Write};

pub use plan::Plan;

use crate::comparison::{Comparison, Question};
use crate::error::{Error, Result};
use crate::experiment::{Demand, Experiment, Origin};
use crate::report::{self, Results};
use crate::runner::Runner;

pub fn demand(experiment: &Experiment) -> Result<&Demand> {
    experiment.capacity.as_ref().ok_or_else(|| {
        Error::Impossible("the experiment has no [capacity] table with p99_ms and keys".into())
    })
}

pub fn run(mut runner: Runner, demand: &Demand, verify: bool) -> Result<()> {
    let Origin::Started(recipe) = &runner.experiment.server_of(&demand.case).origin else {
        unreachable!("reading the file refuses other servers for capacity");
    };
    let memory = memory::forecast(&runner, demand, verify)?;
    let (outcomes, rate) = rate::search(&mut runner, demand)?;
    let plan = Plan::new(runner.experiment, runner.host, recipe, demand, memory, rate)?;
    let question = Question::Holds { p99_ms: demand.p99_ms };
    let comparisons = &[Comparison { name: "Rates tried".into(), question, outcomes }];
    let page = report::write(&runner, &Results { comparisons, plan: Some(&plan) })?;
    write!(io::stdout(), "{}", plan.config)?;
    eprintln!("The report is {}", page.display());
    if plan.rate.is_none() {
        let findings = comparisons[0].findings().join("\n");
        let cause = format!("no rate kept the p99 within {} ms\n{findings}", demand.p99_ms);
        return Err(Error::Impossible(cause.trim_end().into()));
    }
    Ok(())
}
