//! `INFO`: one function for each section, with Redis's field names, summed over the shards.

mod clients;
mod compression;
mod key_sizes;
mod keyspace;
mod memory;
mod server;
mod stats;
mod totals;

use std::fmt::{Display, Write};

use totals::{ShardFigures, Totals};

use crate::prelude::*;

struct Section {
    title: &'static str,
    /// Whether `INFO` without arguments shows it.
    is_default: bool,
    write: fn(&Context, &Totals, &mut Report),
}

const SECTIONS: &[Section] = &[
    Section { title: "Server", is_default: true, write: server::server },
    Section { title: "Clients", is_default: true, write: clients::clients },
    Section { title: "Memory", is_default: true, write: memory::memory },
    Section { title: "Persistence", is_default: true, write: server::persistence },
    Section { title: "Threads", is_default: true, write: clients::threads },
    Section { title: "Stats", is_default: true, write: stats::stats },
    Section { title: "Replication", is_default: true, write: server::replication },
    Section { title: "CPU", is_default: true, write: server::cpu },
    // A monitor that sums every `keys=` of a plain `INFO` would count each key twice.
    Section { title: "Shards", is_default: false, write: keyspace::shards },
    Section { title: "Compression", is_default: true, write: compression::compression },
    Section { title: "Hotkeys", is_default: true, write: memory::hotkeys },
    Section { title: "Modules", is_default: true, write: |_, _, _| () },
    Section { title: "Commandstats", is_default: false, write: stats::commands },
    Section { title: "Errorstats", is_default: true, write: stats::errors },
    Section { title: "Latencystats", is_default: false, write: stats::latencies },
    Section { title: "Cluster", is_default: true, write: server::cluster },
    Section { title: "Keyspace", is_default: true, write: keyspace::keyspace },
    Section { title: "Keysizes", is_default: true, write: key_sizes::key_sizes },
];

/// The text of the reply, as it grows.
pub struct Report {
    text: String,
    /// Measured before the report allocated anything, so that `INFO` does not count itself.
    allocated_bytes: usize,
}

impl Report {
    /// `is_wanted` gets each section's title, and whether it is shown by default. Of the pieces of
    /// a gathered command, only the last gets a report.
    pub fn new(cx: &Context, is_wanted: impl Fn(&str, bool) -> bool) -> Option<Self> {
        let allocated_bytes = cx.server.platform.allocated_bytes();
        let sections = || SECTIONS.iter().filter(|it| is_wanted(it.title, it.is_default));
        let shows = |title: &str| sections().any(|section| section.title == title);
        let figures = Vec::from_iter(cx.shards().map(|shard| ShardFigures::of(shard, shows)));
        let (readings, figures): (Vec<_>, Vec<_>) =
            cx.gather((allocated_bytes, figures))?.into_iter().unzip();
        // Later pieces have measured the figures of earlier ones too.
        let allocated_bytes = readings.into_iter().min()?;
        let totals = Totals::new(figures.into_iter().flatten().collect());
        let mut report = Report { text: String::new(), allocated_bytes };
        for section in sections() {
            report.begin_section(section.title);
            (section.write)(cx, &totals, &mut report);
        }
        Some(report)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Line breaks become spaces, so that a path or an error's code cannot forge a field.
    pub fn field(&mut self, name: impl Display, value: impl Display) {
        let line = format!("{name}:{value}").replace(['\r', '\n'], " ");
        self.text.extend([&line, "\r\n"]);
    }

    fn begin_section(&mut self, title: &str) {
        let gap = if self.text.is_empty() { "" } else { "\r\n" };
        let _ = write!(self.text, "{gap}# {title}\r\n");
    }
}

pub fn family() -> Family {
    let commands = vec![
        session_row("info", -1, info)
            .route(Route::Gathered)
            .about("1.0.0", "[section...]", "Reports the server's state and counters.")
            .flags(Flags::LOADING | Flags::STALE)
            .categories(Categories::DANGEROUS)
            .tips("nondeterministic_output request_policy:all_shards response_policy:special"),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

fn info(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let names = args.rest();
    let is_named = |name: &str| names.clone().any(|own| own.eq_ignore_ascii_case(name.as_bytes()));
    let wants_all = is_named("all") || is_named("everything");
    let wants_default = names.len() == 0 || is_named("default");
    let report = Report::new(cx, |title, is_default| {
        wants_all || wants_default && is_default || is_named(title)
    });
    if let Some(report) = report {
        reply.verbatim(report.text());
    }
    Ok(())
}
