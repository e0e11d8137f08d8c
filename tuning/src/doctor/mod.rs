//! The `doctor` command: reads the host, and says what each fault costs and how to fix it.

mod cpus;
mod disk;
mod kernel;
mod memory;
mod network;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::host::Host;

#[derive(Serialize)]
pub struct Finding {
    pub topic: &'static str,
    pub found: String,
    /// There is no advice if the setting is fine.
    #[serde(flatten)]
    pub advice: Option<Advice>,
}

#[derive(Serialize)]
pub struct Advice {
    pub cost: String,
    pub fix: String,
}

impl Finding {
    fn new(topic: &'static str, found: impl Into<String>) -> Self {
        Self { topic, found: found.into(), advice: None }
    }

    /// For a setting whose file is absent, as many are in containers and virtual machines.
    fn hidden(topic: &'static str) -> Self {
        Self::new(topic, "not shown by this host")
    }

    /// A finding keeps only the advice for its first fault.
    fn warn_if(self, is_faulty: bool, cost: &str, fix: &str) -> Self {
        let advice = is_faulty.then(|| Advice { cost: cost.into(), fix: fix.into() });
        Self { advice: self.advice.or(advice), ..self }
    }
}

pub fn findings(host: &Host, data_dir: &Path) -> Vec<Finding> {
    let checks = [
        kernel::io_uring,
        cpus::count,
        cpus::smt,
        cpus::numa,
        cpus::governor,
        memory::limit,
        memory::huge_pages,
        memory::overcommit,
        memory::swap,
        kernel::locked_memory,
        kernel::descriptors,
        network::backlog,
        network::interrupts,
    ];
    checks.iter().map(|check| check(host)).chain([disk::fsync(data_dir)]).collect()
}

pub fn print(host: &Host, data_dir: &Path, as_json: bool) -> Result<()> {
    let (findings, mut out) = (findings(host, data_dir), io::stdout());
    if as_json {
        return Ok(writeln!(
            out,
            "{:#}",
            serde_json::json!({ "host": host, "findings": findings })
        )?);
    }
    for Finding { topic, found, advice } in &findings {
        writeln!(out, "{:<5}{topic:<20}{found}", if advice.is_some() { "WARN" } else { "ok" })?;
        if let Some(Advice { cost, fix }) = advice {
            writeln!(out, "{:>25}{cost}\n{:>25}{fix}", "Cost: ", "Fix: ")?;
        }
    }
    let warnings = findings.iter().filter(|finding| finding.advice.is_some()).count();
    Ok(writeln!(
        out,
        "\n{warnings} of {} findings are warnings. Nothing was changed.",
        findings.len()
    )?)
}
