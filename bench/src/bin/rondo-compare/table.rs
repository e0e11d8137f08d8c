//! Prints each row as soon as it is measured, and at the end the targets that were missed.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::time::Instant;

use rondo_bench::harness::statistics;

use crate::error::Result;
use crate::row::{Baseline, Row, Summary, Target};
use crate::server::Product;
use crate::suites::Suite;

pub struct Table {
    start: Instant,
    suite: Cell<&'static str>,
    met: Cell<usize>,
    short: RefCell<Vec<String>>,
}

impl Table {
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            suite: Cell::default(),
            met: Cell::default(),
            short: RefCell::default(),
        }
    }

    pub fn open(&self, suite: &Suite) -> Result<()> {
        self.suite.set(suite.name);
        writeln!(io::stdout(), "\n{}: {}", suite.name, suite.about)?;
        let products =
            Product::ALL.map(|product| format!("{product:>7} {:>5} {:>7}", "±", "CPU µs"));
        print_line("", "", products, ["/Redis", "/Valkey"].map(String::from), "target")
    }

    pub fn print(&self, name: &str, row: &Row, target: Target) -> Result<()> {
        let verdict = match target.is_met(row) {
            Some(true) => {
                self.met.update(|count| count + 1);
                "met"
            }
            Some(false) => {
                self.short.borrow_mut().push(format!("{}: {name}", self.suite.get()));
                "short"
            }
            None => "",
        };
        let products =
            Product::ALL.map(|product| row.summary(product).map(cell).unwrap_or_default());
        let ratios = [Baseline::Redis, Baseline::Valkey].map(|peer| figure(row.ratio(peer)));
        print_line(
            name,
            row.unit(),
            products,
            ratios,
            &format!("{:<17}{verdict}", target.to_string()),
        )
    }

    pub fn close(&self, failed_suites: &[&str], size_percent: u64) -> Result<()> {
        let (mut out, short) = (io::stdout(), self.short.borrow());
        let (met, seconds) = (self.met.get(), self.start.elapsed().as_secs());
        writeln!(out, "\n{met} of {} targets met, in {seconds} s", met + short.len())?;
        short.iter().try_for_each(|name| writeln!(out, "short: {name}"))?;
        failed_suites.iter().try_for_each(|name| writeln!(out, "failed: {name}"))?;
        if size_percent < 100 {
            writeln!(
                out,
                "This was a trial at {size_percent}% of the sizes that the targets name."
            )?;
        }
        Ok(())
    }
}

fn print_line(
    name: &str,
    unit: &str,
    [rondo, redis, valkey]: [String; 3],
    [over_redis, over_valkey]: [String; 2],
    target: &str,
) -> Result<()> {
    let line = format!(
        "{name:<32} {unit:<7} |{rondo:<21} |{redis:<21} |{valkey:<21} |\
         {over_redis:>7} {over_valkey:>7} | {target}"
    );
    Ok(writeln!(io::stdout(), "{}", line.trim_end())?)
}

fn cell(summary: Summary) -> String {
    let spread = summary.spread.map(|spread| format!("{:.0}%", 100.0 * spread)).unwrap_or_default();
    format!("{:>7} {spread:>5} {:>7}", figure(Some(summary.median)), figure(summary.cpu_us_each))
}

fn figure(value: Option<f64>) -> String {
    value.filter(|value| value.is_finite()).map(statistics::figure).unwrap_or_default()
}
