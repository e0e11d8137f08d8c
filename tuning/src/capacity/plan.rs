//! Puts the rate, the memory and the nodes into words and a config file.

use std::path::Path;

use rondo_resp::words::quoted;
use serde::Serialize;

use super::memory::Forecast;
use super::nodes::{Nodes, Sizing};
use super::rate::Rate;
use crate::case_result::CaseResult;
use crate::experiment::{Axis, Case, Experiment, Launch, Requirements};
use crate::units::{bytes, count, microseconds, percent};

#[derive(Serialize)]
pub struct Plan {
    pub keys: u64,
    pub rate: Option<Rate>,
    pub memory: Forecast,
    pub nodes: Nodes,
    /// The answers in words, each under its heading.
    #[serde(skip)]
    pub summary: Vec<(String, Vec<String>)>,
    pub config: String,
    /// The plans for the other servers that the command line names.
    pub peers: Vec<(String, Plan)>,
}

impl Plan {
    /// It hands back the rates that were tried. Those of `more` that have sentences are shown.
    pub fn new(
        experiment: &Experiment,
        launch: &Launch,
        needs: &Requirements,
        memory: Forecast,
        Sizing { nodes, case, rate, rates_tried }: Sizing,
        more: [(&str, Vec<String>); 2],
    ) -> (Self, Vec<CaseResult>) {
        let answers = [
            ("Rate", about_rate(&case, needs, rate.as_ref())),
            ("Memory", about_memory(needs, &memory)),
            ("Nodes", about_nodes(needs, &nodes)),
        ];
        let shown = answers.into_iter().chain(more).filter(|answer| !answer.1.is_empty());
        let summary =
            Vec::from_iter(shown.map(|(heading, sentences)| (heading.to_owned(), sentences)));
        let mut config =
            format!("# {}: {}, by rondo-tune capacity\n", experiment.name, launch.product);
        config.extend(summary.iter().map(comment));
        config += "\nbind 127.0.0.1\n";
        let directives = launch.directives_for(&case);
        if !directives.iter().any(|(name, _)| name == "save") {
            config += "# It was measured without snapshots.\nsave \"\"\n";
        }
        for (name, value) in directives {
            let is_plain = !value.is_empty()
                && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            let value = if is_plain { value } else { quoted(value.as_bytes()) };
            config += &format!("{name} {value}\n");
        }
        (
            Self { keys: needs.keys, rate, memory, nodes, summary, config, peers: Vec::new() },
            rates_tried,
        )
    }

    pub fn add_peer(&mut self, name: String, other: Self, config_path: &Path) {
        let answer = |place: usize| other.summary[place].1[0].clone();
        let file = config_path.file_name().unwrap_or_default().display();
        let details = format!("Rate: {}. Memory: {}.", answer(0), answer(1));
        let sentences = match other.rate {
            Some(_) => vec![answer(2), details, format!("Its configuration is {file}.")],
            None => vec!["no plan".into(), details],
        };
        let answer = (format!("With {name}"), sentences);
        self.config += &format!("\n{}", comment(&answer));
        self.summary.push(answer);
        self.peers.push((name, other));
    }
}

fn comment((heading, sentences): &(String, Vec<String>)) -> String {
    format!("#\n# {heading}: {}\n", sentences.join("\n#   "))
}

fn about_rate(case: &Case, needs: &Requirements, rate: Option<&Rate>) -> Vec<String> {
    let Some(rate) = rate else {
        return vec![
            "none found".into(),
            format!("No rate tried kept the p99 within {} ms.", needs.p99_ms),
        ];
    };
    let mut sentences = vec![
        format!("{} operations a second", count(rate.operations_per_second as f64)),
        format!(
            "The p99 is then {}, of {} ms allowed. The peak is {}.",
            microseconds(rate.p99_us),
            needs.p99_ms,
            count(rate.peak_operations_per_second)
        ),
        format!(
            "Measured on one node with this configuration and {} keys, over loopback.",
            count(case.count(Axis::Keys).unwrap_or(0) as f64)
        ),
    ];
    sentences.extend(rate.caveats.iter().map(|caveat| format!("At the peak {caveat}.")));
    sentences
}

fn about_memory(needs: &Requirements, memory: &Forecast) -> Vec<String> {
    let sample_keys = memory.samples.last().map_or(0, |sample| sample.keys);
    let mut sentences = vec![
        format!("{} for {} keys", bytes(memory.resident_bytes), count(needs.keys as f64)),
        format!(
            "Each takes {}, by a sample of {}.",
            bytes(memory.bytes_per_key),
            count(sample_keys as f64)
        ),
    ];
    sentences.extend(memory.is_rough.then(|| "This is rough: raise sample_keys.".into()));
    sentences.extend(memory.measured_bytes.map(|measured| {
        let error = memory.resident_bytes / measured - 1.0;
        let side = if error < 0.0 { "low" } else { "high" };
        format!(
            "The whole set took {}: the forecast is {} {side}.",
            bytes(measured),
            percent(error.abs())
        )
    }));
    sentences
}

fn about_nodes(needs: &Requirements, nodes: &Nodes) -> Vec<String> {
    let mut sentences = vec![
        format!("{} × {}", nodes.total, bytes(nodes.node_memory_bytes as f64)),
        format!(
            "Masters for the data: {}, with maxmemory {}.",
            nodes.masters_for_memory,
            bytes(nodes.maxmemory_bytes as f64)
        ),
    ];
    sentences.extend(needs.rate.zip(nodes.masters_for_rate).map(|(rate, masters)| {
        format!("Masters for {} operations a second: {masters}.", count(rate as f64))
    }));
    let replicas = nodes.total - nodes.masters;
    sentences.extend((replicas > 0).then(|| format!("Replicas: {replicas}.")));
    if nodes.masters > 1 {
        let (keys, size) = (count(nodes.keys_per_master as f64), bytes(nodes.bytes_per_master));
        sentences.push(format!(
            "Each of {} masters holds {keys} keys in {size}, with its slot index.",
            nodes.masters
        ));
        sentences.push("A cluster has at least three masters.".into());
    }
    sentences
}
