//! Clusters of real processes: Rondo alone, and beside Redis and Valkey.

use crate::support::Kind::*;
use crate::support::*;
use node::*;
mod atomic;
mod bus;
mod clients;
mod crash_recovery;
mod failover;
mod graceful_stop;
mod ledger;
mod lost_slots;
mod node;
mod peer_moves;
mod redirects;
mod resharding;
mod restart;
mod slot_stats;
mod tools;
mod topology;

/// Clients look for these words.
#[test]
fn questions_about_the_cluster_are_refused() {
    with_client(|client| {
        for line in ["CLUSTER NODES", "CLUSTER SLOTS", "CLUSTER KEYSLOT a", "READONLY", "ASKING"] {
            client.check(line, "-ERR This instance has cluster support disabled");
        }
    });
}
