//! The sections about the process and its place among other servers.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use rondo_config::given;

use super::{Report, Totals};
use crate::prelude::*;

pub fn server(cx: &Context, _: &Totals, report: &mut Report) {
    let (facts, config) = (cx.server.platform.facts(), cx.config());
    let uptime_s = cx.now_ms().saturating_sub(cx.server.started_ms.get()) / 1000;
    report.field("redis_version", REDIS_VERSION);
    report.field("rondo_version", env!("CARGO_PKG_VERSION"));
    // What Redis reports when it is not built from its own repository.
    report.field("redis_git_sha1", "00000000");
    report.field("redis_git_dirty", 0);
    report.field("redis_build_id", format_args!("{:016x}", build_id()));
    report.field("redis_mode", cx.config().mode());
    report.field("os", &facts.operating_system);
    report.field("arch_bits", usize::BITS);
    report.field("multiplexing_api", &facts.multiplexing_api);
    report.field("process_id", facts.id);
    report.field("process_supervised", facts.supervisor.unwrap_or("no"));
    report.field("run_id", run_id(cx));
    report.field("tcp_port", if config.port == 0 { config.tls.port } else { config.port });
    report.field("server_time_usec", cx.now_us());
    report.field("uptime_in_seconds", uptime_s);
    report.field("uptime_in_days", uptime_s / (24 * 60 * 60));
    report.field("io_threads_active", u8::from(cx.server.shard_count() > 1));
    report.field("executable", &facts.executable);
    report.field("config_file", config.file.clone().unwrap_or_default().display());
    if !config.availability_zone.is_empty() {
        report.field("availability_zone", &config.availability_zone);
    }
    if let Some(left_ms) = cx.server.replication().ok().and_then(|it| it.shutdown_in_ms()) {
        report.field("shutdown_in_milliseconds", left_ms);
    }

    let binds: String = config.bind.iter().map(|address| format!(",bind={address}")).collect();
    let on_port = |name, port| (port != 0).then(|| format!("name={name}{binds},port={port}"));
    let on_path =
        given(&config.unixsocket).map(|path| format!("name=unix,bind={}", path.display()));
    let listeners = [on_port("tcp", config.port), on_path, on_port("tls", config.tls.port)];
    for (number, listener) in listeners.iter().enumerate() {
        listener.iter().for_each(|text| report.field(format_args!("listener{number}"), text));
    }
}

/// Tells apart the builds of other versions, for other machines, or with other checks.
fn build_id() -> u64 {
    hash((env!("CARGO_PKG_VERSION"), std::env::consts::ARCH, cfg!(debug_assertions)))
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Forty hexadecimal digits that last as long as the process. They are hashed, because the seed
/// also keys the tables.
fn run_id(cx: &Context) -> String {
    let salt = (cx.server.seed, cx.server.started_ms.get());
    (0..5).map(|part| format!("{:08x}", hash((salt, part)) as u32)).collect()
}

pub fn persistence(cx: &Context, totals: &Totals, report: &mut Report) {
    let changes = totals.sum(|shard| shard.changes);
    let fields = cx.server.storage().map(|storage| storage.report(cx, changes));
    fields.into_iter().flatten().for_each(|(name, value)| report.field(name, value));
}

pub fn replication(cx: &Context, _: &Totals, report: &mut Report) {
    let fields = cx.server.replication().map(|replication| replication.report(cx));
    fields.into_iter().flatten().for_each(|(name, value)| report.field(name, value));
}

pub fn cpu(cx: &Context, _: &Totals, report: &mut Report) {
    let times = cx.server.platform.cpu_times();
    report.field("used_cpu_sys", format_args!("{:.6}", times.system.as_secs_f64()));
    report.field("used_cpu_user", format_args!("{:.6}", times.user.as_secs_f64()));
    // The server never forks.
    report.field("used_cpu_sys_children", "0.000000");
    report.field("used_cpu_user_children", "0.000000");
}

pub fn cluster(cx: &Context, _: &Totals, report: &mut Report) {
    report.field("cluster_enabled", u8::from(cx.config().cluster.is_enabled));
}
