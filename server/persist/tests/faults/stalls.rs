//! Who waits for a disk that stalls, and who does not.

use rondo_simulator::Connection;

use super::*;

fn stall_syncs(disk: &MemoryDisk) {
    disk.set_faults(Faults { stalls_syncs: true, ..Faults::default() });
}

fn sender(machine: &mut Machine, lines: &[&str]) -> Connection {
    let connection = machine.connect();
    machine.send(&connection, lines);
    connection
}

#[track_caller]
fn expect(machine: &mut Machine, connection: &mut Connection, expected: &str) {
    assert_eq!(machine.run_until(|machine| machine.try_read(connection)).to_string(), expected);
}

fn subscriber(machine: &mut Machine, channel: &str) -> Connection {
    let mut connection = sender(machine, &[&format!("SUBSCRIBE {channel}")]);
    expect(machine, &mut connection, &format!("[subscribe, {channel}, :1]"));
    connection
}

#[test]
fn under_always_only_what_would_show_an_unsynced_write_waits() {
    for seed in 0..3 {
        let disk = MemoryDisk::new(seed);
        let machine = &mut Machine::start(seed, &disk, ALWAYS);
        machine.check("CONFIG SET notify-keyspace-events K$", "+OK");
        machine.check("MSET old 1 {k}old 2", "+OK");
        let [mut news, hint, notified] =
            ["news", "hint", "__keyspace@0__:k"].map(|channel| subscriber(machine, channel));
        let popper = sender(machine, &["BLPOP jobs 0"]);
        machine.await_reply("INFO clients", "blocked_clients:1");
        stall_syncs(&disk);

        // The readers share their rounds with the writers.
        let writer = sender(machine, &["SET k new", "PUBLISH hint set", "RPUSH jobs job"]);
        let mut readers = [(); 6].map(|()| sender(machine, &["GET {k}old", "PUBLISH none 1"]));
        for reader in &mut readers {
            ["2", ":0"].into_iter().for_each(|reply| expect(machine, reader, reply));
        }
        machine.run_until(|_| (log_size(&disk) > 150).then_some(()));
        let mut waiting = vec![
            (writer, "+OK"),
            (popper, "[jobs, job]"),
            (hint, "[message, hint, set]"),
            (notified, "[message, __keyspace@0__:k, set]"),
            (sender(machine, &["GET k"]), "new"),
            (sender(machine, &["MGET old k"]), "[1, new]"),
            (sender(machine, &["DBSIZE"]), ":3"),
            (sender(machine, &["EVAL \"return redis.call('get', 'k')\" 0"]), "new"),
        ];
        for (line, reply) in
            [("PING", "+PONG"), ("MGET old none", "[1, nil]"), ("PUBLISH news 1", ":1")]
        {
            machine.check(line, reply);
        }
        expect(machine, &mut news, "[message, news, 1]");
        for (connection, reply) in &mut waiting {
            assert_eq!(machine.try_read(connection), None, "{reply} came early");
        }
        disk.set_faults(Faults::default());
        waiting.iter_mut().for_each(|(connection, reply)| expect(machine, connection, reply));
    }
}

#[test]
fn an_append_that_stalls_behind_a_sync_holds_no_core_and_is_reported() {
    let disk = MemoryDisk::new(1);
    let machine = &mut Machine::start(0, &disk, EVERY_SECOND);
    machine.check("CONFIG SET latency-monitor-threshold 1", "+OK");
    stall_syncs(&disk);
    machine.check("SET old 1", "+OK");
    machine.check("WAITAOF 1 0 1", "[:0, :0]");
    machine.await_reply("INFO persistence", "aof_pending_bio_fsync:1");
    disk.set_faults(Faults { stalls_syncs: true, stalls_writes: true, ..Faults::default() });
    let mut writer = sender(machine, &["SET k new"]);
    machine.check("GET old", "1");
    let mut reader = sender(machine, &["GET k"]);
    std::thread::sleep(std::time::Duration::from_millis(20));
    machine.check("GET old", "1");
    assert_eq!([&mut writer, &mut reader].map(|it| machine.try_read(it)), [None, None]);
    stall_syncs(&disk);
    expect(machine, &mut reader, "new");
    disk.set_faults(Faults::default());
    expect(machine, &mut writer, "+OK");
    machine.check("CONFIG SET appendfsync always", "+OK");
    stall_syncs(&disk);
    machine.send(&writer, &["SET k newer"]);
    machine.check("GET old", "1");
    std::thread::sleep(std::time::Duration::from_millis(50));
    disk.set_faults(Faults::default());
    machine.await_reply("LATENCY LATEST", "aof-fsync-always");
    machine.await_reply("LATENCY LATEST", "aof-write,");
}

#[test]
fn turning_the_log_off_waits_for_its_last_sync_and_holds_no_core() {
    for seed in 0..3 {
        let disk = MemoryDisk::new(seed);
        let machine = &mut Machine::start(seed, &disk, EVERY_SECOND);
        stall_syncs(&disk);
        machine.check("SET logged 1", "+OK");
        let mut operator = sender(machine, &["CONFIG SET appendonly no"]);
        machine.await_reply("INFO persistence", "aof_enabled:0");
        machine.check("SET unlogged 1", "+OK");
        machine.check("GET logged", "1");
        assert_eq!(machine.try_read(&mut operator), None);
        disk.set_faults(Faults::default());
        expect(machine, &mut operator, "+OK");
        Machine::start(0, &disk.only_synced(), EVERY_SECOND).check("KEYS *", "[logged]");
    }
}

#[test]
fn a_log_that_is_turned_on_while_the_last_one_closes_gets_every_write() {
    let disk = MemoryDisk::new(1);
    let machine = &mut Machine::start(1, &disk, EVERY_SECOND);
    stall_syncs(&disk);
    machine.check("SET first 1", "+OK");
    let mut off = sender(machine, &["CONFIG SET appendonly no"]);
    machine.await_reply("INFO persistence", "aof_enabled:0");
    let mut on = sender(machine, &["CONFIG SET appendonly yes"]);
    machine.await_reply("INFO persistence", "aof_enabled:1");
    machine.check("SET second 1", "+OK");
    disk.set_faults(Faults::default());
    [&mut off, &mut on].into_iter().for_each(|operator| expect(machine, operator, "+OK"));
    machine.await_reply("INFO persistence", "aof_rewrite_in_progress:0");
    machine.check("SET third 1", "+OK");
    machine.check("WAITAOF 1 0 0", "[:1, :0]");
    Machine::start(0, &disk.only_synced(), EVERY_SECOND).check("DBSIZE", ":3");
}

#[test]
fn a_background_save_whose_sync_stalls_holds_no_writes() {
    let disk = MemoryDisk::new(1);
    let machine = &mut Machine::start(1, &disk, None);
    machine.check("CONFIG SET rdbcompression no snapshot-buffer-limit 1mb", "+OK");
    let each_key = |call: &str| format!("EVAL \"for i = 1, 500 do redis.call({call}) end\" 0");
    for db in 0..4 {
        let fill = each_key("'set', i, ('v'):rep(1e4)");
        let mut writer = sender(machine, &[&format!("SELECT {db}"), &fill]);
        ["+OK", "nil"].into_iter().for_each(|reply| expect(machine, &mut writer, reply));
    }
    stall_syncs(&disk);
    machine.call("BGSAVE");
    for db in 0..4 {
        let mut writer = sender(machine, &[&format!("SELECT {db}"), &each_key("'del', i")]);
        ["+OK", "nil"].into_iter().for_each(|reply| expect(machine, &mut writer, reply));
    }
    machine.check("SET after 1", "+OK");
    disk.set_faults(Faults::default());
    machine.await_reply("INFO persistence", "rdb_bgsave_in_progress:0");
    Machine::start(0, &disk.only_synced(), None).check("DBSIZE", ":500");
}
