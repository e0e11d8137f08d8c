//! `CLIENT PAUSE` and `CLIENT REPLY`.

use crate::support::*;

#[test]
fn a_pause_of_writes_holds_them_and_expiry_but_no_read() {
    with_clients(|[admin, writer]| {
        writer.check_all("MULTI\nSET b 1");
        admin.check_all("MULTI\nSET brief 1 PX 1\nCLIENT PAUSE 100000 WRITE\nEXEC");
        writer.send("EXEC");
        wait_until(|| {
            admin.info("blocked_clients") == "1" && admin.call("EXISTS brief").integer() == 0
        });
        admin.check_all("GET b => nil\nDBSIZE => :1\nCLIENT UNPAUSE => +OK");
        writer.expect("[+OK]");
        admin.await_info("expired_keys", 1);
    });
}

#[test]
fn a_pause_of_everything_ends_by_itself() {
    with_client(|client| {
        let replies = client.pipeline(["TIME", "CLIENT PAUSE 50", "TIME"]);
        let [before_ms, after_ms] = [0, 2].map(|index| {
            let time: Vec<u64> =
                replies[index].texts().iter().map(|text| text.parse().unwrap()).collect();
            time[0] * 1000 + time[1] / 1000
        });
        assert!(after_ms >= before_ms + 50);
    });
}

#[test]
fn muted_commands_run_and_give_no_reply() {
    with_client(|client| {
        client.send_raw(
            "CLIENT REPLY OFF\r\nMSET a 1 b 1\r\nNOSUCH\r\nCLIENT REPLY ON\r\n\
             CLIENT REPLY SKIP\r\nCLIENT REPLY SKIP\r\nINCR a\r\nMGET a b\r\n",
        );
        client.expect("+OK");
        client.expect("[2, 1]");
    });
}

#[test]
fn a_listener_is_gone_once_its_last_reply_has_come() {
    with_server(|server| {
        let mut writer = server.client();
        for farewell in ["QUIT\r\n", "*1\r\nodd\r\n"].repeat(25) {
            let (mut listener, mut tracker) = (server.client(), server.resp3_client());
            let id = listener.call("CLIENT ID").integer();
            listener.pipeline(["SUBSCRIBE __redis__:invalidate", "SUBSCRIBE news"]);
            tracker.check(&format!("CLIENT TRACKING ON REDIRECT {id}"), "+OK");
            tracker.call("GET page");
            listener.send_raw(farewell);
            listener.read();
            assert_eq!(writer.pipeline(["PUBLISH news 1", "INCR page"])[0].integer(), 0);
            tracker.expect(&format!(">[tracking-redir-broken, :{id}]"));
        }
    });
}

#[test]
fn nothing_of_a_killed_client_takes_effect_after_the_reply() {
    with_server(|server| {
        let mut admin = server.client();
        for _ in 0..25 {
            let mut victim = server.client();
            let id = victim.call("CLIENT ID").integer();
            victim.send_raw("INCR count\r\n".repeat(2000));
            victim.read();
            admin.check(&format!("CLIENT KILL ID {id}"), ":1");
            let count = admin.call("GET count");
            while victim.try_read().is_ok() {}
            assert_eq!(admin.call("GET count"), count);
        }
    });
}
