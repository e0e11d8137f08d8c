//! Strings as arrays of bits.

use crate::support::*;

#[test]
fn bits_are_counted_and_found_within_ranges() {
    check_transcript(
        r#"SET a foobar
        BITCOUNT a => :26
        BITCOUNT a 1 1 => :6
        BITCOUNT a 5 30 BIT => :17
        BITCOUNT a -100 -200 => :0
        BITCOUNT a 0 => -ERR syntax error
        SET ones "\xff\xff"
        BITPOS ones 0 => :16
        BITPOS ones 0 0 -1 => :-1
        BITPOS ones 1 3 5 BIT => :3
        BITPOS ones 0 2 => :-1
        BITPOS missing 0 => :0
        BITPOS ones 2 => -ERR The bit argument must be 1 or 0."#,
    );
}

#[test]
fn offsets_reach_the_end_of_the_longest_string_and_no_further() {
    check_transcript(
        "SETBIT a 4294967296 1 => -ERR bit offset is not an integer or out of range
        BITFIELD a GET i8 #9223372036854775807 => -ERR bit offset is not an integer or out of range
        SETBIT a 0 2 => -ERR bit is not an integer or out of range
        EXISTS a => :0
        SETBIT a 4294967295 1 => :0
        GETBIT a 4294967295 => :1
        BITPOS a 1 -200000 => :4294967295
        BITCOUNT a -200000 -1 => :1",
    );
}

#[test]
fn fields_wrap_saturate_or_fail() {
    check_transcript(
        "BITFIELD a SET u8 #1 255 INCRBY u8 8 2 GET i4 12 => [:0, :1, :1]
        BITFIELD a OVERFLOW SAT INCRBY i8 8 -1000 SET u4 0 -1 GET u4 0 => [:-128, :0, :15]
        BITFIELD a OVERFLOW FAIL INCRBY u4 0 1 GET u4 0 => [nil, :15]
        BITFIELD b SET i64 524285 -2 INCRBY i64 524285 -9223372036854775807 => [:0, :9223372036854775807]
        BITCOUNT b => :63
        BITFIELD_RO b GET u2 524285 => [:1]
        BITFIELD_RO b SET u2 0 1 => -ERR BITFIELD_RO only supports the GET subcommand
        BITFIELD c SET u8 0 1 OVERFLOW x => -ERR Invalid OVERFLOW type specified
        BITFIELD c GET u8 0 => [:0]
        EXISTS c => :0",
    );
}

#[test]
fn every_operator_works_across_chunks_of_unequal_strings() {
    type Rule = fn(u8, u8, u8) -> u8;
    let rules: [(&str, Rule); 7] = [
        ("AND", |a, b, c| a & b & c),
        ("OR", |a, b, c| a | b | c),
        ("XOR", |a, b, c| a ^ b ^ c),
        ("DIFF", |a, b, c| a & !(b | c)),
        ("DIFF1", |a, b, c| !a & (b | c)),
        ("ANDOR", |a, b, c| a & (b | c)),
        ("ONE", |a, b, c| (a ^ b ^ c) & !(a & b & c)),
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let sources = [70_000, 140_000, 100].map(|len| Vec::from_iter((0..len).map(|_| rng.u8(..))));
    let byte = |source: usize, at: usize| sources[source].get(at).copied().unwrap_or(0);
    with_client(|client| {
        for (key, source) in ["a", "b", "c"].iter().zip(&sources) {
            client.call_args(&[b"SET", key.as_bytes(), source]);
        }
        for (name, rule) in rules {
            client.check(&format!("BITOP {name} result a b c"), ":140000");
            let expected = (0..140_000).map(|at| rule(byte(0, at), byte(1, at), byte(2, at)));
            assert!(client.call("GET result").bytes().iter().copied().eq(expected), "{name}");
        }
        client.check_all(
            "BITOP NOT result b => :140000
            BITOP OR result result b
            BITCOUNT result => :1120000
            BITPOS result 0 => :1120000
            BITOP diff result a => -ERR BITOP DIFF must be called with at least two source keys.
            BITOP OR result missing => :0
            EXISTS result => :0",
        );
    });
}
