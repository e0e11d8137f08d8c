//! Prints each row as soon as it is measured, and at the end the targets that were missed.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use rondo_tune::server::Product;
use rondo_tune::statistics;
use rondo_tune::target::{Baseline, Target};

use crate::row::Row;

#[derive(Default)]
pub struct Table {
    suite: Cell<&'static str>,
    met_count: Cell<usize>,
    short_rows: RefCell<Vec<String>>,
}

impl Table {
    pub fn print_heading(&self, suite: &'static str, about: &str) -> Result<()> {
        self.suite.set(suite);
        writeln!(io::stdout(), "\n{suite}: {about}")?;
        let products =
            Product::ALL.map(|product| format!("{product:>7} {:>5} {:>7}", "±", "CPU µs"));
        print_line("", "", products, ["/Redis", "/Valkey"].map(String::from), "target")
    }

    /// A row without a target only informs. One that lacks what its target needs falls short.
    pub fn print(&self, name: &str, row: &Row, target: impl Into<Option<Target>>) -> Result<()> {
        let median = |product| row.median(product);
        let verdict = match target.into() {
            None => String::new(),
            Some(target) if target.is_met(median) == Some(true) => {
                self.met_count.update(|count| count + 1);
                format!("{:<17}met", target.to_string())
            }
            Some(target) => {
                self.short_rows.borrow_mut().push(format!("{}: {name}", self.suite.get()));
                format!("{:<17}short", target.to_string())
            }
        };
        let products = Product::ALL.map(|product| cell(row, product).unwrap_or_default());
        let ratios = [Baseline::Redis, Baseline::Valkey].map(|peer| figure(peer.ratio(median)));
        print_line(name, row.unit(), products, ratios, &verdict)
    }

    pub fn print_summary(&self, elapsed: Duration) -> Result<()> {
        let (mut out, short) = (io::stdout(), self.short_rows.borrow());
        let (met, seconds) = (self.met_count.get(), elapsed.as_secs());
        writeln!(out, "\n{met} of {} targets met, in {seconds} s", met + short.len())?;
        Ok(short.iter().try_for_each(|name| writeln!(out, "short: {name}"))?)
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

fn cell(row: &Row, product: Product) -> Option<String> {
    let values = row.statistics(product, |sample| Some(sample.value))?;
    let spread =
        values.spread().map(|spread| format!("{:.0}%", 100.0 * spread)).unwrap_or_default();
    let cpu_us = row.statistics(product, |sample| sample.cpu_us_each).map(|times| times.median);
    Some(format!("{:>7} {spread:>5} {:>7}", figure(Some(values.median)), figure(cpu_us)))
}

fn figure(value: Option<f64>) -> String {
    value.filter(|value| value.is_finite()).map(statistics::figure).unwrap_or_default()
}
