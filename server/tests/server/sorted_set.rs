//! Sorted sets.

use crate::support::*;

#[test]
fn options_decide_which_scores_change() {
    check_transcript(
        "ZADD z XX 1 a => :0
         EXISTS z => :0
         ZADD z 1 a 2 b => :2
         ZADD z NX 9 a 3 c => :1
         ZADD z GT CH 0 a 5 b => :1
         ZADD z LT INCR 1 a => nil
         ZINCRBY z 0.5 a => 1.5
         ZMSCORE z a b c d => [1.5, 5, 3, nil]
         ZADD z 7 a nan b => -ERR value is not a valid float
         ZSCORE z a => 1.5
         ZADD z NX GT 1 a => -ERR GT, LT, and/or NX options at the same time are not compatible
         ZADD z INCR 1 a 1 b => -ERR INCR option supports a single increment-element pair
         ZADD z inf a => :0
         ZINCRBY z -inf a => -ERR resulting score is not a number (NaN)
         ZREM z a b c d => :3
         EXISTS z => :0",
    );
}

#[test]
fn ranges_by_rank_and_score() {
    check_transcript(
        "ZADD z 1 a 2 b 3 c 4 d
         ZRANGE z 1 -2 WITHSCORES => [b, 2, c, 3]
         ZREVRANGE z 0 1 => [d, c]
         ZRANGE z -9223372036854775808 9223372036854775807 => [a, b, c, d]
         ZRANGE z +inf (1 BYSCORE REV LIMIT 1 5 => [c, b]
         ZRANGEBYSCORE z -inf +inf LIMIT -1 1 => []
         ZREVRANGEBYSCORE z 2 3 => []
         ZCOUNT z (1 3 => :2
         ZCOUNT z x 3 => -ERR min or max is not a float
         ZREVRANK z a WITHSCORE => [:3, 1]
         ZRANK z x WITHSCORE => *nil
         ZRANGESTORE copy z 0 1 REV => :2
         ZRANGE copy 0 -1 => [c, d]
         ZRANGESTORE copy z 9 9 => :0
         EXISTS copy => :0
         ZREMRANGEBYSCORE z 2 (4 => :2
         ZREMRANGEBYRANK z -1 -1 => :1
         ZSCAN z 0 => [0, [a, 1]]",
    );
}

#[test]
fn ranges_by_member() {
    check_transcript(
        "ZADD z 0 a 0 b 0 c 0 d
         ZRANGEBYLEX z (a [c => [b, c]
         ZREVRANGEBYLEX z + - LIMIT 1 2 => [c, b]
         ZLEXCOUNT z + + => :0
         ZLEXCOUNT z a c => -ERR min or max not valid string range item
         ZREMRANGEBYLEX z - (c => :2
         ZRANGE z - + BYLEX => [c, d]",
    );
}

#[test]
fn sets_and_sorted_sets_combine() {
    check_transcript(
        "ZADD z 1 a 2 b 3 c 4 d
         ZADD y 10 c 20 e
         SADD plain a c 7
         ZUNION 2 y plain WEIGHTS 2 3 WITHSCORES => [7, 3, a, 3, c, 23, e, 40]
         ZINTER 3 z y plain AGGREGATE MAX WITHSCORES => [c, 10]
         ZINTER 2 z plain AGGREGATE COUNT WITHSCORES => [a, 2, c, 2]
         ZDIFF 3 z y plain => [b, d]
         ZDIFF 2 y z WITHSCORES => [e, 20]
         ZINTERCARD 2 z plain LIMIT 1 => :1
         ZUNIONSTORE z 2 z y AGGREGATE MIN => :5
         ZINTERSTORE y 2 y missing => :0
         ZDIFFSTORE y 2 plain z => :1
         ZUNION 9223372036854775807 z => -ERR syntax error
         SET text x
         ZINTER 2 missing text => -WRONGTYPE Operation against a key holding the wrong kind of value",
    );
}

#[test]
fn sums_run_from_the_smallest_input_to_the_largest() {
    check_transcript(
        "ZADD a 0.1 m 0 x 0 y
         ZADD b 0.2 m
         ZADD c 0.3 m
         ZINTER 3 a b c WITHSCORES => [m, 0.6]
         ZREM a x y
         ZUNION 3 a b c WITHSCORES => [m, 0.6000000000000001]
         ZUNION 3 c b a WITHSCORES => [m, 0.6]
         ZUNION 2 a b WEIGHTS inf -inf WITHSCORES => [m, 0]",
    );
}

#[test]
fn pops_take_from_either_end() {
    check_transcript(
        "ZADD z 1 a 2 b 3 c 4 d
         ZPOPMIN z 0 => []
         ZPOPMIN z => [a, 1]
         BZPOPMAX missing z 0 => [z, d, 4]
         ZMPOP 2 missing z MAX COUNT 9 => [z, [[c, 3], [b, 2]]]
         ZMPOP 1 z MIN => *nil
         BZMPOP 0.001 1 z MIN => *nil
         ZPOPMAX z -1 => -ERR value is out of range, must be positive",
    );
}

#[test]
fn resp3_has_doubles_and_pairs() {
    check_transcript(
        "ZADD z 1 a 2 b 3 c 4 d
         HELLO 3
         ZSCORE z a => ,1
         ZRANGE z 0 1 WITHSCORES => [[a, ,1], [b, ,2]]
         ZPOPMIN z => [a, ,1]
         ZPOPMIN z 1 => [[b, ,2]]
         ZRANDMEMBER z 5 WITHSCORES => [[d, ,4], [c, ,3]]
         ZRANK z x WITHSCORE => nil",
    );
}

#[test]
fn a_large_set_is_paged_scanned_and_cut() {
    with_client(|client| {
        client.pipeline((0..1000).map(|number| format!("ZADD z {number} m{number}")));
        client.check_all(
            "OBJECT ENCODING z => skiplist
             ZREVRANGEBYSCORE z 900 100 LIMIT 400 2 => [m500, m499]
             ZREMRANGEBYRANK z 100 899 => :800
             ZRANK z m900 => :100",
        );
        let (mut cursor, mut texts) = ("0".to_owned(), Vec::new());
        while texts.is_empty() || cursor != "0" {
            let page = client.call(&format!("ZSCAN z {cursor}"));
            cursor = page.items()[0].text();
            texts.extend(page.items()[1].texts());
        }
        assert_eq!(texts.len(), 400);
        assert!(texts.chunks(2).all(|pair| pair[0] == format!("m{}", pair[1])));
    });
}

#[test]
fn waiters_are_served_in_the_order_that_they_came() {
    with_server(|server| {
        let mut writer = server.client();
        let [mut first, mut second] =
            server.blocked_clients(["BZPOPMIN a b c 0", "BZMPOP 0 1 b MIN COUNT 5"]);
        writer.check("ZADD b 1 x 2 y 3 z", ":3");
        first.expect("[b, x, 1]");
        second.expect("[b, [[y, 2], [z, 3]]]");
        writer.check("EXISTS b", ":0");
    });
}
