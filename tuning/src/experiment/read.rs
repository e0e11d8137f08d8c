//! Turns a file's bytes into an experiment, or says where they are wrong.

use std::collections::BTreeMap;
use std::path::Path;

use rondo_bench::Options;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::field::{Field, ParseError, Parsed};
use super::sweeps::SweepReader;
use super::{Defaults, Experiment, Method, servers};

/// An index has 12 digits.
pub const MAX_KEYS: u64 = 1_000_000_000_000;

const SETTINGS: [&str; 14] = [
    "name",
    "about",
    "repeats",
    "seconds",
    "keys",
    "fill",
    "setup",
    "warmup_operations",
    "warmup_seconds",
    "load_threads",
    "server",
    "mix",
    "sweep",
    "capacity",
];

pub fn experiment(bytes: &[u8], path: &Path, defaults: &Defaults) -> Parsed<Experiment> {
    let text = str::from_utf8(bytes).map_err(|error| ParseError {
        offset: error.valid_up_to(),
        cause: "this is not UTF-8 text; save the file as UTF-8".into(),
    })?;
    let document = DeTable::parse(text).map_err(|error| syntax_error(text, &error))?;
    let document = Spanned::new(0..0, DeValue::Table(document.into_inner()));
    let file = Field::new("the experiment", &document).table(&SETTINGS)?;

    let count = |name, range| file.read(name, |field| field.count(range));
    let method = Method {
        keys: count("keys", 1..=MAX_KEYS)?.unwrap_or(100_000),
        fill: file.each("fill", |field| operation(field, true))?,
        setup: file.each("setup", |field| operation(field, true))?,
        warmup_operations: count("warmup_operations", 0..=MAX_KEYS)?.unwrap_or(20_000),
        warmup_seconds: file
            .read("warmup_seconds", |field| field.number(0.0..=86_400.0))?
            .unwrap_or(30.0),
        seconds: file.read("seconds", |field| field.number(0.01..=86_400.0))?.unwrap_or(2.0),
        load_threads: count("load_threads", 1..=1024)?.unwrap_or((defaults.cpus / 4).max(1)),
    };
    let servers = servers::read(&file, path, defaults)?;
    let mixes = mixes(file.need("mix")?)?;
    let spare_cpus = defaults.cpus.saturating_sub(method.load_threads).clamp(1, 256);
    let reader = SweepReader { servers: &servers, mixes: &mixes, method: &method, spare_cpus };
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().escape_debug().to_string();
    Ok(Experiment {
        name: file.read("name", Field::line)?.unwrap_or(stem),
        about: file.read("about", Field::text)?.map(|text| text.replace("\r\n", "\n")),
        repeats: count("repeats", 1..=1000)?.unwrap_or(3) as usize,
        sweeps: reader.sweeps(&file)?,
        capacity: file.read("capacity", |field| reader.requirements(field, defaults))?,
        method,
        servers,
        mixes,
    })
}

fn syntax_error(text: &str, error: &toml::de::Error) -> ParseError {
    let offset = error.span().map_or(0, |span| span.start);
    // Pasted text brings curly quotes and no-break spaces, which look like the real ones.
    let rest = text.get(offset..).and_then(|rest| rest.lines().next()).unwrap_or_default();
    let unknown = rest.chars().find(|letter| !letter.is_ascii());
    let hint = unknown.map(|letter| format!("; the line holds {letter:?}, which is not ASCII"));
    ParseError { offset, cause: format!("{}{}", error.message(), hint.unwrap_or_default()) }
}

fn mixes(table: Field) -> Parsed<BTreeMap<String, Vec<String>>> {
    let mut mixes = BTreeMap::new();
    for mix in table.entries()? {
        if mix.name.is_empty() || mix.name.contains(char::is_control) {
            return Err(mix.error("a mix's name must be one line of text"));
        }
        let operations = mix.items()?.into_iter().map(|field| operation(field, false));
        let commands = operations.collect::<Parsed<Vec<_>>>()?;
        let load = Options { commands, ..Options::default() };
        rondo_bench::command_names(&load)
            .map_err(|_| mix.error("one operation must have a weight above 0"))?;
        mixes.insert(mix.name.into(), load.commands);
    }
    if mixes.is_empty() {
        return Err(table.error("mix has no operations; add one such as reads = \"GET __key__\""));
    }
    Ok(mixes)
}

fn operation(field: Field, stands_alone: bool) -> Parsed<String> {
    let template = field.text()?.replace("\r\n", "\n");
    // A weight of 0 is allowed in a mix, so the template is checked beside another operation.
    let others = (!stands_alone).then_some("PING");
    let commands = [&*template].into_iter().chain(others).map(String::from).collect();
    let load = Options { commands, ..Options::default() };
    rondo_bench::command_names(&load).map_err(|error| field.error(error))?;
    Ok(template)
}
