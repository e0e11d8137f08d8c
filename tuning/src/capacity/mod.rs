//! The `capacity` command: the rate that keeps a p99, and the memory and nodes for a data set.

mod cache;
mod memory;
mod nodes;
mod plan;
mod rate;
mod trace;

use std::fs;
use std::io::{self, Write};

use anyhow::{Context, Result, bail, ensure};

pub use cache::CacheOptions;
pub use plan::Plan;

use crate::experiment::{Axis, Case, Experiment, Launch, Requirements, ServerKind, Value};
use crate::report::{self, Results};
use crate::server::Product;
use crate::sweep_result::{Objective, SweepResult};
use crate::trials::Trials;
use cache::{Cache, Size};

pub fn requirements(experiment: &Experiment) -> Result<&Requirements> {
    experiment
        .capacity
        .as_ref()
        .context("the experiment has no [capacity] table with p99_ms and keys")
}

pub fn run(
    mut trials: Trials,
    needs: &Requirements,
    options: &CacheOptions,
    verify: bool,
) -> Result<()> {
    let cache = options.cache()?;
    ensure!(needs.keys > 0 || cache.is_some(), "[capacity] lacks keys, and there is no --hit-rate");
    let is_rondo = launch_of(trials.experiment, &needs.case).product == Product::Rondo;
    let unlogged = needs.case.with(Axis::Fsync, Value::Text("off".into()));
    let savings = options.savings(&trials, is_rondo.then_some(&unlogged), cache.as_ref())?;
    let (mut plan, rates) =
        plan_for(&mut trials, needs, &needs.case, cache.as_ref(), savings, verify)?;
    let mut sweeps = vec![rates];
    for (case, number) in needs.peer_cases.iter().zip(2..) {
        let name = case.label(&[Axis::Server]);
        let (other, rates) = plan_for(&mut trials, needs, case, cache.as_ref(), Vec::new(), verify)
            .context(name.clone())?;
        let path = trials.output.join(format!("capacity-{number}.conf"));
        fs::write(&path, &other.config).with_context(|| path.display().to_string())?;
        plan.add_peer(name, other, &path);
        sweeps.push(rates);
    }
    let page = report::write(&trials, &Results { sweeps: &sweeps, plan: Some(&plan) })?;

    eprintln!("The report is {}", page.display());
    if plan.rate.is_none() {
        let findings = sweeps[0].findings().join("\n");
        bail!("no rate kept the p99 within {} ms\n{findings}", needs.p99_ms);
    }
    Ok(write!(io::stdout(), "{}", plan.config)?)
}

fn launch_of<'a>(experiment: &'a Experiment, case: &Case) -> &'a Launch {
    let ServerKind::Started(launch) = &experiment.server_of(case).kind else {
        unreachable!("reading the file refuses other servers for capacity");
    };
    launch
}

fn plan_for(
    trials: &mut Trials,
    needs: &Requirements,
    case: &Case,
    cache: Option<&Cache>,
    savings: Vec<String>,
    verify: bool,
) -> Result<(Plan, SweepResult)> {
    let mut needs = Requirements { case: case.clone(), ..needs.clone() };
    let mut least_bytes = 0.0;
    if let Some(cache) = cache {
        let policy = needs.case.0.entry(Axis::Policy).or_insert(Value::Text("allkeys-lru".into()));
        let is_sized_by_lru =
            ["lru", "lfu", "adaptive"].iter().any(|end| policy.to_string().ends_with(end));
        ensure!(is_sized_by_lru, "a hit rate needs an lru, lfu or adaptive policy, not {policy}");
        needs.keys = match cache.size {
            Size::Keys(keys) => keys,
            Size::Bytes(bytes) => {
                least_bytes = bytes;
                let sample = Requirements { keys: needs.sample_keys.min(100_000), ..needs.clone() };
                (bytes / memory::forecast(trials, &sample, false)?.bytes_per_key.max(1.0)).ceil()
                    as u64
            }
        };
    }
    let launch = launch_of(trials.experiment, case);
    let memory = memory::forecast(trials, &needs, verify)?;
    let sizing = nodes::size(trials, &needs, launch.product, &memory, least_bytes)?;
    let hit_rate = cache.map(|cache| cache.sentences.clone()).unwrap_or_default();
    let more = [("Hit rate", hit_rate), ("Savings", savings)];
    let (plan, results) = Plan::new(trials.experiment, launch, &needs, memory, sizing, more);
    let name = format!("Rates tried on {}", case.label(&[Axis::Server]));
    let objective = Objective::Holds { p99_ms: needs.p99_ms };
    Ok((plan, SweepResult { name, objective, target: None, results }))
}
