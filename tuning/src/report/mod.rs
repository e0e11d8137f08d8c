//! Writes results as JSON, as CSV and as one HTML page.

mod charts;
mod data;
mod page;

use std::fs;
use std::path::PathBuf;

use crate::capacity::Plan;
use crate::comparison::Comparison;
use crate::error::{Result, about};
use crate::runner::Runner;

pub struct Results<'a> {
    pub comparisons: &'a [Comparison],
    pub plan: Option<&'a Plan>,
}

/// Returns the page's path.
pub fn write(runner: &Runner, results: &Results) -> Result<PathBuf> {
    let stem = if results.plan.is_some() { "capacity" } else { "run" };
    let save = |extension: &str, contents: &[u8]| {
        let path = runner.output.join(stem).with_extension(extension);
        fs::write(&path, contents).map_err(about(&path))?;
        Ok(path)
    };
    let Runner { experiment, host, .. } = runner;
    save("json", format!("{:#}\n", data::json(experiment, host, results)).as_bytes())?;
    save("csv", &data::csv(results.comparisons)?)?;
    if let Some(plan) = results.plan {
        save("conf", plan.config.as_bytes())?;
    }
    let findings = crate::doctor::findings(host, &runner.output);
    save("html", page::render(experiment, host, &findings, results)?.as_bytes())
}
