//! The pages of the manual that are made from the tables of commands and directives, and the links
//! between all pages.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rondo_admin::install_commands;
use rondo_config::{Change, Config, DIRECTIVES, Directive};

use crate::support::*;

const MARK: &str = "<!-- The rest is generated: RONDO_UPDATE_DOCS=1 cargo test manual:: -->\n";

/// A command that Redis has too gets a row of its own if it takes one of these.
const ADDED_OPTIONS: [&str; 2] = ["JITTER", "FAILOVER"];
/// The first directive of each subject, in the order of the table.
const SUBJECTS: [(&str, &str); 13] = [
    ("bind", "Listening"),
    ("tls-port", "TLS"),
    ("dir", "The process"),
    ("protected-mode", "Security"),
    ("maxclients", "Clients"),
    ("databases", "Keys"),
    ("maxmemory", "Memory"),
    ("hash-max-listpack-entries", "Encodings"),
    ("save", "Persistence"),
    ("replicaof", "Replication"),
    ("cluster-enabled", "Cluster"),
    ("slowlog-log-slower-than", "Monitoring"),
    ("loadmodule", "Modules"),
];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Keeps what the page says before the mark.
fn check_page(name: &str, generated: &str) {
    let path = root().join("docs").join(name);
    let page = fs::read_to_string(&path).unwrap();
    let (introduction, rest) = page.split_once(MARK).expect("the page should have the mark");
    if env::var_os("RONDO_UPDATE_DOCS").is_some() {
        fs::write(path, [introduction, MARK, generated].concat()).unwrap();
    } else {
        assert!(rest == generated, "docs/{name} is stale: run this test with RONDO_UPDATE_DOCS=1");
    }
}

fn table_row(cells: &[&str]) -> String {
    let cells: Vec<_> = cells.iter().map(|cell| cell.replace('|', r"\|")).collect();
    format!("| {} |\n", cells.join(" | "))
}

fn code_list(names: impl IntoIterator<Item = impl Display>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("`{name}`"))).join(", ")
}

#[test]
fn the_page_of_commands_is_current() {
    let redis_names = Server::redis(&[]).client().call("COMMAND LIST");
    let redis_names = BTreeSet::from_iter(redis_names.items().iter().map(Frame::bytes));
    let mut groups = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
    let mut additions = BTreeMap::new();
    for command in install_commands().iter().filter(|command| !command.name.ends_with("|help")) {
        let (name, arguments) = (command.name.to_uppercase(), command.arguments());
        let mut words = name.split('|').map(str::to_owned);
        let group = groups.entry(command.group).or_default();
        group.entry(words.next().unwrap()).or_default().extend(words);

        let is_added = !redis_names.contains(command.name.as_bytes())
            || ADDED_OPTIONS.iter().any(|option| command.syntax.contains(option));
        if is_added && command.subcommands.is_empty() {
            let usage = format!("{} {arguments}", name.replace('|', " "));
            let row = table_row(&[&format!("`{}`", usage.trim_end()), command.summary]);
            additions.insert(name, row);
        }
    }
    let mut text = String::new();
    for (group, commands) in groups {
        let (plain, containers): (Vec<_>, _) =
            commands.into_iter().partition(|(_, subcommands)| subcommands.is_empty());
        let plain = code_list(plain.into_iter().map(|(name, _)| name));
        text += &format!("\n## {group}\n\n{plain}\n");
        for (name, subcommands) in containers {
            text += &format!("\n`{name}`: {}\n", code_list(subcommands));
        }
    }
    text += "\n## Beyond Redis\n\n| Command | What it does |\n|---|---|\n";
    text.extend(additions.into_values());
    check_page("commands.md", &text);
}

#[test]
fn the_page_of_directives_is_current() {
    let names = |row: &Directive| code_list(row.names());
    let mut text = String::new();
    let (mut ignored, mut refused) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    let defaults = Config::default();
    for row in DIRECTIVES.iter() {
        if let Some((_, subject)) = SUBJECTS.iter().find(|(first, _)| *first == row.name) {
            text += &format!("\n## {subject}\n\n");
            text += "| Name | Default | `CONFIG SET` | Meaning |\n|---|---|---|---|\n";
        }
        if let Some(reason) = row.help.strip_prefix("No meaning here: ") {
            ignored.entry(reason).or_default().push(names(row));
        } else if let Some(reason) = row.help.strip_prefix("Refused unless it is ") {
            refused.entry(reason).or_default().push(names(row));
        } else {
            let default = match (row.print)(&defaults) {
                _ if row.name == "shards" => "one for each CPU".to_owned(),
                value if value.is_empty() => "empty".to_owned(),
                value => format!("`{value}`"),
            };
            let change = match row.change {
                Change::Mutable => "yes",
                Change::Immutable => "no",
                Change::Protected => "protected",
            };
            text += &table_row(&[&names(row), &default, change, row.help]);
        }
    }
    let sections = [
        ("Directives with no meaning here", "Why", ignored),
        ("Refused directives", "The only value, and why", refused),
    ];
    for (title, column, reasons) in sections {
        text += &format!("\n## {title}\n\n| Names | {column} |\n|---|---|\n");
        text.extend(reasons.iter().map(|(reason, names)| table_row(&[&names.join(", "), reason])));
    }
    check_page("configuration.md", &text);
}

/// A page's lines outside its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchor that GitHub gives to a line, if it is a heading.
fn anchor(line: &str) -> Option<String> {
    let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
    let kept = title.chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
    Some(kept.collect::<String>().replace(' ', "-"))
}

#[test]
fn every_relative_link_resolves() {
    let files = [root(), root().join("docs")].into_iter().flat_map(|it| fs::read_dir(it).unwrap());
    let pages =
        files.map(|it| it.unwrap().path()).filter(|it| it.extension() == Some("md".as_ref()));
    let (mut link_count, mut broken) = (0, Vec::new());
    for page in pages {
        let text = prose(&page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || prose(&target).lines().filter_map(anchor).any(|it| it == wanted);
            if !(target.exists() && (wanted.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.file_name().unwrap().display()));
            }
            link_count += 1;
        }
    }
    assert!(link_count > 0 && broken.is_empty(), "broken among {link_count} links: {broken:#?}");
}
