//! A server outside a cluster says so, in the words that clients look for.

use crate::with_client;

#[test]
fn questions_about_the_cluster_are_refused() {
    with_client(|client| {
        for line in ["CLUSTER NODES", "CLUSTER SLOTS", "CLUSTER KEYSLOT a", "READONLY", "ASKING"] {
            client.check(line, "-ERR This instance has cluster support disabled");
        }
    });
}
