//! The kit against the real peers.

use std::time::Duration;

use rondo_testkit::Server;

#[test]
fn both_peers_start_answer_and_stop() {
    for mut server in [Server::redis(&[]), Server::valkey(&[])] {
        let mut client = server.resp3_client();
        client.check_all(
            r#"
            HSET h field "two words"
            HGETALL h => {field: two words}
            GET missing => nil
            "#,
        );
        assert_eq!(client.info("total_connections_received"), "1");
        assert_eq!(client.read_within(Duration::from_millis(1)), None);
        server.signal("SIGTERM");
        client.expect_closed();
        assert!(server.wait_for_exit().success());
    }
}
