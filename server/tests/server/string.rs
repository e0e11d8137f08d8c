//! Strings.

use crate::support::*;

#[test]
fn set_obeys_its_conditions() {
    check_transcript(
        "SET a 1 XX => nil
        SET a 1 NX => +OK
        SET a 2 NX GET => 1
        SET a 2 IFEQ 0 => nil
        SET a 2 IFNE 1 => nil
        DIGEST a => 65cd25028f98f158
        SET a 2 IFDNE 65cd25028f98f158 => nil
        SET a 2 IFDEQ 65CD25028F98F158 GET => 1
        SET a 3 IFDEQ 1 GET => -ERR must be exactly 16 hexadecimal characters
        SET b 1 IFEQ 1 => nil
        SET b 1 IFNE 1 => +OK
        SET a 3 NX XX => -ERR syntax error
        SET a 3 EX 1 KEEPTTL => -ERR syntax error
        SETNX a 3 => :0
        GETSET a 4 => 2
        DELEX a IFEQ 3 => :0
        DELEX a IF 4 => -ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE
        DELEX a IFEQ 4 => :1
        GETDEL b => 1
        RPUSH list x
        SET list 1 GET => -WRONGTYPE Operation against a key holding the wrong kind of value
        DELEX list IFEQ x => -ERR Key should be of string type if conditions are specified
        MGET a b list => [nil, nil, nil]",
    );
}

#[test]
fn stores_set_keep_and_clear_deadlines() {
    check_transcript(
        "SET a 1 EXAT 9000000000
        SET a 2 KEEPTTL
        INCR a => :3
        APPEND a 0 => :2
        PEXPIRETIME a => :9000000000000
        GETEX a PXAT 9000000000001 => 30
        PEXPIRETIME a => :9000000000001
        GETEX a PERSIST => 30
        TTL a => :-1
        SETEX a 1000 1
        SET a 2
        TTL a => :-1
        SET a 3 PXAT 1 GET => 2
        DBSIZE => :0
        SET a 1 EX 0 => -ERR invalid expire time in 'set' command
        SET a 1 EX 9223372036854775807 => -ERR invalid expire time in 'set' command
        PSETEX a 9223372036854775807 1 => -ERR invalid expire time in 'psetex' command
        GETEX a EX 0 => nil",
    );
}

#[test]
fn several_keys_are_stored_together_or_not_at_all() {
    check_transcript(
        "MSET a 1 b 2 a 3 => +OK
        MSET a 9 b => -ERR wrong number of arguments for 'mset' command
        MSETNX c 1 b 9 => :0
        MSETEX 2 a 9 c 9 XX => :0
        MGET a b c => [3, 2, nil]
        MSETEX 2 c 4 d 5 NX EXAT 9000000000 => :1
        MGET d c => [5, 4]
        EXPIRETIME d => :9000000000
        MSETEX 0 a 1 => -ERR invalid numkeys value
        MSETEX 2 a 1 => -ERR wrong number of key-value pairs",
    );
}

#[test]
fn counters_refuse_what_they_cannot_hold() {
    check_transcript(
        "DECR a => :-1
        INCRBY a -9223372036854775807 => :-9223372036854775808
        DECR a => -ERR increment or decrement would overflow
        DECRBY b -9223372036854775808 => -ERR decrement would overflow
        INCRBYFLOAT b 10.5 => 10.5
        INCRBYFLOAT b 0.1 => 10.6
        INCR b => -ERR value is not an integer or out of range
        INCRBYFLOAT b inf => -ERR increment would produce NaN or Infinity
        INCRBYFLOAT b x => -ERR value is not a valid float
        GET b => 10.6",
    );
}

#[test]
fn ranges_are_clamped_and_bounded() {
    check_transcript(
        r#"SETRANGE a 5 "" => :0
        EXISTS a => :0
        SETRANGE a 2 hello => :7
        GET a => \x00\x00hello
        GETRANGE a -3 100 => llo
        SUBSTR a -100 -200 => ""
        GETRANGE a 7 9223372036854775807 => ""
        SETRANGE a -1 x => -ERR offset is out of range
        SETRANGE a 9223372036854775807 x => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
        SETRANGE a 536870911 x => :536870912
        APPEND a x => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
        GETRANGE a -2 -1 => \x00x
        INCR a => -ERR value is not an integer or out of range
        LCS a a => -ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len"#,
    );
}

#[test]
fn a_large_string_is_edited_across_its_chunks_apart_from_its_copy() {
    with_client(|client| {
        let mut rng = fastrand::Rng::with_seed(1);
        let original: Vec<u8> = (0..300_000).map(|_| rng.u8(..)).collect();
        client.call_args(&[b"SET", &b"a"[..], &original]);
        client.check_all("COPY a b => :1\nSETRANGE a 65534 edit\nAPPEND a end => :300003");
        let edited = [&original[..65534], b"edit", &original[65538..], b"end"].concat();
        for (first, last) in [(0, 300_002), (65535, 65536), (1, 200_000), (65536, 131_071)] {
            let part = client.call(&format!("GETRANGE a {first} {last}"));
            assert!(part.bytes() == &edited[first..=last], "bytes {first} to {last} differ");
        }
        assert!(client.call("GET b").bytes() == original);
        assert_eq!(client.call_args(&[b"DELEX", &b"a"[..], b"IFEQ", &edited]), Frame::Integer(1));
    });
}

#[test]
fn lcs_gives_the_subsequence_or_its_places() {
    with_server(|server| {
        let (gap, tail) = ("-".repeat(60), "0123456789".repeat(10));
        server.resp3_client().check_all(&format!(
            r#"MSET a ohmytext b mynewtext c x{tail} d {gap}{tail}x
            LCS a b => mytext
            LCS a missing => ""
            LCS a b LEN => :6
            LCS a b IDX => {{matches: [[[:4, :7], [:5, :8]], [[:2, :3], [:0, :1]]], len: :6}}
            LCS a b IDX MINMATCHLEN 4 WITHMATCHLEN => {{matches: [[[:4, :7], [:5, :8], :4]], len: :6}}
            LCS c d => {tail}
            LCS a b LEN IDX => -ERR If you want both the length and indexes, please just use IDX."#
        ));
    });
}
