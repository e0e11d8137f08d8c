//! Sketches.

use crate::support::*;

#[test]
fn sketches_count_and_merge() {
    check_transcript(
        "PFADD a => :1
        PFADD a x y z => :1
        PFADD a x => :0
        PFADD b z w => :1
        PFCOUNT a => :3
        PFCOUNT a b missing => :4
        EXPIREAT b 9000000000
        PFMERGE b a => +OK
        PFCOUNT b => :4
        EXPIRETIME b => :9000000000
        PFDEBUG ENCODING b => +sparse
        PFDEBUG TODENSE b => :1
        PFDEBUG DECODE b => -ERR HLL encoding is not sparse
        PFSELFTEST => +OK",
    );
}

#[test]
fn other_strings_and_damaged_sketches_are_refused() {
    check_transcript(
        "SET text hello
        PFADD text x => -WRONGTYPE Key is not a valid HyperLogLog string value.
        GET text => hello
        PFADD a x
        APPEND a hello
        PFCOUNT a => -INVALIDOBJ Corrupted HLL object detected
        PFMERGE b a => -INVALIDOBJ Corrupted HLL object detected
        EXISTS b => :0
        SETRANGE a 200000 x
        PFADD a y => -INVALIDOBJ Corrupted HLL object detected",
    );
}

#[test]
fn a_sketch_has_the_bytes_that_redis_gives_it() {
    let redis = Server::redis(&[]);
    with_client(|client| {
        let mut oracle = redis.client();
        oracle.check("FLUSHALL", "+OK");
        for count in [10, 500, 5000] {
            let elements: String = (0..count).map(|number| format!(" {number}")).collect();
            let add = format!("PFADD a{elements}");
            let commands = [&add, "GET a", "PFCOUNT a", "GET a", "PFMERGE b a", "GET b"];
            assert!(client.pipeline(commands) == oracle.pipeline(commands), "{count} elements");
        }
    });
}
