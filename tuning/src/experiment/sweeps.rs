//! Reads the `[[sweep]]` tables and `[capacity]`, and spells out their cases.

use std::collections::{BTreeMap, BTreeSet};

use rondo_bench::Options;

use super::field::{Field, Parsed, Table};
use super::read::MAX_KEYS;
use super::{
    Axis, Case, Defaults, Goal, Method, Requirements, ServerKind, ServerSpec, Sweep, Value, servers,
};
use crate::server::Product;
use crate::target::Target;

const MAX_CASES: usize = 1000;
const MAX_SWEEPS: usize = 100;
const MAX_BYTES: u64 = 1 << 50;
const MAX_BYTES_IN_FLIGHT: u64 = 2 << 30;

const POLICIES: [&str; 12] = [
    "noeviction",
    "allkeys-lru",
    "allkeys-lfu",
    "allkeys-lrm",
    "allkeys-random",
    "volatile-lru",
    "volatile-lfu",
    "volatile-lrm",
    "volatile-random",
    "volatile-ttl",
    "allkeys-adaptive",
    "volatile-adaptive",
];

/// Holds what a sweep can refer to.
pub struct SweepReader<'a> {
    pub servers: &'a [ServerSpec],
    pub mixes: &'a BTreeMap<String, Vec<String>>,
    pub method: &'a Method,
    /// The CPUs that the load leaves to a server.
    pub spare_cpus: u64,
}

impl SweepReader<'_> {
    pub fn sweeps(&self, file: &Table) -> Parsed<Vec<Sweep>> {
        let known: Vec<_> = ["name", "goal"]
            .into_iter()
            .chain(Axis::all().map(Axis::name))
            .chain(["io_threads", "target"])
            .collect();
        let mut number = 0;
        file.each("sweep", |field| {
            number += 1;
            if number > MAX_SWEEPS {
                return Err(field.error(format!("a file may have {MAX_SWEEPS} sweeps")));
            }
            let table = field.table(&known)?;
            let goal =
                table.read("goal", |goal| goal.choice(<Goal as strum::VariantNames>::VARIANTS))?;
            let usual_goal = if table.get("rate").is_some() { Goal::P99 } else { Goal::Throughput };
            let cases = self.cases(&table, &Vec::from_iter(Axis::all()))?;
            Ok(Sweep {
                name: table.read("name", Field::line)?.unwrap_or(format!("Sweep {number}")),
                goal: goal.map_or(usual_goal, |goal| <Goal as strum::VariantArray>::VARIANTS[goal]),
                target: table.read("target", |field| target(field, &cases))?,
                cases,
            })
        })
    }

    pub fn requirements(&self, field: Field, defaults: &Defaults) -> Parsed<Requirements> {
        // It finds the limit and the rate itself, and its `keys` are those of the whole data set.
        let left_out = [Axis::Maxmemory, Axis::Rate, Axis::Keys, Axis::Seconds];
        let axes: Vec<_> = Axis::all().filter(|axis| !left_out.contains(axis)).collect();
        let mut known = vec![
            "p99_ms",
            "keys",
            "sample_keys",
            "rate",
            "rate_steps",
            "node_memory",
            "headroom_percent",
            "replicas",
        ];
        known.extend(axes.iter().map(|axis| axis.name()));
        let table = field.table(&known)?;
        for setting in axes.iter().filter_map(|axis| table.get(axis.name())) {
            if setting.items()?.len() > 1 {
                return Err(
                    setting.error(format!("capacity takes one {}, not a list", setting.name))
                );
            }
        }
        let mut peer_cases = self.cases(&table, &axes)?;
        let case = peer_cases.remove(0);
        peer_cases.retain(|other| {
            let server = servers::of(self.servers, other);
            let is_named =
                defaults.programs.iter().any(|(product, path)| server.runs(*product, path));
            is_named && other.agrees_with(&case, &[Axis::Mix])
        });
        if let ServerKind::External(_) = servers::of(self.servers, &case).kind {
            return Err(
                field.error("capacity needs a server with a product, which it can start empty")
            );
        } else if self.method.fill.is_empty() {
            return Err(field.error("capacity needs fill, which says what the data set looks like"));
        }
        let count = |name, range| table.read(name, |field| field.count(range));
        Ok(Requirements {
            case,
            peer_cases,
            p99_ms: table.need("p99_ms")?.number(0.001..=60_000.0)?,
            keys: count("keys", 1..=MAX_KEYS)?.unwrap_or(0),
            sample_keys: count("sample_keys", 100..=MAX_KEYS)?.unwrap_or(1_000_000),
            rate_steps: count("rate_steps", 1..=20)?.unwrap_or(7) as usize,
            rate: count("rate", 1..=MAX_KEYS)?,
            node_memory: table.read("node_memory", |field| field.bytes(1 << 20..=MAX_BYTES))?,
            headroom_percent: count("headroom_percent", 0..=90)?,
            replicas: count("replicas", 0..=100)?.unwrap_or(0),
        })
    }

    /// Every combination of the values on `axes`.
    fn cases(&self, table: &Table, axes: &[Axis]) -> Parsed<Vec<Case>> {
        let mut cases = vec![Case::default()];
        for &axis in axes {
            let given = table.each(axis.name(), |field| self.value(axis, field))?;
            let mut extended = Vec::new();
            for case in cases {
                let values = self.values(table, &case, axis, &given)?;
                if extended.len() + values.len().max(1) > MAX_CASES {
                    return Err(table
                        .whole
                        .error(format!("this makes more than {MAX_CASES} cases")));
                }
                let firsts =
                    values.iter().enumerate().filter(|(at, value)| !values[..*at].contains(value));
                extended.extend(firsts.map(|(_, value)| case.with(axis, value.clone())));
                extended.extend(values.is_empty().then_some(case));
            }
            cases = extended;
        }
        let bytes_in_flight = |case: &Case| -> u64 {
            let factors = [Axis::Connections, Axis::Depth, Axis::ValueSize];
            factors.iter().filter_map(|&axis| case.count(axis)).fold(1, u64::saturating_mul)
        };
        if cases.iter().any(|case| bytes_in_flight(case) > MAX_BYTES_IN_FLIGHT) {
            return Err(table.whole.error("connections × depth × value_size is more than 2 GiB"));
        }
        self.refuse_idle_settings(table, &cases)?;
        Ok(cases)
    }

    /// The report would otherwise name a size or a skew that the load never had.
    fn refuse_idle_settings(&self, table: &Table, cases: &[Case]) -> Parsed<()> {
        let names = BTreeSet::from_iter(cases.iter().filter_map(|case| case.text(Axis::Mix)));
        let commands = names.into_iter().flat_map(|name| self.mixes[name].clone()).collect();
        let mut load = Options { commands, ..Options::default() };
        let is_skewed = cases.iter().any(|case| case.number(Axis::Skew) > Some(0.0));
        if is_skewed && !rondo_bench::follows_distribution(&load) {
            return Err(table.need("skew")?.error(
                "skew would change nothing: the mix needs __key__, __index__, __id__ or __drawn__",
            ));
        }
        load.commands.extend(self.method.fill.iter().chain(&self.method.setup).cloned());
        match table.get("value_size") {
            Some(field) if !rondo_bench::has_values(&load) => {
                Err(field.error("value_size would change nothing: fill or the mix needs __value__"))
            }
            _ => Ok(()),
        }
    }

    /// The values that `axis` takes in a case whose earlier axes are chosen.
    fn values(
        &self,
        table: &Table,
        case: &Case,
        axis: Axis,
        given: &[Value],
    ) -> Parsed<Vec<Value>> {
        let (mut product, mut configured) = (None, None);
        if axis.configures_server() {
            let server = servers::of(self.servers, case);
            let io_threads = table.get("io_threads");
            match (&server.kind, table.get(axis.name()).or(io_threads)) {
                (ServerKind::Started(launch), _) => {
                    (product, configured) = (Some(launch.product), launch.settings.0.get(&axis));
                }
                (ServerKind::External(_), None) => return Ok(Vec::new()),
                (ServerKind::External(_), Some(field)) => {
                    return Err(field.error(format!(
                        "{} cannot be set on {}: rondo-tune never reconfigures a server that it \
                         did not start. List the other servers in this table's server",
                        field.name, server.name
                    )));
                }
            }
        }
        let is_rondo = product == Some(Product::Rondo);
        Ok(match axis {
            Axis::Backend if !is_rondo => Vec::new(),
            Axis::Shards if !is_rondo && table.get("io_threads").is_some() => {
                table.each("io_threads", |field| self.value(axis, field))?
            }
            Axis::Policy if !is_rondo && !given.is_empty() => {
                let known = given.iter().filter(|policy| !policy.to_string().ends_with("adaptive"));
                let known = Vec::from_iter(known.cloned());
                if known.is_empty() {
                    let cause = "only Rondo has the adaptive policies: add one for the peers, or name the server";
                    return Err(table.need("policy")?.error(cause));
                }
                known
            }
            _ if !given.is_empty() => given.to_vec(),
            _ if configured.is_some() => configured.into_iter().cloned().collect(),
            Axis::Server => {
                self.servers.iter().map(|server| Value::Text(server.name.clone())).collect()
            }
            Axis::Mix => self.mixes.keys().map(|name| Value::Text(name.clone())).collect(),
            Axis::Shards => vec![Value::Count(if is_rondo { self.spare_cpus } else { 1 })],
            Axis::Fsync => vec![Value::Text("off".into())],
            Axis::ValueSize => vec![Value::Count(32)],
            Axis::Skew => vec![Value::Number(0.0)],
            Axis::Depth => vec![Value::Count(1)],
            Axis::Connections => vec![Value::Count(64)],
            Axis::Backend | Axis::Policy | Axis::Maxmemory | Axis::Rate => Vec::new(),
            Axis::Keys | Axis::Seconds | Axis::Cluster => Vec::new(),
        })
    }

    fn value(&self, axis: Axis, field: Field) -> Parsed<Value> {
        let one_of = |choices: &[&str]| Ok(Value::Text(choices[field.choice(choices)?].into()));
        match axis {
            Axis::Server => {
                one_of(&self.servers.iter().map(|server| &*server.name).collect::<Vec<_>>())
            }
            Axis::Mix => one_of(&self.mixes.keys().map(|name| name.as_str()).collect::<Vec<_>>()),
            Axis::Cluster => unreachable!("no file can set it"),
            Axis::Shards => field.count(1..=256).map(Value::Count),
            Axis::Backend => one_of(&["auto", "io_uring", "epoll"]),
            Axis::Fsync => one_of(&["off", "no", "everysec", "always"]),
            Axis::Policy => one_of(&POLICIES),
            Axis::Maxmemory => field.bytes(0..=MAX_BYTES).map(Value::Count),
            Axis::ValueSize => field.bytes(0..=512 << 20).map(Value::Count),
            Axis::Skew => field.number(0.0..=10.0).map(Value::Number),
            Axis::Depth | Axis::Connections => field.count(1..=1_000_000).map(Value::Count),
            Axis::Rate => field.count(1..=1_000_000_000).map(Value::Count),
            Axis::Keys => field.count(1..=MAX_KEYS).map(Value::Count),
            Axis::Seconds => field.number(0.01..=86_400.0).map(Value::Number),
        }
    }
}

fn target(field: Field, cases: &[Case]) -> Parsed<Target> {
    if cases.windows(2).any(|pair| pair[0].text(Axis::Server) == pair[1].text(Axis::Server)) {
        return Err(field.error("a sweep with a target must have one case for each server"));
    }
    Target::parse(field.text()?).ok_or_else(|| field.must_be("such as \">= 1.5x Valkey\""))
}
