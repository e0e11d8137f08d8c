//! Results for programs and spreadsheets.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::Results;
use crate::case_result::CaseResult;
use crate::experiment::{Axis, Experiment};
use crate::host::Host;
use crate::measurement::PERCENTILES;
use crate::sweep_result::SweepResult;

pub fn json(experiment: &Experiment, host: &Host, results: &Results) -> Value {
    let sweep = |sweep: &SweepResult| {
        let case = |(result, verdict)| {
            let mut row = row(sweep, result, verdict);
            row.insert("trials".into(), json!(result.trials));
            row
        };
        json!({
            "name": sweep.name,
            "goal": sweep.goal(),
            "findings": sweep.findings(),
            "cases": Vec::from_iter(sweep.verdicts().map(case)),
        })
    };
    json!({
        "host": host,
        "experiment": experiment,
        "percentiles": PERCENTILES,
        "sweeps": Vec::from_iter(results.sweeps.iter().map(sweep)),
        "capacity": results.plan,
    })
}

pub fn csv(sweeps: &[SweepResult]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer = csv::Writer::from_writer(&mut bytes);
    let rows =
        sweeps.iter().flat_map(|all| all.verdicts().map(|(one, verdict)| row(all, one, verdict)));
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
fn row(sweep: &SweepResult, result: &CaseResult, verdict: Option<String>) -> Map<String, Value> {
    let mut row = Map::new();
    let mut add = |name: &str, value| row.insert(name.into(), value);
    add("sweep", json!(sweep.name));
    for axis in Axis::all() {
        add(axis.name(), json!(result.case.0.get(&axis)));
    }
    let rates = result.statistics(|trial| Some(trial.operations_per_second));
    add("operations_per_second", json!(result.throughput().round()));
    add("spread", json!(rates.and_then(|rates| rates.spread())));
    for percentile in PERCENTILES {
        add(&format!("p{percentile}_us"), json!(result.latency_us(percentile)));
    }
    add("hit_rate", json!(result.median(|trial| trial.hit_rate)));
    add("used_memory_bytes", json!(result.median(|trial| trial.used_memory_bytes)));
    add("evicted_keys", json!(result.median(|trial| trial.evicted_keys)));
    add("server_busy", json!(result.median(|trial| trial.server_busy)));
    add("generator_busy", json!(result.median(|trial| Some(trial.generator_busy))));
    add("cpu_us_each", json!(result.median(|trial| trial.cpu_us_each)));
    add("verdict", json!(verdict));
    add("caveats", json!(result.caveats().join("; ")));
    add("ratio", json!(sweep.ratio(result)));
    row
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // Without the quote, a spreadsheet would take this text for a formula.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{text}")
        }
        Value::String(text) => text.clone(),
        _ => value.to_string(),
    }
}
