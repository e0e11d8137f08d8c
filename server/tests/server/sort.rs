//! `SORT` and `SORT_RO`.

use crate::support::*;

#[test]
fn patterns_reach_keys_on_any_shard() {
    check_transcript(
        "RPUSH l 3 10 1 2
         MSET w1 9 w2 8 w3 7
         HSET h1 f one
         SORT_RO l LIMIT 1 2 => [2, 3]
         SORT l ALPHA DESC => [3, 2, 10, 1]
         SORT l BY w* => [10, 3, 2, 1]
         SORT l BY nothing DESC LIMIT 0 2 => [2, 1]
         SORT l LIMIT 0 2 GET # GET h*->f => [1, one, 2, nil]
         SORT l GET w* STORE ignored STORE out => :4
         LRANGE out 0 2 => [9, 8, 7]
         SORT_RO l STORE out => -ERR syntax error",
    );
}

#[test]
fn a_weight_is_read_as_a_score_is() {
    check_transcript(
        r#"RPUSH good inf 0x10 1e-310
           SORT good => [1e-310, 0x10, inf]
           RPUSH empty ""
           SORT empty => -ERR One or more scores can't be converted into double
           RPUSH spaced " 1"
           SORT spaced => -ERR One or more scores can't be converted into double"#,
    );
}
