//! Writes results as JSON, as CSV and as one HTML page.

pub mod charts;
mod data;
mod page;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

pub use page::document;

use crate::capacity::Plan;
use crate::sweep_result::SweepResult;
use crate::trials::Trials;

pub struct Results<'a> {
    pub sweeps: &'a [SweepResult],
    pub plan: Option<&'a Plan>,
}

/// Returns the page's path.
pub fn write(trials: &Trials, results: &Results) -> Result<PathBuf> {
    let stem = if results.plan.is_some() { "capacity" } else { "run" };
    let save = |extension: &str, contents: &[u8]| {
        let path = trials.output.join(stem).with_extension(extension);
        fs::write(&path, contents).with_context(|| path.display().to_string())?;
        anyhow::Ok(path)
    };
    let Trials { experiment, host, .. } = trials;
    save("json", format!("{:#}\n", data::json(experiment, host, results)).as_bytes())?;
    save("csv", &data::csv(results.sweeps)?)?;
    if let Some(plan) = results.plan {
        save("conf", plan.config.as_bytes())?;
    }
    let findings = crate::doctor::findings(host, &trials.output);
    save("html", page::render(experiment, host, &findings, results)?.as_bytes())
}
