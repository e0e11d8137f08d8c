//! Rules, compared with what Redis makes of them.

use super::*;

const RULES: &str = "\
    on; OFF; nopass; resetpass; >a; >b; <a; #abc; reset; ''; nonsense; \
    #ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb; \
    !ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb; skip-sanitize-payload; \
    allkeys; resetkeys; resetkeys; ~a*; %R~a*; %w~a*; %R~b?; %W~[bc]1; %RW~c1; %R~*; %~a; %X~a; \
    '~a b'; allchannels; resetchannels; &a*; &b1; +@all; -@all; allcommands; +@read; +@write; \
    -@WRITE; +@string; +@pubsub; -@slow; +@slow; -@dangerous; +@nope; +cluster; -cluster|slots; \
    +psync; -@array; +get; -GET; +set; -set; +nope; +config; -config; +config|get; -config|set; \
    +config|nope; +config|get|a; +select|0; +select; -select; -select|0; +select|; \
    clearselectors; (+get ~b*); (); (on); '( +@write  %W~* )'; (+publish &b*); \
    (+@all %R~a* %W~b*)";

const REQUESTS: &str = "\
    GET a1; GET b1; SET a1 v; SET b1 v; SET b1 v GET; STRLEN c1; MGET a1 b1 c1; MSET a1 v c1 v; \
    COPY a1 b1; RENAME b1 a1; LPUSH b1 v; LPOP b1; BLPOP a1 b1 0; BITFIELD a1 GET u8 0; \
    BITFIELD a1 SET u8 0 1; SORT a1 STORE b1; ZUNIONSTORE b1 2 a1 c1; XREAD STREAMS a1 b1 0 0; \
    SELECT 0; SELECT 1; CONFIG GET a; CONFIG SET a b; PING; PUBLISH a1 b1; SPUBLISH b1 v; \
    SUBSCRIBE a1 b1; PSUBSCRIBE a*; PSUBSCRIBE a1*; UNSUBSCRIBE z; AUTH a; ACL WHOAMI; GET; \
    NOPE; CONFIG NOPE";

#[test]
fn random_rules_read_print_and_judge_as_in_redis() {
    let (rondo, redis) = (Server::start(BINARY, 2, &[]), Server::redis(&[]));
    let (mut ours, mut theirs) = (rondo.resp3_client(), redis.resp3_client());
    let all = Vec::from_iter(RULES.split("; "));
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..400 {
        let rules = Vec::from_iter((0..rng.usize(1..4)).map(|_| all[rng.usize(..all.len())]));
        let change = format!("ACL SETUSER u {}", rules.join(" "));
        let mut lines = vec![change.clone(), "ACL GETUSER u".into(), "ACL LIST".into()];
        lines.extend(REQUESTS.split("; ").map(|request| format!("ACL DRYRUN u {request}")));
        let replies = ours.pipeline(&lines).into_iter().zip(theirs.pipeline(&lines));
        for ((ours, theirs), line) in replies.zip(&lines) {
            assert_eq!(ours.to_string(), theirs.to_string(), "{line} after {change}");
        }
    }
}

#[test]
fn a_bad_rule_changes_nothing() {
    check_transcript(
        "ACL SETUSER u on +get nonsense => -ERR Error in ACL SETUSER modifier 'nonsense': Syntax error
         ACL SETUSER u (+get ~a => -ERR Unmatched parenthesis in acl selector starting at '(+get'.
         ACL SETUSER u '+select|a b' => -ERR Error in ACL SETUSER modifier '+select|a b': Syntax error
         ACL SETUSER \"a\\nuser b\" => -ERR Usernames can't contain spaces or null characters
         ACL DELUSER u default => -ERR The 'default' user cannot be removed
         ACL USERS => [default]
         ACL GETUSER u => nil",
    );
}

#[test]
fn new_users_follow_the_default_for_channels() {
    check_transcript(
        "CONFIG SET acl-pubsub-default allchannels
         ACL SETUSER u (+get)
         ACL LIST => [user default on nopass sanitize-payload ~* &* +@all, user u off sanitize-payload &* -@all (&* -@all +get)]",
    );
}

#[test]
fn categories_list_their_commands() {
    with_client(|client| {
        assert_eq!(client.call("ACL CAT").texts()[..3], ["keyspace", "read", "write"]);
        client.check_sorted("ACL CAT Transaction", "[discard, exec, multi, unwatch, watch]");
        client.check(
            "ACL Cat a b",
            "-ERR unknown subcommand or wrong number of arguments for 'Cat'. Try ACL HELP.",
        );
        client.check("ACL CAT nope", "-ERR Unknown category 'nope'");
    });
}

#[test]
fn passwords_are_random_and_as_long_as_asked() {
    with_client(|client| {
        assert_ne!(client.call("ACL GENPASS").text(), client.call("ACL GENPASS").text());
        for (bits, len) in [("", 64), ("1", 1), ("5", 2), ("4096", 1024)] {
            let password = client.call(&format!("ACL GENPASS {bits}")).text();
            assert!(password.len() == len && password.bytes().all(|b| b.is_ascii_hexdigit()));
        }
        assert!(client.call("ACL GENPASS 4097").to_string().ends_with("up to 4096"));
    });
}
