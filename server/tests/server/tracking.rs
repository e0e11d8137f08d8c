//! `CLIENT TRACKING` in all its modes.

use crate::support::*;

#[test]
fn a_read_key_is_invalidated_once() {
    with_server(|server| {
        let (mut cache, mut writer) = (server.resp3_client(), server.client());
        cache.check_all("CLIENT TRACKING ON\nMGET a b");
        writer.check_all("SET a 1\nSET a 2\nSET unread 1\nSET b 1\nFLUSHALL");
        for keys in ["[a]", "[b]", "nil"] {
            cache.expect(&format!(">[invalidate, {keys}]"));
        }
        cache.check_all("PING => +PONG");
    });
}

#[test]
fn optin_optout_and_noloop_choose_the_keys() {
    with_server(|server| {
        let modes = [
            "CLIENT TRACKING ON OPTIN\nGET a\nCLIENT CACHING YES\nGET b\nGET c",
            "CLIENT TRACKING ON OPTIN\nCLIENT CACHING YES\nMULTI\nPING\nGET b\nEXEC\nGET a",
            "CLIENT TRACKING ON OPTOUT\nCLIENT CACHING NO\nGET a\nGET b",
            "CLIENT TRACKING ON NOLOOP\nMGET a b\nSET a own",
        ];
        for reads in modes {
            let mut cache = server.resp3_client();
            cache.check_all(reads);
            server.client().check_all("MSET a 1 b 1 c 1");
            cache.expect(">[invalidate, [b]]");
            cache.check_all("PING => +PONG");
        }
    });
}

#[test]
fn a_broadcast_is_redirected_to_a_subscriber_until_that_goes() {
    with_server(|server| {
        let (mut cache, mut listener) = (server.resp3_client(), server.client());
        let id = listener.call("CLIENT ID").integer();
        listener.check_all("SUBSCRIBE __redis__:invalidate");
        cache.check_all(&format!(
            "CLIENT TRACKING ON BCAST PREFIX user: REDIRECT {id}
             CLIENT TRACKINGINFO => {{flags: ~[on, bcast], redirect: :{id}, prefixes: [user:]}}
             CLIENT TRACKING ON BCAST PREFIX u => -ERR Prefix 'u' overlaps with an existing prefix 'user:'. Prefixes for a single client must not overlap.
             MSET user:2 x other x user:1 x"
        ));
        listener.expect("[message, __redis__:invalidate, [user:1, user:2]]");
        cache.check_all(&format!("CLIENT KILL ID {id} => :1\nSET user:1 y => +OK"));
        cache.expect(&format!(">[tracking-redir-broken, :{id}]"));
    });
}

#[test]
fn keys_past_the_limit_are_invalidated_and_forgotten() {
    with_server(|server| {
        let (mut cache, mut admin) = (server.resp3_client(), server.client());
        cache.check_all("CLIENT TRACKING ON\nMGET a b c");
        admin.check_all("CONFIG SET tracking-table-max-keys 1");
        for _ in 0..2 {
            assert_eq!(cache.read().items()[0].text(), "invalidate");
        }
        assert_eq!(admin.info("tracking_total_keys"), "1");
    });
}

#[test]
fn a_waiter_gets_its_answer_before_the_invalidation_that_it_causes() {
    with_server(|server| {
        let (mut cache, mut writer) = (server.resp3_client(), server.client());
        for (from, to) in [("{a}from", "{a}to"), ("from", "to")] {
            cache.check_all(&format!("CLIENT TRACKING ON\nLLEN {to}"));
            cache.send(&format!("BLMOVE {from} {to} LEFT LEFT 0"));
            writer.await_info("blocked_clients", 1);
            writer.check_all(&format!("RPUSH {from} job"));
            cache.expect("job");
            cache.expect(&format!(">[invalidate, [{to}]]"));
        }
    });
}

#[test]
fn an_eviction_is_announced_before_the_next_reply() {
    with_server(|server| {
        let mut cache = server.resp3_client();
        cache.call_args(&["SET", "large", &"x".repeat(1_000_000)]);
        let used =
            cache.info_number("used_memory") - cache.info_number("mem_not_counted_for_evict");
        cache.check_all(&format!(
            "CONFIG SET maxmemory {} maxmemory-policy volatile-random
             CLIENT TRACKING ON
             SETEX volatile 10000 x
             GET volatile",
            used + 300_000
        ));
        cache.call("COPY large copy");
        cache.check("STRLEN large", ">[invalidate, [volatile]]");
        cache.expect(":1000000");
    });
}
