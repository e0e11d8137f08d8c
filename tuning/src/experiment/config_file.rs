//! Takes a server's settings from an existing `redis.conf`.
//!
//! The file may be that of a server in production. Its lines are therefore passed on one by one,
//! without those that name its ports, files, passwords or master.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rondo_resp::words;

use super::servers::RESERVED;
use super::{Axis, Launch, Value};
use crate::units::parse_bytes;

const MAX_INCLUDE_DEPTH: usize = 16;
/// What a server has if its file has no `save` line.
const DEFAULT_SAVE: &str = "3600 1 300 100 60 10000";

/// Beside [`RESERVED`], the directives that start with one of these are left out.
const LEFT_OUT: [&str; 19] = [
    "appenddirname",
    "appendfilename",
    "bind-",
    "cluster-",
    "dbfilename",
    "master",
    "min-replicas-",
    "min-slaves-",
    "prefix",
    "primary",
    "rdma-",
    "rename-command",
    "server-cpulist",
    "server_cpulist",
    "supervised",
    "syslog-",
    "tls-",
    "unixsocket",
    "user",
];

impl Launch {
    /// The directives that the launch already has go last, so they win.
    pub(super) fn apply_config_file(&mut self, path: &Path) -> Result<()> {
        let mut lines = Vec::new();
        read(path, 0, &mut lines)?;
        ensure!(!lines.is_empty(), "{} holds no directives", path.display());
        let mut take = |name: &str| {
            let taken = lines.extract_if(.., |line| line.0 == name).last();
            taken.map(|(_, value)| value.to_ascii_lowercase())
        };
        let settings = &mut self.settings.0;
        for name in ["shards", "io-threads"] {
            if let Some(count) = take(name).filter(|_| name == self.product.threads_directive()) {
                let count = count.parse().with_context(|| format!("{name} must be a number"))?;
                settings.insert(Axis::Shards, Value::Count(count));
            }
        }
        if let Some(limit) = take("maxmemory") {
            let bytes = parse_bytes(&limit).context("maxmemory must be a size such as 64mb")?;
            settings.insert(Axis::Maxmemory, Value::Count(bytes));
        }
        settings.extend(take("maxmemory-policy").map(|name| (Axis::Policy, Value::Text(name))));
        settings.extend(take("io-backend").map(|name| (Axis::Backend, Value::Text(name))));
        let fsync = take("appendfsync").unwrap_or("everysec".into());
        if take("appendonly").as_deref() == Some("yes") {
            settings.insert(Axis::Fsync, Value::Text(fsync));
        }

        let is_left_out = |(name, _): &mut (String, String)| {
            RESERVED.contains(&name.as_str())
                || LEFT_OUT.iter().any(|start| name.starts_with(start))
        };
        self.left_out = lines.extract_if(.., is_left_out).map(|(name, _)| name).collect();
        if !lines.iter().any(|line| line.0 == "save") {
            lines.push(("save".into(), DEFAULT_SAVE.into()));
        }
        lines.retain(|line| !self.directives.iter().any(|own| own.0 == line.0));
        self.directives.splice(..0, lines);
        Ok(())
    }
}

fn read(path: &Path, depth: usize, lines: &mut Vec<(String, String)>) -> Result<()> {
    ensure!(depth < MAX_INCLUDE_DEPTH, "files include each other too deeply");
    let content = fs::read(path).with_context(|| path.display().to_string())?;
    let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content);
    for (line, number) in content.split(|&byte| byte == b'\n').zip(1..) {
        let place = || format!("{}, line {number}", path.display());
        if line.trim_ascii().starts_with(b"#") {
            continue;
        }
        let words = words::split(line).with_context(place)?;
        let [name, values @ ..] = &words[..] else { continue };
        let name = String::from_utf8_lossy(name).to_ascii_lowercase();
        let value = String::from_utf8_lossy(&values.join(&b' ')).into_owned();
        ensure!(super::servers::is_name(&name), "{}: that is no directive", place());
        if name == "include" {
            let pattern = path.with_file_name("").join(&value);
            let matches = glob::glob(&pattern.to_string_lossy()).with_context(place)?;
            let paths = matches.collect::<Result<Vec<_>, _>>().with_context(place)?;
            ensure!(!paths.is_empty() || value.contains('*'), "{}: no such file", place());
            paths.iter().try_for_each(|path| read(path, depth + 1, lines))?;
        } else {
            let is_plain = !value.starts_with("--") || RESERVED.contains(&name.as_str());
            ensure!(is_plain, "{}: the value would be read as another directive", place());
            lines.push((name, value));
        }
    }
    Ok(())
}
