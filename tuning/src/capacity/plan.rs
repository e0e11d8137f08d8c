//! Turns the measured rate and the memory forecast into nodes and a config file.

use anyhow::{Result, bail};
use rondo_resp::words::quoted;
use serde::Serialize;

use super::memory::Forecast;
use super::rate::Rate;
use crate::experiment::{Axis, Experiment, Launch, Requirements, Value};
use crate::host::Host;
use crate::server::Product;
use crate::units::{bytes, count, microseconds, percent};

#[derive(Serialize)]
pub struct Plan {
    pub rate: Option<Rate>,
    pub memory: Forecast,
    pub nodes: Nodes,
    /// The answers in words, each under its heading.
    #[serde(skip)]
    pub summary: Vec<(&'static str, Vec<String>)>,
    pub config: String,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Nodes {
    pub node_memory_bytes: u64,
    pub maxmemory_bytes: u64,
    pub masters_for_memory: u64,
    pub masters_for_rate: Option<u64>,
    pub masters: u64,
    pub total: u64,
}

impl Nodes {
    fn new(
        needs: &Requirements,
        node_bytes: u64,
        product: Product,
        memory: &Forecast,
        rate: Option<u64>,
    ) -> Result<Self> {
        // The peers fork to save, and the copy can grow as large as the data.
        let headroom_percent =
            needs.headroom_percent.unwrap_or(if product == Product::Rondo { 25 } else { 50 });
        let maxmemory_bytes = node_bytes * (100 - headroom_percent) / 100;
        let room_bytes = maxmemory_bytes as f64 - memory.fixed_bytes;
        if room_bytes <= 0.0 {
            let (node, fixed) = (bytes(node_bytes as f64), bytes(memory.fixed_bytes));
            bail!("a node of {node} has no room for data: the server itself takes {fixed}");
        }
        let data_bytes = memory.resident_bytes - memory.fixed_bytes;
        let masters_for_memory = ((data_bytes / room_bytes).ceil() as u64).max(1);
        let masters_for_rate = needs.rate.zip(rate).map(|(needed, each)| needed.div_ceil(each));
        let masters = masters_for_memory.max(masters_for_rate.unwrap_or(1));
        Ok(Self {
            node_memory_bytes: node_bytes,
            maxmemory_bytes,
            masters_for_memory,
            masters_for_rate,
            masters,
            total: masters.saturating_mul(1 + needs.replicas),
        })
    }
}

impl Plan {
    pub fn new(
        experiment: &Experiment,
        host: &Host,
        launch: &Launch,
        needs: &Requirements,
        memory: Forecast,
        rate: Option<Rate>,
    ) -> Result<Self> {
        let node_bytes = needs.node_memory.unwrap_or(host.memory_bytes);
        let each = rate.as_ref().map(|rate| rate.operations_per_second);
        let nodes = Nodes::new(needs, node_bytes, launch.product, &memory, each)?;
        let summary = vec![
            ("Rate", about_rate(experiment, needs, rate.as_ref())),
            ("Memory", about_memory(needs, &memory)),
            ("Nodes", about_nodes(needs, &nodes)),
        ];
        let mut lines =
            vec![format!("# {}: {}, by rondo-tune capacity", experiment.name, launch.product)];
        for (heading, sentences) in &summary {
            lines.push(format!("#\n# {heading}: {}", sentences.join("\n#   ")));
        }
        lines.push("\nbind 127.0.0.1".into());
        let case = needs.case.with(Axis::Maxmemory, Value::Count(nodes.maxmemory_bytes));
        for (name, value) in launch.directives_for(&case) {
            let is_plain = !value.is_empty()
                && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            lines.push(format!(
                "{name} {}",
                if is_plain { value } else { quoted(value.as_bytes()) }
            ));
        }
        lines.extend((nodes.masters > 1).then(|| "cluster-enabled yes".into()));
        Ok(Self { rate, memory, nodes, summary, config: lines.join("\n") + "\n" })
    }
}

fn about_rate(experiment: &Experiment, needs: &Requirements, rate: Option<&Rate>) -> Vec<String> {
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
            "Measured on one node with {} keys, over loopback.",
            count(experiment.method.keys as f64)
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
    sentences.extend(
        (nodes.masters > 1)
            .then(|| "Keys and load must spread evenly over a cluster's slots.".into()),
    );
    sentences
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_greater_need_and_adds_replicas() {
        let needs = Requirements {
            case: Default::default(),
            p99_ms: 1.0,
            keys: 1,
            sample_keys: 1,
            rate: Some(1000),
            node_memory: None,
            headroom_percent: None,
            replicas: 1,
        };
        let memory = Forecast {
            samples: Vec::new(),
            bytes_per_key: 1450.0,
            fixed_bytes: 50.0,
            resident_bytes: 1500.0,
            is_rough: false,
            measured_bytes: None,
        };
        let nodes = |bytes, product, rate| {
            let nodes = Nodes::new(&needs, bytes, product, &memory, Some(rate)).ok()?;
            Some((nodes.maxmemory_bytes, nodes.masters, nodes.total))
        };
        assert_eq!(nodes(1000, Product::Rondo, 1000), Some((750, 3, 6)));
        assert_eq!(nodes(1000, Product::Rondo, 300), Some((750, 4, 8)));
        assert_eq!(nodes(1000, Product::Redis, 1000), Some((500, 4, 8)));
        assert_eq!(nodes(60, Product::Rondo, 1000), None);
    }
}
