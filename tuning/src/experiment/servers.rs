//! Reads the `[[server]]` tables.

use std::path::{Path, PathBuf};

use super::field::{Field, Parsed, Table};
use super::{Address, Axis, Case, Defaults, Launch, ServerKind, ServerSpec};
use crate::server::Product;

const STARTED: [&str; 4] = ["product", "program", "config", "directives"];
const EXTERNAL: [&str; 3] = ["address", "user", "password_env"];

/// With one of these a server would leave loopback or its folder, or get out of our reach.
pub const RESERVED: [&str; 19] = [
    "aclfile",
    "bind",
    "cluster-enabled",
    "daemonize",
    "dir",
    "include",
    "loadmodule",
    "logfile",
    "loglevel",
    "metrics-bind",
    "metrics-port",
    "pidfile",
    "port",
    "replicaof",
    "requirepass",
    "sentinel",
    "slaveof",
    "tls-port",
    "unixsocket",
];

/// Directives that an axis sets.
const SWEPT: [(&str, Axis); 7] = [
    ("shards", Axis::Shards),
    ("io-threads", Axis::Shards),
    ("io-backend", Axis::Backend),
    ("appendonly", Axis::Fsync),
    ("appendfsync", Axis::Fsync),
    ("maxmemory", Axis::Maxmemory),
    ("maxmemory-policy", Axis::Policy),
];

pub fn of<'a>(servers: &'a [ServerSpec], case: &Case) -> &'a ServerSpec {
    let server = servers.iter().find(|server| case.text(Axis::Server) == Some(&server.name));
    server.expect("every case names a server of its experiment")
}

/// A file that names no server gets Rondo. Each program that the command line names joins them.
pub fn read(file: &Table, path: &Path, defaults: &Defaults) -> Parsed<Vec<ServerSpec>> {
    let mut names = Vec::new();
    let mut servers = file.each("server", |field| {
        let server = server(field, path, defaults)?;
        if names.contains(&server.name) {
            let cause = format!("two servers are called {}; give one a name", server.name);
            return Err(field.error(cause));
        }
        names.push(server.name.clone());
        Ok(server)
    })?;
    let has_none = servers.is_empty();
    for product in Product::ALL {
        let program = program(product, defaults);
        let is_wanted = named(product, defaults).is_some() || has_none && product == Product::Rondo;
        if is_wanted && !servers.iter().any(|server| server.runs(product, &program)) {
            let mut launch = Launch::new(product, program, Vec::new());
            if let Some(config) = &defaults.config {
                launch
                    .apply_config_file(config)
                    .map_err(|error| file.whole.error(format!("--config: {error:#}")))?;
            }
            let mut name = product.to_string();
            if names.contains(&name) {
                name = format!("{name} (--{})", name.to_lowercase());
            }
            servers.push(ServerSpec { name, kind: ServerKind::Started(launch) });
        }
    }
    Ok(servers)
}

impl ServerSpec {
    pub fn runs(&self, product: Product, program: &Path) -> bool {
        matches!(&self.kind, ServerKind::Started(launch) if launch.product == product && launch.program == program)
    }
}

fn named(product: Product, defaults: &Defaults) -> Option<PathBuf> {
    defaults.programs.iter().find(|entry| entry.0 == product).map(|entry| entry.1.clone())
}

fn program(product: Product, defaults: &Defaults) -> PathBuf {
    named(product, defaults).unwrap_or_else(|| format!("{product}-server").to_lowercase().into())
}

fn server(field: Field, path: &Path, defaults: &Defaults) -> Parsed<ServerSpec> {
    let table = field.table(&[&["name"][..], &STARTED, &EXTERNAL].concat())?;
    let [started, external] =
        [&STARTED[..], &EXTERNAL].map(|names| names.iter().find_map(|name| table.get(name)));
    let (name, kind) = match (started, external) {
        (Some(started), Some(external)) => {
            return Err(started.error(format!(
                "{} is for a server that rondo-tune starts, and {} for one that already runs",
                started.name, external.name
            )));
        }
        (_, Some(_)) => (table.need("address")?.line()?, ServerKind::External(address(&table)?)),
        _ => {
            let product =
                Product::ALL[table.need("product")?.choice(&["rondo", "redis", "valkey"])?];
            let program = match table.read("program", Field::line)? {
                Some(own) if own.contains('/') => path.with_file_name("").join(own),
                Some(own) => own.into(),
                None => program(product, defaults),
            };
            let entries = table.read("directives", Field::entries)?.unwrap_or_default();
            let directives = entries.into_iter().map(directive).collect::<Parsed<_>>()?;
            let mut launch = Launch::new(product, program, directives);
            let config =
                table.read("config", Field::line)?.map(|own| path.with_file_name("").join(own));
            if let Some(config) = config.or(defaults.config.clone()) {
                launch.apply_config_file(&config).map_err(|error| {
                    table.get("config").unwrap_or(field).error(format!("{error:#}"))
                })?;
            }
            (product.to_string(), ServerKind::Started(launch))
        }
    };
    Ok(ServerSpec { name: table.read("name", Field::line)?.unwrap_or(name), kind })
}

pub fn split_address(text: &str) -> Option<(&str, u16)> {
    let (host, port) = text.rsplit_once(':')?;
    let host = host.trim_matches(['[', ']']);
    (!host.is_empty() && !host.contains(['/', '@'])).then_some((host, port.parse().ok()?))
}

fn address(table: &Table) -> Parsed<Address> {
    let field = table.need("address")?;
    let text = field.line()?;
    let (host, port) = split_address(&text).ok_or_else(|| {
        field.error("address must be a host and a port, such as \"127.0.0.1:6379\"")
    })?;
    let user = table.read("user", Field::line)?;
    if user.is_some() {
        table.need("password_env")?;
    }
    let password_env = table.read("password_env", Field::line)?;
    Ok(Address { host: host.into(), port, user, password_env })
}

pub fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

fn directive(field: Field) -> Parsed<(String, String)> {
    let (name, value) = (field.name.to_ascii_lowercase(), field.word()?);
    let cause = if let Some((_, axis)) = SWEPT.iter().find(|entry| entry.0 == name) {
        format!("{name} is not a directive here: set {} in a sweep", axis.name())
    } else if RESERVED.contains(&name.as_str()) {
        format!(
            "{name} cannot be set: rondo-tune keeps its servers to loopback and to their folders"
        )
    } else if !is_name(&name) {
        format!("{name:?} is not the name of a directive")
    } else if value.starts_with("--") {
        format!("the value of {name} would be read as another directive")
    } else {
        return Ok((name, value));
    };
    Err(field.error(cause))
}
