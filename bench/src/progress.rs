//! Prints each second of a run, and writes it to an HdrHistogram log.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant, SystemTime};

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::IntervalLogWriterBuilder;
use rondo_bench::{Error, Interval, Result};

pub struct Progress {
    is_shown: bool,
    log: Option<File>,
    start: Instant,
}

impl Progress {
    pub fn new(is_shown: bool, log_path: Option<&Path>) -> Result<Self> {
        let create = |path| {
            let mut file = File::create(path).map_err(|cause| Error::file(path, cause))?;
            IntervalLogWriterBuilder::new()
                .with_start_time(SystemTime::now())
                .begin_log_with(&mut file, &mut V2DeflateSerializer::new())?;
            Result::Ok(file)
        };
        Ok(Self { is_shown, log: log_path.map(create).transpose()?, start: Instant::now() })
    }

    /// Takes the intervals of one run, and adds up those of its threads.
    pub fn follow(&mut self, intervals: Receiver<Interval>, threads: u64) -> Result<()> {
        let offset = self.start.elapsed();
        let mut open = BTreeMap::<u64, (u64, Interval)>::new();
        for mut interval in intervals {
            let mut count = 1;
            if let Some((earlier_count, earlier)) = open.remove(&interval.second) {
                interval.merge(earlier);
                count += earlier_count;
            }
            if count == threads {
                self.write(&interval, offset)?;
            } else {
                open.insert(interval.second, (count, interval));
            }
        }
        open.values().try_for_each(|(_, interval)| self.write(interval, offset))
    }

    fn write(&mut self, interval: &Interval, offset: Duration) -> Result<()> {
        let Interval { second, length, latency_ns } = interval;
        if self.is_shown && length.as_secs() == 1 {
            let [p50, p99, max] =
                [50.0, 99.0, 100.0].map(|it| latency_ns.value_at_percentile(it) as f64 / 1e3);
            let mut line = format!("{:>5} s {:>10} operations", second + 1, latency_ns.len());
            if !latency_ns.is_empty() {
                line += &format!("   p50 {p50:.1} µs   p99 {p99:.1} µs   max {max:.1} µs");
            }
            // A closed standard error is no reason to lose the run.
            let _ = writeln!(io::stderr(), "{line}");
        }
        if let Some(file) = &mut self.log {
            let mut serializer = V2DeflateSerializer::new();
            IntervalLogWriterBuilder::new()
                .begin_log_with(file, &mut serializer)?
                .write_histogram(latency_ns, offset + Duration::from_secs(*second), *length, None)
                .map_err(io::Error::other)?;
        }
        Ok(())
    }
}
