//! The `inspect` command: reads a live server or a whole cluster, and changes nothing.

mod advice;
mod connection;
mod hot_keys;
mod keys;
mod node;
mod page;
mod survey;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;

pub use connection::Access;
pub(crate) use survey::Survey;

use crate::info::finite;
use crate::units::parse_share;
use hot_keys::HotKeys;
use keys::Keys;
use node::{Node, Reader};

/// The rows of each table.
const LISTED: usize = 10;

#[derive(Args)]
pub struct Settings {
    /// The server, or any node of a cluster
    #[arg(value_name = "HOST:PORT")]
    address: String,
    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "inspect.html")]
    output: PathBuf,
    /// The hit rate to find the memory for, as 0.95 or 95%
    #[arg(long, value_name = "RATE", default_value = "95%", value_parser = parse_share)]
    hit_rate: f64,
    /// How many separators a prefix has
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    depth: u8,
    /// What ends a prefix
    #[arg(long, default_value = ":", value_parser = NonEmptyStringValueParser::new())]
    separator: String,
    /// How long to watch each master with MONITOR for hot keys. With 0 it is not sent
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = parse_seconds)]
    watch: Duration,
    /// How many keys to weigh on each master that is not Rondo
    #[arg(long, value_name = "COUNT", default_value_t = 100_000)]
    sample_keys: u64,
    #[command(flatten)]
    access: Access,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(finite(text).context("it is not a number")?)?)
}

pub fn run(settings: &Settings) -> Result<()> {
    let survey = Survey::take(&settings.address, &settings.access, |node, reader, connect| {
        eprintln!("Reading {}", node.address);
        // The slow log comes first, before our own commands can push entries out of it.
        node.read_slow_log(reader)?;
        if node.holds_data {
            node.read_doctor(reader)?;
            node.hot_keys = match HotKeys::being_tracked(&mut reader.connection)? {
                Some(tracked) => tracked,
                None if settings.watch.is_zero() => HotKeys::default(),
                None => HotKeys::watch(reader, connect()?, settings.watch)?,
            };
            read_keys(node, reader, settings)?;
        }
        Ok(())
    })?;
    let advice = advice::of(&survey, settings.hit_rate);
    let page = page::render(&survey, &advice, settings)?;
    fs::write(&settings.output, page).with_context(|| settings.output.display().to_string())?;
    let mut out = io::stdout();
    advice.iter().try_for_each(|sentence| writeln!(out, "- {sentence}"))?;
    writeln!(out, "The page is {}", settings.output.display())?;
    ensure!(survey.unread.is_empty(), "the page is incomplete: {}", survey.unread.join("; "));
    Ok(())
}

fn read_keys(node: &mut Node, reader: &mut Reader, settings: &Settings) -> io::Result<()> {
    node.keys = Keys::read(reader, node, settings)?;
    if node.is_rondo() { node.read_declared_prefixes(reader) } else { Ok(()) }
}
