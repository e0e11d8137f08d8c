//! Runs the manual's examples that show their replies, each on an empty server.

use crate::support::*;
use std::collections::HashMap;

const MANUAL: &str = concat!(
    include_str!("../../../docs/caching.md"),
    include_str!("../../../docs/leases.md"),
    include_str!("../../../docs/prefixes.md"),
    include_str!("../../../docs/scripting.md"),
);

/// A reply as the manual writes it: without the marks of its type.
fn words(frame: &Frame) -> Vec<String> {
    match frame {
        Frame::Array(items) => items.iter().flat_map(words).collect(),
        _ => vec![frame.to_string().trim_start_matches(['+', ':', '*']).to_owned()],
    }
}

/// A word in angle brackets takes whatever stands in its place, and later commands may use it.
fn run(client: &mut Client, example: &str) {
    let mut variables = HashMap::<&str, String>::new();
    for line in example.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (command, expected) = line.split_once(" -> ").expect("each line shows its reply");
        let fill_in =
            |command: String, (name, value): (&&str, &String)| command.replace(name, value);
        let got = words(&client.call(&variables.iter().fold(command.to_owned(), fill_in)));
        let expected: Vec<_> =
            expected.split([' ', ',', '[', ']']).filter(|w| !w.is_empty()).collect();
        assert_eq!(got.len(), expected.len(), "{line} got {got:?}");
        for (got, expected) in got.into_iter().zip(expected) {
            if expected.starts_with('<') {
                variables.insert(expected, got);
            } else {
                assert_eq!(got, expected, "{line}");
            }
        }
    }
}

#[test]
fn every_example_gets_the_replies_that_it_shows() {
    let examples =
        || MANUAL.split("```redis\n").skip(1).filter_map(|rest| rest.split("```").next());
    assert!(examples().count() >= 10);
    with_client(|client| {
        for example in examples() {
            client.check_all("FLUSHALL\nCONFIG SET maxmemory 0 maxmemory-policy noeviction");
            client.check("CONFIG SET value-compression no", "+OK");
            run(client, example);
        }
    });
}
