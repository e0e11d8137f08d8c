//! Finds a number of masters that hold the data and serve the rate.

use anyhow::{Context, Result, bail, ensure};
use rondo_harness::{Client, Frame};
use serde::Serialize;

use super::memory::{self, Forecast};
use super::rate::{self, Rate};
use crate::case_result::CaseResult;
use crate::experiment::{Axis, Case, Requirements, Value};
use crate::server::Product;
use crate::trials::Trials;
use crate::units::{bytes, count, percent};

/// `redis-cli` builds no smaller cluster, and a smaller one could not elect a replica.
const CLUSTER_MASTERS_MIN: u64 = 3;
const CLUSTER_MASTERS_MAX: u64 = 1000;
/// The rest of a master's room is for an uneven spread of keys, and for the forecast's error.
pub const FILLED_SHARE: f64 = 0.9;

#[derive(Debug, PartialEq, Serialize)]
pub struct Nodes {
    pub node_memory_bytes: u64,
    pub maxmemory_bytes: u64,
    pub masters_for_memory: u64,
    pub masters_for_rate: Option<u64>,
    pub masters: u64,
    pub total: u64,
    pub keys_per_master: u64,
    /// The forecast for those keys, in cluster mode if there are several masters.
    pub bytes_per_master: f64,
}

pub struct Sizing {
    pub nodes: Nodes,
    /// The case that the rate was measured with, and that is printed.
    pub case: Case,
    pub rate: Option<Rate>,
    pub rates_tried: Vec<CaseResult>,
}

/// `whole` is the forecast for all keys on one server. `least_bytes` is a floor for all limits.
pub fn size(
    trials: &mut Trials,
    needs: &Requirements,
    product: Product,
    whole: &Forecast,
    least_bytes: f64,
) -> Result<Sizing> {
    let node_memory_bytes = needs.node_memory.unwrap_or(trials.host.memory_bytes);
    // The peers fork to save, and the copy can grow as large as the data.
    let headroom_percent =
        needs.headroom_percent.unwrap_or(if product == Product::Rondo { 25 } else { 50 });
    let maxmemory_bytes = node_memory_bytes * (100 - headroom_percent) / 100;
    let masters_needed = |masters: u64, each: &Forecast| {
        let room_bytes = FILLED_SHARE * (maxmemory_bytes as f64 - each.fixed_bytes);
        let (node, fixed) = (bytes(node_memory_bytes as f64), bytes(each.fixed_bytes));
        ensure!(
            room_bytes > 0.0,
            "a node of {node} has no room for data: the server itself takes {fixed}"
        );
        let data_bytes = masters as f64 * (each.resident_bytes - each.fixed_bytes);
        Ok((data_bytes.max(least_bytes) / room_bytes).ceil().max(1.0) as u64)
    };
    let mut masters_for_memory = masters_needed(1, whole)?;
    let (mut masters, mut case) = (masters_for_memory, needs.case.clone());
    // Tables double, so a master's share is weighed anew for each number of masters.
    loop {
        let mut bytes_per_master = whole.resident_bytes;
        if masters > 1 {
            masters = masters.max(CLUSTER_MASTERS_MIN);
            ensure!(
                masters <= CLUSTER_MASTERS_MAX,
                "that takes {masters} masters: choose larger nodes"
            );
            case = case.with(Axis::Cluster, Value::Text("yes".into()));
            let fill = &trials.experiment.method.fill;
            refuse_one_slot(trials, needs, fill, true)?;
            let each =
                memory::forecast_share(trials, needs, &case, masters, whole).context(IN_CLUSTER)?;
            bytes_per_master = each.resident_bytes;
            let needed = masters_needed(masters, &each)?;
            if needed > masters {
                (masters_for_memory, masters) = (needed, needed);
                continue;
            }
        }
        let keys_per_master = needs.keys.div_ceil(masters);
        let loaded_keys = trials.experiment.method.keys.min(keys_per_master);
        let limited = case.with(Axis::Maxmemory, Value::Count(maxmemory_bytes));
        let measured = limited.with(Axis::Keys, Value::Count(loaded_keys));
        let search = rate::search(trials, &measured, needs);
        let (rates_tried, rate) = if masters > 1 { search.context(IN_CLUSTER) } else { search }?;
        let each = needs.rate.zip(rate.as_ref()).map(|(needed, rate)| {
            let hottest = hottest_share(needs.keys, case.number(Axis::Skew).unwrap_or(0.0));
            masters_for_rate(needed as f64, rate.operations_per_second as f64, hottest)
        });
        let masters_for_rate = each.transpose()?;
        if let Some(needed @ 2..) = masters_for_rate {
            refuse_one_slot(trials, needs, trials.experiment.mix_of(&case), false)?;
            if needed > masters {
                masters = needed;
                continue;
            }
        }
        let nodes = Nodes {
            node_memory_bytes,
            maxmemory_bytes,
            masters_for_memory,
            masters_for_rate,
            masters,
            total: masters * (1 + needs.replicas),
            keys_per_master,
            bytes_per_master,
        };
        return Ok(Sizing { nodes, case: measured, rate, rates_tried });
    }
}

const IN_CLUSTER: &str = "the plan needs a cluster, and in cluster mode";

/// The share of a Zipf load that goes to its first key.
fn hottest_share(keys: u64, skew: f64) -> f64 {
    let weight = |rank: f64| rank.powf(-skew);
    // The ranks are summed in steps of 1%, each at the weight of its middle.
    let (mut sum, mut rank) = (0.0, 1.0);
    while rank <= keys as f64 {
        let step = (rank / 100.0).ceil().min(keys as f64 - rank + 1.0);
        sum += step * weight(rank + (step - 1.0) / 2.0);
        rank += step;
    }
    1.0 / sum
}

/// The busiest master serves the hottest key, and its part of all the others.
fn masters_for_rate(needed: f64, each: f64, hottest: f64) -> Result<u64> {
    if needed <= each {
        return Ok(1);
    }
    ensure!(
        needed * hottest < each,
        "no cluster serves that rate: the hottest key gets {} of it, and a node serves {} a second",
        percent(hottest),
        count(each)
    );
    Ok((needed * (1.0 - hottest) / (each - needed * hottest)).ceil() as u64)
}

/// Refuses a template whose key is in the same slot for every index. With `only_if_growing`, a
/// command that is the same for every index passes.
fn refuse_one_slot(
    trials: &Trials,
    needs: &Requirements,
    templates: &[String],
    only_if_growing: bool,
) -> Result<()> {
    let server = trials.server(&needs.case)?;
    let mut client = server.client()?;
    for template in templates {
        let words = shell_words::split(template)?;
        let commands = words[usize::from(words[0].ends_with(':'))..].split(|word| word == ";");
        for command in commands.filter_map(|command| command.split(|word| word == "=>").next()) {
            let is_checked = !only_if_growing || command.iter().any(|word| word.contains("__"));
            let mut keys = keys_of(&mut client, command).into_iter();
            if let Some(key) = keys.find(|key| is_checked && !hashed_part(key).contains("__")) {
                bail!(
                    "the plan needs a cluster, which cannot spread {template:?}: {key:?} is always \
                     in one slot. Choose larger nodes, or split that key"
                );
            }
        }
    }
    Ok(())
}

/// A command that has no keys gets an error, and so an empty list.
fn keys_of(client: &mut Client, command: &[String]) -> Vec<String> {
    match client
        .call_as("COMMAND GETKEYS", &[&["COMMAND".into(), "GETKEYS".into()], command].concat())
    {
        Ok(keys @ Frame::Array(_)) => keys.texts(),
        _ => Vec::new(),
    }
}

fn hashed_part(key: &str) -> &str {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
    tag.map(|(tag, _)| tag).filter(|tag| !tag.is_empty()).unwrap_or(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hot_key_takes_more_masters_or_defeats_any_number() {
        let masters = |each, hottest| masters_for_rate(1000.0, each, hottest).ok();
        assert_eq!(
            [masters(1000.0, 1.0), masters(300.0, 0.0), masters(300.0, 0.2)],
            [1, 4, 8].map(Some)
        );
        assert_eq!(masters(300.0, 0.3), None);
        assert_eq!(hottest_share(1_000_000, 0.0), 1e-6);
        assert!((1.0 / hottest_share(1_000_000, 1.0) - 14.393).abs() < 0.01);
    }
}
