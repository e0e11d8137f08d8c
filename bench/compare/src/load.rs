//! Loads a server with `rondo-bench` or `redis-benchmark`, and times its work.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rondo_bench::{Options, Report};
use rondo_harness::spawn;
use rondo_tune::server::{Work, run_load};

use crate::benchmark::Benchmark;
use crate::row::Sample;
use crate::server::Server;

/// Runs are short, because on a noisy machine many interleaved runs vary less than a few long ones.
const RUN_SECONDS: f64 = 0.4;

/// Fails if work was not done as asked, because its figures would mean nothing.
pub fn expect_count(what: &str, count: u64, expected: u64) -> Result<()> {
    ensure!(count == expected, "{count} {what}, not {expected}");
    Ok(())
}

/// Runs `rondo-bench`. Any wrong or null reply is an error.
pub fn run(options: &Options) -> Result<Report> {
    let report = run_load(options)?;
    expect_count("null replies", report.misses, 0)?;
    Ok(report)
}

/// Runs a program to its end, and gives its standard output if that is piped.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = spawn(command.stderr(Stdio::piped()))?.wait_with_output()?;
    let message = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {}", message.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

impl Benchmark {
    /// The command for one of Redis's programs, such as `redis-cli`.
    pub fn redis_tool(&self, name: &str, arguments: &str) -> Command {
        let mut command = Command::new(self.arguments.peers.join("redis/bin").join(name));
        command.args(arguments.split_whitespace()).stdin(Stdio::null()).stdout(Stdio::null());
        command
    }
}

impl Server<'_> {
    /// The standard load: 64 connections at depth 16, a million keys, 32-byte values, 90% `GET`.
    pub fn standard_load(&self) -> Options {
        Options {
            port: self.port,
            depth: 16,
            keys: self.bench.size(1_000_000),
            seconds: self.bench.duration(RUN_SECONDS).as_secs_f64(),
            ..Options::default()
        }
    }

    /// The standard load, with another operation.
    pub fn load_of(&self, template: &str) -> Options {
        Options { commands: vec![template.into()], ..self.standard_load() }
    }

    /// Visits each key of `load` once. With two connections, client buffers stay negligible.
    pub fn fill(&self, load: Options) -> Result<Report> {
        self.pin_load()?;
        run(&Options { fill: true, connections: 2, depth: 64, ..load })
    }

    /// Sets the keys of the standard load.
    pub fn fill_standard(&self) -> Result<()> {
        self.fill(self.standard_load()).map(drop)
    }

    pub fn run(&self, load: &Options) -> Result<Work> {
        let work = self.run_with_misses(load)?;
        expect_count("null replies", work.report.misses, 0).map(|()| work)
    }

    /// Leaves out the time of opening the connections, which under TLS is much of a short run.
    pub fn run_with_misses(&self, load: &Options) -> Result<Work> {
        self.pin_load()?;
        let mut before = Ok(Duration::ZERO);
        let report = rondo_bench::run_with_start(load, || before = self.cpu_time())?;
        report.check()?;
        Ok(Work { report, cpu_time: self.cpu_time()?.saturating_sub(before?) })
    }

    pub fn expect_keys(&self, count: u64) -> Result<()> {
        expect_count("keys", self.client()?.count("DBSIZE")?, count)
    }

    /// Divides the resident memory that `fill` adds by `count`.
    pub fn bytes_for_each(&self, count: u64, fill: impl FnOnce() -> Result<()>) -> Result<Sample> {
        let empty_bytes = self.resident_bytes()?;
        fill()?;
        Ok(Sample::new((self.settled_resident_bytes()? - empty_bytes) / count as f64, "bytes"))
    }

    /// Runs one test of `redis-benchmark`, with 64 connections and 32-byte values.
    pub fn redis_benchmark(&self, depth: u64, requests: u64, arguments: &str) -> Result<Work> {
        // It sends only whole pipelines, so the count must be a multiple of the depth.
        let operations = self.bench.size(requests).next_multiple_of(depth);
        let all =
            format!("-p {} -c 64 -d 32 -P {depth} -n {operations} --csv {arguments}", self.port);
        self.measure(|| {
            let csv =
                output_of(self.bench.redis_tool("redis-benchmark", &all).stdout(Stdio::piped()))?;
            let rate = parse_rate(&csv).context("redis-benchmark printed no rate")?;
            let mut report = Report::default();
            report.operations = operations;
            report.elapsed = Duration::try_from_secs_f64(operations as f64 / rate)?;
            Ok(report)
        })
    }
}

fn parse_rate(csv: &str) -> Option<f64> {
    csv.lines().last()?.split("\",\"").nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_rate_from_redis_benchmark() {
        let header = "\"test\",\"rps\",\"avg_latency_ms\"\n";
        assert_eq!(parse_rate(&format!("{header}\"A, B\",\"1234.50\",\"0.1\"\n")), Some(1234.5));
        assert_eq!(parse_rate(header), None);
    }
}
