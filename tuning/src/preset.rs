//! The experiments that need no file: those of the `compare` command, and the examples.

use clap::{Args, value_parser};
use rondo_bench::{Options, SHAPES, Shape};
use serde_json::json;

use crate::units::bytes;

/// Each trial fills a new server, so more data would not leave the run within two minutes.
const DATA_BYTES: u64 = 64 << 20;
const KEYS_MAX: u64 = 100_000;
/// The peers gain little from more I/O threads than this.
const THREADS_MAX: u64 = 8;

/// They are part of the program, since `cargo install` installs no other files.
pub const EXAMPLES: [(&str, &str); 4] = [
    ("session-cache", include_str!("../experiments/session-cache.toml")),
    ("job-queue", include_str!("../experiments/job-queue.toml")),
    ("leaderboard", include_str!("../experiments/leaderboard.toml")),
    ("scaling", include_str!("../experiments/scaling.toml")),
];

#[derive(Args)]
pub struct Preset {
    /// The load: one of rondo-bench's shapes
    #[arg(long = "preset", value_name = "NAME", default_value = "twitter-52", value_parser = named)]
    pub shape: Shape,
    /// How many keys there are. More can take longer than two minutes [default: up to 100000]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    keys: Option<u64>,
    /// The length of each trial
    #[arg(long, default_value_t = 1.5)]
    seconds: f64,
}

fn named(name: &str) -> Result<Shape, String> {
    let names = || Vec::from_iter(SHAPES.iter().map(|shape| shape.name)).join(", ");
    let shape = SHAPES.iter().find(|shape| shape.name == name).copied();
    shape.ok_or_else(|| format!("the presets are {}", names()))
}

/// The text of an experiment file that gives every server the same load and the same threads.
pub fn experiment(Preset { shape, keys, seconds }: &Preset, cpus: u64) -> String {
    let Shape { name, key_bytes, value_bytes, read_percent, zipf_exponent, .. } = *shape;
    // A JSON list of plain strings is a TOML list too.
    let mix = json!(shape.applied_to(Options::default()).commands);
    let mut fill = shape.applied_to(Options { fill: true, ..Options::default() }).commands;
    fill.retain(|template| !template.starts_with("0:"));
    let keys = keys.unwrap_or((DATA_BYTES / (key_bytes + value_bytes)).min(KEYS_MAX));
    let (fill, warmup_operations) = (json!(fill), keys.min(20_000));
    let value = bytes(value_bytes as f64);
    let mut text = format!(
        "name = \"Servers compared on {name}\"\n\
         about = \"Keys of {key_bytes} B with deadlines, values of {value}, {read_percent}% reads, \
         and a Zipf exponent of {zipf_exponent}.\"\n\
         repeats = 3\nseconds = {seconds}\nwarmup_operations = {warmup_operations}\n\
         warmup_seconds = 1\nkeys = {keys}\nfill = {fill}\n\n[mix]\n{name} = {mix}\n"
    );
    let mut sweep = |title: &str, threads: u64, depth: &str| {
        text += &format!(
            "\n[[sweep]]\nname = \"{title}\"\nshards = {threads}\ndepth = {depth}\n\
             value_size = {value_bytes}\nskew = {zipf_exponent}\n"
        );
    };
    sweep("One thread each", 1, "[1, 16]");
    if let threads @ 2.. = (cpus - (cpus / 4).max(1)).min(THREADS_MAX) {
        sweep(&format!("{threads} threads each"), threads, "16");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::{Defaults, Experiment};

    #[test]
    fn every_preset_is_an_experiment_on_any_host() {
        for (shape, (cpus, sweeps)) in
            SHAPES.iter().zip([(1, 1), (2, 1), (64, 2)].into_iter().cycle())
        {
            let (text, defaults) = (
                experiment(&Preset { shape: *shape, keys: None, seconds: 1.0 }, cpus),
                Defaults { cpus, ..Defaults::default() },
            );
            let parsed = Experiment::parse(text.as_bytes(), "x".as_ref(), &defaults).unwrap();
            assert_eq!((parsed.sweeps.len(), parsed.method.fill.len()), (sweeps, 1));
        }
    }
}
