//! Loads a server with `rondo-bench` or `redis-benchmark`, and times its work.

use std::process::{Command, Stdio};
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use rondo_bench::{Options, Report};

use crate::error::{Error, Result, expect_count};
use crate::row::Sample;
use crate::server::{Server, spawn};

/// Short, because many interleaved runs see through a noisy machine better than a few long ones.
const RUN_SECONDS: f64 = 0.4;

/// What a server did in one run.
pub struct Work {
    operations: u64,
    operations_per_second: f64,
    cpu_time: Duration,
}

impl Work {
    pub fn cpu_us_each(&self) -> f64 {
        self.cpu_time.as_secs_f64() * 1e6 / self.operations as f64
    }

    /// Thousands of operations a second.
    pub fn throughput(&self) -> Sample {
        self.sample(self.operations_per_second / 1e3, "k/s")
    }

    /// Thousands of operations for each second of the server's CPU time.
    pub fn efficiency(&self) -> Sample {
        self.sample(1e3 / self.cpu_us_each(), "k/CPU s")
    }

    pub fn sample(&self, value: f64, unit: &'static str) -> Sample {
        Sample { cpu_us_each: Some(self.cpu_us_each()), ..Sample::new(value, unit) }
    }
}

/// Runs `rondo-bench`. Any wrong or null reply is an error.
pub fn run(options: &Options) -> Result<Report> {
    let report = rondo_bench::run(options, &AtomicU64::new(0))?;
    report.check()?;
    expect_count("null replies", report.misses, 0)?;
    Ok(report)
}

impl Server<'_> {
    /// The standard load: 64 connections at depth 16, a million keys, 32-byte values, 90% `GET`.
    pub fn standard_load(&self) -> Options {
        Options {
            port: self.port,
            depth: 16,
            keys: self.lab.size(1_000_000),
            seconds: self.lab.duration(RUN_SECONDS).as_secs_f64(),
            ..Options::default()
        }
    }

    /// The standard load, with another operation.
    pub fn load_of(&self, template: &str) -> Options {
        Options { commands: vec![template.into()], ..self.standard_load() }
    }

    /// Visits each key of `load` once. Few connections keep their buffers out of memory figures.
    pub fn fill(&self, load: Options) -> Result<Report> {
        self.pin_load()?;
        run(&Options { fill: true, connections: 2, depth: 64, ..load })
    }

    /// Sets the keys of the standard load.
    pub fn fill_standard(&self) -> Result<()> {
        self.fill(self.standard_load()).map(drop)
    }

    pub fn bench(&self, load: &Options) -> Result<Work> {
        self.time(|| run(load))
    }

    /// Takes the CPU time that the server spends during `load`.
    pub fn time(&self, load: impl FnOnce() -> Result<Report>) -> Result<Work> {
        let (report, cpu_time) = self.cpu_time_of(load)?;
        let operations_per_second = report.operations_per_second();
        Ok(Work { operations: report.operations, operations_per_second, cpu_time })
    }

    pub fn cpu_time_of<T>(&self, action: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
        self.pin_load()?;
        let before = self.cpu_time()?;
        Ok((action()?, self.cpu_time()? - before))
    }

    /// Runs one test of `redis-benchmark`, with 64 connections and 32-byte values.
    pub fn redis_benchmark(&self, depth: u64, requests: u64, arguments: &str) -> Result<Work> {
        // It sends whole pipelines, so any other count would be exceeded.
        let operations = self.lab.size(requests).next_multiple_of(depth);
        let all =
            format!("-p {} -c 64 -d 32 -P {depth} -n {operations} --csv {arguments}", self.port);
        let mut command = Command::new(self.lab.peer_program("redis/bin/redis-benchmark"));
        command.args(all.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (output, cpu_time) =
            self.cpu_time_of(|| Ok(spawn(&mut command)?.wait_with_output()?))?;
        let rate = parse_rate(&String::from_utf8_lossy(&output.stdout));
        let operations_per_second = rate.filter(|_| output.status.success()).ok_or_else(|| {
            let message = String::from_utf8_lossy(&output.stderr);
            Error::Unexpected(format!("redis-benchmark {arguments} failed: {}", message.trim()))
        })?;
        Ok(Work { operations, operations_per_second, cpu_time })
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
