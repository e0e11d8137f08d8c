//! The pages of the manual that are made from the tables of commands and directives.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use rondo_admin::install_commands;
use rondo_config::{Change, Config, DIRECTIVES, Directive};

const MARK: &str = "<!-- The rest is generated: RONDO_UPDATE_DOCS=1 cargo test manual:: -->\n";

/// Keeps what the page says before the mark.
fn check_page(name: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(name);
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

#[test]
fn the_page_of_commands_is_current() {
    let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
    for command in install_commands().iter().filter(|command| !command.name.ends_with("|help")) {
        let name = command.name.to_uppercase().replace('|', " ");
        let usage = format!("`{}`", format!("{name} {}", command.arguments()).trim_end());
        groups
            .entry(command.group)
            .or_default()
            .insert(name, table_row(&[&usage, command.summary]));
    }
    let section = |(group, rows): (_, BTreeMap<_, _>)| {
        let rows: String = rows.into_values().collect();
        format!("\n## {group}\n\n| Command | What it does |\n|---|---|\n{rows}")
    };
    check_page("commands.md", &groups.into_iter().map(section).collect::<String>());
}

#[test]
fn the_page_of_directives_is_current() {
    let names =
        |row: &Directive| Vec::from_iter(row.names().map(|name| format!("`{name}`"))).join(", ");
    let mut text =
        "\n## Directives\n\n| Name | Default | `CONFIG SET` | Meaning |\n|---|---|---|---|\n"
            .to_owned();
    let (mut ignored, mut refused) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    let defaults = Config::default();
    for row in DIRECTIVES.iter() {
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
