//! Runs a suite that is an experiment file. Each sweep has one case for each server, and is a row.
//!
//! Unlike `rondo-tune`, it keeps the servers running between samples, and between sweeps that need
//! the same servers and data. Many short runs would otherwise spend most of their time filling.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use rondo_bench::Options;
use rondo_tune::experiment::{Axis, Case, Defaults, Experiment, Goal, Launch, ServerKind};
use rondo_tune::server::Product;

use crate::benchmark::{Benchmark, measure};
use crate::row::{Row, Sample};
use crate::server::{Server, Setup};

/// The rows of an experiment, and the servers of its last sweep, for a suite that goes on in code.
pub struct Finished<'a> {
    pub rows: Vec<Row>,
    pub servers: Vec<Server<'a>>,
}

impl Benchmark {
    pub fn read_experiment(&self, text: &str) -> Result<Experiment> {
        let programs = Product::ALL.map(|product| (product, self.server_program(product))).into();
        let defaults = Defaults { programs, config: None, cpus: self.cpus.len() as u64 };
        Experiment::parse(text.as_bytes(), Path::new("its experiment file"), &defaults)
    }

    /// Measures each sweep and prints its row. A target makes sure of one case for each server.
    pub fn run_experiment(&self, text: &str) -> Result<Finished<'_>> {
        let experiment = self.read_experiment(text)?;
        let (mut rows, mut servers, mut prepared_for) = (Vec::new(), Vec::new(), Vec::new());
        for sweep in &experiment.sweeps {
            let launches = sweep.cases.iter().map(|case| launch_of(&experiment, case));
            let launches = launches.collect::<Result<Vec<_>>>()?;
            ensure!(sweep.target.is_some(), "{} has no target", sweep.name);
            let full = experiment.load_of(&sweep.cases[0]);
            let seconds = self.duration(full.seconds).as_secs_f64();
            let load = Options { keys: self.size(full.keys), seconds, ..full };

            let cases = || launches.iter().zip(&sweep.cases);
            let needs = cases()
                .map(|(launch, case)| (launch.arguments_for(case), load.keys, load.value_size));
            let needs = Vec::from_iter(needs);
            if needs != prepared_for {
                servers.clear();
                let shares_cpus = sweep.cases.iter().any(|case| case.count(Axis::Shards) > Some(1));
                for (launch, case) in cases() {
                    let server = self.start_case(launch, case, shares_cpus)?;
                    let method = &experiment.method;
                    server.prepare(
                        &server.addressed(load.clone()),
                        &method.fill,
                        method.warmup_operations,
                    )?;
                    servers.push(server);
                }
                prepared_for = needs;
            }

            let to_sample = match sweep.goal {
                Goal::Throughput => Sample::throughput,
                Goal::Efficiency => Sample::efficiency,
                _ => bail!("the goal of {} must be throughput or efficiency", sweep.name),
            };
            let row = measure(&servers, self.repeats, |server| {
                server.run(&server.addressed(load.clone())).map(to_sample)
            })?;
            self.table.print(&sweep.name, &row, sweep.target)?;
            rows.push(row);
        }
        Ok(Finished { rows, servers })
    }

    fn start_case(&self, launch: &Launch, case: &Case, shares_cpus: bool) -> Result<Server<'_>> {
        let mut case = case.clone();
        let threads = case.count(Axis::Shards).unwrap_or(1) as usize;
        case.0.remove(&Axis::Shards);
        let arguments = launch.arguments_for(&case);
        let directives = &Vec::from_iter(arguments.iter().map(String::as_str));
        let setup = Setup { shards: threads, io_threads: threads, shares_cpus, directives };
        Server::start(self, launch.product, setup)
    }
}

fn launch_of<'a>(experiment: &'a Experiment, case: &Case) -> Result<&'a Launch> {
    match &experiment.server_of(case).kind {
        ServerKind::Started(launch) => Ok(launch),
        ServerKind::External(_) => bail!("rondo-compare measures only servers that it starts"),
    }
}
