//! Rules hold wherever and whenever a command runs.

use super::*;

const CHANGED: &str = "-NOPERM ACLs rules changed between the moment the transaction was \
    accumulated and the EXEC call. This command is no longer allowed for the following reason: \
    no permission to";

/// Each entry's count, reason, context, object and user, the newest first.
fn log(admin: &mut Client) -> Vec<String> {
    let fields = ["count", "reason", "context", "object", "username"];
    let entries = admin.call("ACL LOG");
    entries
        .items()
        .iter()
        .map(|entry| fields.map(|name| entry.field(name).to_string()).join(" "))
        .collect()
}

#[test]
fn a_denied_command_does_nothing_and_is_logged() {
    with_server(|server| {
        let mut admin = server.client();
        log_in(server, "u", "+@all -del ~a* %R~r* &news").check_all(&format!(
            "ACL WHOAMI => u
             SET a 1 => +OK
             SET r 1 => {NO_KEY}
             GET r => nil
             MSET a 2 r 2 => {NO_KEY}
             DEL a => -NOPERM User u has no permissions to run the 'del' command
             PUBLISH news x => :0
             PUBLISH olds x => {NO_CHANNEL}"
        ));
        admin.check("MGET a r", "[1, nil]");
        assert_eq!(
            log(&mut admin),
            [":1 channel toplevel olds u", ":1 command toplevel del u", ":2 key toplevel r u"]
        );
        assert_eq!(admin.info("acl_access_denied_key"), "2");
        assert!(admin.info("cmdstat_del").contains("rejected_calls=1"));
        admin.check_all("ACL LOG RESET\n ACL LOG => []\n CONFIG SET acllog-max-len 1");
        admin.pipeline(["AUTH x y", "AUTH z y"]);
        assert_eq!(log(&mut admin), [":1 auth toplevel AUTH z"]);
    });
}

#[test]
fn a_change_holds_from_its_place_in_a_pipeline() {
    with_server(|server| {
        let lines = ["INCR a", "ACL SETUSER u resetkeys", "INCR a", "ACL SETUSER u ~a", "INCR a"];
        let replies = log_in(server, "u", "+@all ~*").pipeline(lines);
        let replies = Vec::from_iter(replies.iter().map(ToString::to_string));
        assert_eq!(replies, [":1", "+OK", NO_KEY, "+OK", ":2"]);
    });
}

#[test]
fn a_transaction_is_judged_as_it_is_queued_and_as_it_runs() {
    with_server(|server| {
        let (mut admin, mut user) = (server.client(), log_in(server, "u", "+@all ~a ~b ~c"));
        user.check_all(&format!(
            "MULTI\n SET a 1\n SET z 1 => {NO_KEY}
             EXEC => -EXECABORT Transaction discarded because of previous errors.
             MULTI\n INCR a\n INCR b\n GET c"
        ));
        admin.check("ACL SETUSER u resetkeys ~a ~c -get", "+OK");
        let denials = format!(
            "{CHANGED} touch the specified keys, {CHANGED} execute the command or subcommand"
        );
        user.check("EXEC", &format!("[:1, {denials}]"));
        user.check_all(&format!(
            "MULTI\n ACL SETUSER u -incr -exec\n INCR a
             EXEC => [+OK, {CHANGED} execute the command or subcommand]
             MULTI
             EXEC => -EXECABORT Transaction discarded because of: NOPERM User u has no permissions to run the 'exec' command"
        ));
        admin.check("MGET a b", "[1, nil]");
        assert_eq!(log(&mut admin)[..2], [":1 command multi exec u", ":1 command multi incr u"]);
    });
}

#[test]
fn a_script_has_the_rights_of_its_caller() {
    with_server(|server| {
        let mut user = log_in(server, "u", "+@all -del ~a");
        user.check_all(&format!(
            "EVAL 'return 1' 1 z => {NO_KEY}
             EVAL \"return redis.call('incr', KEYS[1])\" 1 a => :1
             EVAL \"return redis.pcall('incr', 'z')\" 0 => -ERR ACL failure in script: No permissions to access a key
             EVAL \"return redis.pcall('del', 'a')\" 0 => -ERR ACL failure in script: User u has no permissions to run the 'del' command
             EVAL \"return redis.acl_check_cmd('get', 'a')\" 0 => :1
             EVAL \"return redis.acl_check_cmd('get', 'z')\" 0 => nil"
        ));
        let mut admin = server.client();
        admin.check("MGET a z", "[1, nil]");
        assert!(admin.call("ACL LOG 1").to_string().contains(" cmd=eval user=u "));
        assert_eq!(
            log(&mut admin),
            [":1 command lua del u", ":1 key lua z u", ":1 key toplevel z u"]
        );
    });
}

#[test]
fn the_patterns_of_sort_need_the_right_to_read_every_key() {
    with_server(|server| {
        log_in(server, "u", "+@all ~list ~w*").check_all(
            "RPUSH list 2 1
             SORT list BY nosort => [2, 1]
             SORT list BY w* => -ERR BY option of SORT denied due to insufficient ACL permissions.
             SORT_RO list GET w* => -ERR GET option of SORT denied due to insufficient ACL permissions.
             ACL SETUSER u (+sort %R~*)
             SORT list GET w* => [nil, nil]
             SORT list GET w* STORE w => -ERR GET option of SORT denied due to insufficient ACL permissions.",
        );
    });
}

#[test]
fn a_waiter_that_lost_its_right_takes_nothing() {
    with_server(|server| {
        let (mut admin, mut user) = (server.client(), log_in(server, "u", "+@all ~*"));
        user.send("BLPOP a b c 0");
        admin.await_info("blocked_clients", 1);
        admin.check_all("ACL SETUSER u resetkeys\n RPUSH b job");
        user.expect(NO_KEY);
        admin.check("LLEN b", ":1");
    });
}

#[test]
fn only_subscribers_of_a_revoked_channel_are_closed() {
    with_server(|server| {
        let subscriber = |line: &str| {
            let mut client = log_in(server, "u", "+@all &a* &b*");
            client.call(line);
            client
        };
        let mut kept = subscriber("SUBSCRIBE a1");
        let closed = ["SUBSCRIBE b1", "SSUBSCRIBE b1", "PSUBSCRIBE a*"].map(subscriber);
        server.client().check_all("ACL SETUSER u resetchannels &a?\n PUBLISH a1 x => :1");
        kept.expect("[message, a1, x]");
        closed.into_iter().for_each(|mut client| client.expect_closed());
    });
}

#[test]
fn the_clients_of_a_user_can_be_listed_killed_and_removed_with_it() {
    with_server(|server| {
        let mut admin = server.client();
        let (mut first, mut second) = (log_in(server, "u", ""), log_in(server, "v", "+@all ~*"));
        assert!(admin.call("CLIENT LIST").text().contains(" user=u "));
        admin.check_all("CLIENT KILL USER u => :1\n CLIENT KILL USER w => -ERR No such user 'w'");
        first.expect_closed();
        admin.check_all("ACL DELUSER v w => :1\n ACL SETUSER v on nopass +@all");
        second.expect_closed();

        let mut leaver = log_in(server, "w", "+@all ~*");
        leaver.check_all(&format!(
            "MULTI\n ACL DELUSER w\n SET a 1
             EXEC => [:1, {CHANGED} execute the command or subcommand]"
        ));
        leaver.expect_closed();
    });
}

#[test]
fn a_reset_goes_back_to_the_default_user() {
    with_server(|server| log_in(server, "u", "").check_all("RESET\n ACL WHOAMI => default"));
}
