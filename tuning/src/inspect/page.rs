//! The page of `inspect`. All that a server sent goes through [`printable`] and is escaped.

use anyhow::Result;
use maud::{Markup, html};

use super::node::Node;
use super::survey::Survey;
use super::{LISTED, Settings};
use crate::curve::Need;
use crate::report::{charts, document};
use crate::units::{bytes, count, duration, microseconds, percent, printable};

/// Longer keys and commands are cut, so that one cannot fill the page.
const SHOWN_BYTES: usize = 200;
const SHOWN_WORD_BYTES: usize = 64;

pub fn render(survey: &Survey, advice: &[String], settings: &Settings) -> Result<String> {
    let title = printable(settings.address.as_bytes());
    let body = html! {
        header {
            p.quiet {
                "rondo-tune inspect · " (printable(survey.nodes[0].info.version().as_bytes()))
                @if survey.nodes.len() > 1 { " · a cluster of " (survey.nodes.len()) " nodes" }
                " · " (chrono::Utc::now().format("%Y-%m-%d %H:%M UTC"))
            }
            h1 { (title) }
            @for cause in &survey.unread { p.caveat { "Every figure lacks a node: " (cause) } }
        }
        (answers(survey, settings.hit_rate))
        section {
            h2 { "What to change" }
            ul.findings { @for sentence in advice { li { (sentence) } } }
            @if advice.is_empty() { p.quiet { "Nothing that was read calls for a change." } }
        }
        (curve(survey, settings.hit_rate)?)
        (prefixes(survey))
        (big_keys(survey))
        (hot_keys(survey))
        (commands(survey))
        (nodes(survey))
    };
    Ok(document(&title, body))
}

fn answers(survey: &Survey, goal: f64) -> Markup {
    let total = |field| survey.total(|node| node.number(field));
    let keyspace = |name| count(survey.total(|node| node.info.keyspace(name)));
    let limit = survey.limit_bytes().map(|limit| format!("of a maxmemory of {}", bytes(limit)));
    let need = survey.curve().map(|curve| curve.need(goal).to_string());
    let cards = [
        (
            "Memory".to_owned(),
            bytes(survey.total(|node| node.info.counted_bytes().unwrap_or(0.0))),
            limit.unwrap_or("with no limit".into()),
        ),
        (
            "Keys".into(),
            keyspace("keys"),
            format!(
                "{} have a deadline; {} evicted",
                keyspace("expires"),
                count(total("evicted_keys"))
            ),
        ),
        (
            "Hit rate".into(),
            survey.hit_rate().map_or("no reads".into(), percent),
            format!("of all {} reads so far", count(survey.total(Node::reads))),
        ),
        (
            format!("Memory for {} hits", percent(goal)),
            need.clone().unwrap_or("unknown".into()),
            if need.is_ok() { "for the recent reads, under LRU" } else { "there is no curve" }
                .into(),
        ),
    ];
    html! {
        div.answers {
            @for (heading, figure, note) in cards { div.card { h3 { (heading) } p { (figure) } p { (note) } } }
        }
    }
}

fn curve(survey: &Survey, goal: f64) -> Result<Markup> {
    let content = match survey.curve() {
        Err(cause) => html! { p.quiet { (cause) "." } },
        Ok(curve) => {
            let mut rates = vec![0.5, 0.8, 0.9, 0.95, 0.99, goal];
            rates.sort_by(f64::total_cmp);
            rates.dedup();
            let times = |need| match (need, survey.limit_bytes()) {
                (Need::Bytes(size), Some(limit)) => format!("{:.2}×", size / limit),
                _ => "–".into(),
            };
            html! {
                div.charts {
                    (charts::curve(&curve, goal)?)
                    div.scroll {
                        table {
                            tr { th { "hit rate" } th.number { "maxmemory" } th.number { "of today's" } }
                            @for rate in rates {
                                tr.best[rate == goal] {
                                    td { (percent(rate)) }
                                    td.number { (curve.need(rate)) }
                                    td.number { (times(curve.need(rate))) }
                                }
                            }
                        }
                        p.quiet.note {
                            @if survey.masters().count() > 1 { "Sizes are those of all masters together. " }
                            "A key's first read misses at any size. Here " (curve.reach()) "."
                        }
                    }
                }
            }
        }
    };
    Ok(html! { section { h2 { "Hit rate against memory" } (content) } })
}

enum Cell {
    Text(String),
    Number(String),
    /// What a user chose: a key, a prefix or a command.
    Name(Vec<u8>),
    Share(f64),
    /// The server cannot give it. A column of these is left out.
    Unknown,
}

fn cell(cell: &Cell) -> Markup {
    html! {
        @match cell {
            Cell::Text(text) => td { (text) },
            Cell::Number(text) => td.number { (text) },
            Cell::Name(name) if name.is_empty() => td.name.quiet { "(none)" },
            Cell::Name(name) => td.name {
                code { (printable(&name[..name.len().min(SHOWN_BYTES)])) }
                @if name.len() > SHOWN_BYTES { span.quiet { " … " (bytes(name.len() as f64)) } }
            },
            Cell::Share(share) => td {
                span.bar { i style=(format!("width:{:.1}%", 100.0 * share.min(1.0))) {} } (percent(*share))
            },
            Cell::Unknown => td.number { "–" },
        }
    }
}

fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) -> Markup {
    let rows = Vec::from_iter(rows);
    let is_known = |&column: &usize| rows.iter().any(|row| !matches!(row[column], Cell::Unknown));
    let columns = Vec::from_iter((0..N).filter(is_known));
    let is_number = |column: usize| rows.iter().any(|row| matches!(row[column], Cell::Number(_)));
    html! {
        @if rows.is_empty() { p.rows { "None found." } } @else {
            div.scroll.rows {
                table {
                    tr { @for &column in &columns { th.number[is_number(column)] { (heads[column]) } } }
                    @for row in &rows { tr { @for &column in &columns { (cell(&row[column])) } } }
                }
            }
        }
    }
}

fn figure(value: Option<f64>, show: fn(f64) -> String) -> Cell {
    value.filter(|value| value.is_finite()).map_or(Cell::Unknown, |value| Cell::Number(show(value)))
}

fn counted(value: f64) -> Cell {
    Cell::Number(count(value.round()))
}

/// A single server needs no column for its address.
fn place(survey: &Survey, node: &Node) -> Cell {
    if survey.nodes.len() > 1 { Cell::Text(node.address.clone()) } else { Cell::Unknown }
}

/// Says what the figures about keys rest on.
fn coverage(survey: &Survey, if_sampled: &str, if_peer: &str) -> Markup {
    let is_sampled = survey.masters().any(|node| node.keys.sample_len.is_some());
    let weighed = survey
        .total(|node| node.keys.sample_len.map_or(node.info.keyspace("keys"), |len| len as f64));
    html! {
        p.quiet {
            @if is_sampled {
                span.caveat { "Only " (count(weighed)) " keys were weighed, so " (if_sampled) ". " }
            } @else { "All keys that this user may read, in all databases. " }
            @if !survey.masters().all(Node::is_rondo) { (if_peer) " would count as hits here, so they are not read." }
        }
    }
}

fn prefixes(survey: &Survey) -> Markup {
    let prefixes = survey.prefixes();
    let listed_bytes: f64 = prefixes.iter().map(|(_, usage)| usage.bytes).sum();
    let listed_keys: f64 = prefixes.iter().take(LISTED).map(|(_, usage)| usage.keys).sum();
    let other_keys = survey.total(|node| node.info.keyspace("keys")) - listed_keys;
    // Rondo lists its 1,000 largest prefixes, and their sum may then fall far short of the data.
    let is_cut = survey.masters().any(|node| node.is_rondo() && node.keys.prefixes.len() >= 1000);
    let dataset_bytes = survey.total(|node| node.number("used_memory_dataset"));
    let all_bytes = if is_cut { dataset_bytes.max(listed_bytes) } else { listed_bytes };
    let rows = prefixes.iter().take(LISTED).map(|(prefix, usage)| {
        [
            Cell::Name(prefix.to_vec()),
            Cell::Share(usage.bytes / all_bytes),
            Cell::Number(bytes(usage.bytes)),
            counted(usage.keys),
            figure(Some((usage.bytes / usage.keys).round()), bytes),
            figure(usage.without_deadline.map(|lasting| lasting / usage.keys), percent),
        ]
    });
    let declared = survey.declared_prefixes();
    let declared_rows = declared.iter().map(|(prefix, figures)| {
        let [keys, size, hits, misses, expired, evicted, reserve, limit] = *figures;
        let bound = |size: f64| figure((size > 0.0).then_some(size), bytes);
        [
            Cell::Name(prefix.to_vec()),
            Cell::Number(bytes(size)),
            counted(keys),
            figure(Some(hits / (hits + misses)), percent),
            counted(expired),
            counted(evicted),
            bound(reserve),
            bound(limit),
        ]
    });
    html! {
        section {
            h2 { "Memory by prefix" }
            (coverage(survey, "these are estimates", "Lookups of deadlines"))
            (table(["prefix", "share", "memory", "keys", "each", "no deadline"], rows))
            @if prefixes.len() > LISTED { p.quiet { "Smaller prefixes have " (count(other_keys.max(0.0).round())) " more keys." } }
            @if !declared.is_empty() {
                (table(["declared prefix", "memory", "keys", "hit rate", "expired", "evicted", "reserve", "limit"], declared_rows))
            }
        }
    }
}

fn big_keys(survey: &Survey) -> Markup {
    let rows = survey.big_keys().into_iter().take(LISTED).map(|(node, big)| {
        let detail = big.type_and_length.as_ref();
        [
            Cell::Name(big.key.clone()),
            detail.map_or(Cell::Unknown, |(kind, _)| Cell::Text(printable(kind))),
            figure(detail.map(|detail| detail.1), count),
            Cell::Number(bytes(big.bytes)),
            Cell::Number(big.db.to_string()),
            place(survey, node),
        ]
    });
    html! {
        section {
            h2 { "Big keys" }
            (coverage(survey, "bigger ones may be missing", "Lookups of types and lengths"))
            (table(["key", "type", "length", "memory", "database", "node"], rows))
        }
    }
}

fn hot_keys(survey: &Survey) -> Markup {
    let measured = Vec::from_iter(survey.masters().filter(|node| node.hot_keys.source.is_some()));
    let keys =
        measured.iter().flat_map(|&node| node.hot_keys.shares.iter().map(move |key| (node, key)));
    let mut keys = Vec::from_iter(keys);
    keys.sort_by(|one, other| other.1.1.total_cmp(&one.1.1));
    let rows = keys.into_iter().take(LISTED).map(|(node, (key, share))| {
        [Cell::Name(key.clone()), Cell::Share(*share), place(survey, node)]
    });
    html! {
        section {
            h2 { "Hot keys" }
            @for node in &measured {
                p.quiet { "On " (node.address) ", shares are of " (node.hot_keys.source.as_deref().unwrap_or_default()) "." }
            }
            @if measured.is_empty() { p.quiet { "Not measured: they need MONITOR, or a running HOTKEYS." } }
            @else { (table(["key", "share", "node"], rows)) }
        }
    }
}

fn commands(survey: &Survey) -> Markup {
    let entries =
        survey.nodes.iter().flat_map(|node| node.slow_log.iter().map(move |one| (node, one)));
    let mut entries = Vec::from_iter(entries);
    entries.sort_by(|one, other| other.1.duration_us.total_cmp(&one.1.duration_us));
    let shortened = |word: &Vec<u8>| match word.split_at_checked(SHOWN_WORD_BYTES) {
        Some((start, [_, ..])) => [start, "…".as_bytes()].concat(),
        _ => word.clone(),
    };
    let slow_rows = entries.iter().take(LISTED).map(|(node, entry)| {
        [
            Cell::Name(Vec::from_iter(entry.words.iter().map(shortened)).join(&b' ')),
            Cell::Number(microseconds(entry.duration_us)),
            figure(entry.age_seconds, duration),
            Cell::Text(printable(&entry.client)),
            place(survey, node),
        ]
    });
    let commands = survey.commands();
    let all_us: f64 = commands.iter().map(|(_, [_, time_us])| time_us).sum();
    let rows = commands.iter().take(LISTED).map(|(name, [calls, time_us])| {
        let field = format!("latency_percentiles_usec_{name}");
        let p99 = survey.nodes.iter().filter_map(|node| node.info.part(&field, "p99"));
        [
            Cell::Name(name.as_bytes().into()),
            Cell::Share(time_us / all_us.max(1.0)),
            counted(*calls),
            Cell::Number(microseconds(time_us / calls)),
            figure(p99.reduce(f64::max), microseconds),
        ]
    });
    html! {
        section {
            h2 { "Slow commands" }
            p.quiet { "The slowest entries of the slow log, which has " (entries.len()) "." }
            (table(["command", "time", "age", "client", "node"], slow_rows))
        }
        section {
            h2 { "Time by command" }
            p.quiet { "Since the start, or CONFIG RESETSTAT. A cluster's p99 is that of its worst node." }
            (table(["command", "share of time", "calls", "mean", "p99"], rows))
        }
    }
}

fn nodes(survey: &Survey) -> Markup {
    let rows = survey.nodes.iter().map(|node| {
        let text = |field| Cell::Text(printable(node.info.text(field).unwrap_or("–").as_bytes()));
        let number = |field, show| figure(node.info.number(field), show);
        [
            Cell::Text(node.address.clone()),
            text("role"),
            Cell::Text(printable(node.info.version().as_bytes())),
            text("maxmemory_policy"),
            counted(node.info.keyspace("keys")),
            number("used_memory", bytes),
            number("used_memory_rss", bytes),
            figure(node.info.number("maxmemory").filter(|&limit| limit > 0.0), bytes),
            number("instantaneous_ops_per_sec", count),
            number("connected_clients", count),
            number("uptime_in_seconds", duration),
        ]
    });
    html! {
        section {
            h2 { "Nodes" }
            (table(["address", "role", "version", "policy", "keys", "used", "resident", "maxmemory", "ops/s", "clients", "up"], rows))
        }
        @if survey.nodes.iter().any(|node| !node.gaps.is_empty()) {
            section {
                h2 { "What could not be read" }
                ul.findings {
                    @for node in &survey.nodes {
                        @for gap in node.gaps.iter().take(LISTED) { li.caveat { (node.address) ": " (gap) } }
                    }
                }
            }
        }
    }
}
