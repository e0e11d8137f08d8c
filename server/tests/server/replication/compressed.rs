//! Random commands on a master that compresses every value, with replicas that join under way.

use super::workload::Workload;
use super::*;

#[test]
fn replicas_of_compressed_values_get_plain_ones() {
    let master = compressing_all(3, PROMPT);
    let replicas = [compressing_all(2, PROMPT), rondo(1, &[])];
    let mut workload = Workload::new(&master, 1, &|_| false);
    for replica in &replicas {
        (0..25).for_each(|_| workload.write_batch());
        point_at(replica, master.port());
    }
    (0..50).for_each(|_| workload.write_batch());
    drop(workload);
    for replica in &replicas {
        wait_until(|| {
            catch_up(replica, &master);
            everything(replica, false) == everything(&master, false)
        });
    }
    for server in [&master, &replicas[0]] {
        assert!(server.client().info_number("compression_dictionary_changes") > 3);
    }
}
