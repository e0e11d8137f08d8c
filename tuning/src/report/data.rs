//! Results for programs and spreadsheets.

use serde_json::{Map, Value, json};

use super::Results;
use crate::comparison::Comparison;
use crate::error::Result;
use crate::experiment::{Axis, Experiment};
use crate::host::Host;
use crate::measurement::PERCENTILES;
use crate::outcome::Outcome;

pub fn json(experiment: &Experiment, host: &Host, results: &Results) -> Value {
    let sweep = |comparison: &Comparison| {
        let case = |(outcome, verdict)| {
            let mut row = row(comparison, outcome, verdict);
            row.insert("trials".into(), json!(outcome.trials));
            row
        };
        json!({
            "name": comparison.name,
            "goal": comparison.goal(),
            "findings": comparison.findings(),
            "cases": Vec::from_iter(comparison.verdicts().map(case)),
        })
    };
    json!({
        "host": host,
        "experiment": experiment,
        "percentiles": PERCENTILES,
        "sweeps": Vec::from_iter(results.comparisons.iter().map(sweep)),
        "capacity": results.plan,
    })
}

pub fn csv(comparisons: &[Comparison]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer = csv::Writer::from_writer(&mut bytes);
    let rows = comparisons
        .iter()
        .flat_map(|all| all.verdicts().map(|(one, verdict)| row(all, one, verdict)));
    for (number, row) in rows.enumerate() {
        if number == 0 {
            writer.write_record(row.keys())?;
        }
        writer.write_record(row.values().map(cell))?;
    }
    writer.flush()?;
    drop(writer);
    Ok(bytes)
}

/// A case's settings and medians.
fn row(comparison: &Comparison, outcome: &Outcome, verdict: Option<String>) -> Map<String, Value> {
    let mut row = Map::new();
    let mut add = |name: &str, value| row.insert(name.into(), value);
    add("sweep", json!(comparison.name));
    for axis in Axis::all() {
        add(axis.name(), json!(outcome.case.0.get(&axis)));
    }
    let rates = outcome.range(|trial| Some(trial.operations_per_second));
    add("operations_per_second", json!(outcome.throughput().round()));
    add("spread", json!(rates.and_then(|rates| rates.spread())));
    for percentile in PERCENTILES {
        add(&format!("p{percentile}_us"), json!(outcome.latency_us(percentile)));
    }
    add("hit_rate", json!(outcome.median(|trial| trial.hit_rate)));
    add("used_memory_bytes", json!(outcome.median(|trial| trial.used_memory_bytes)));
    add("evicted_keys", json!(outcome.median(|trial| trial.evicted_keys)));
    add("server_busy", json!(outcome.median(|trial| trial.server_busy)));
    add("generator_busy", json!(outcome.median(|trial| Some(trial.generator_busy))));
    add("verdict", json!(verdict));
    add("caveats", json!(outcome.caveats().join("; ")));
    row
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would take it for a formula.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{text}")
        }
        Value::String(text) => text.clone(),
        _ => value.to_string(),
    }
}
