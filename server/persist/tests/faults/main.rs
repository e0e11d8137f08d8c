//! What survives a loss of power, and what a faulty disk does to a running server.

mod stalls;

use rondo_config::Fsync;
use rondo_persist::disk::Disk;
use rondo_simulator::{Faults, Machine, MemoryDisk};
use rondo_testkit::Frame;

const ALWAYS: Option<Fsync> = Some(Fsync::Always);
const EVERY_SECOND: Option<Fsync> = Some(Fsync::EverySecond);

/// In every state of the server `a`, `b` and `c` are equal, and `next` is at most one behind.
const STEP: [&str; 6] = ["MULTI", "INCR a", "INCR b", "INCR c", "EXEC", "INCR next"];

/// Takes steps, with saves and rewrites among them, until the power goes. Returns how many were
/// acknowledged by then, and what is left of the disk.
fn run_until_power_loss(seed: u64, disk: &MemoryDisk, fsync: Fsync) -> (i64, MemoryDisk) {
    let mut rng = fastrand::Rng::with_seed(seed);
    disk.lose_power_after(rng.usize(..150));
    let mut machine = Machine::start(seed, disk, Some(fsync));
    let (mut writer, admin, mut acknowledged) = (machine.connect(), machine.connect(), 0);
    loop {
        machine.send(&admin, &[["BGREWRITEAOF", "BGREWRITEAOF", "BGSAVE"][rng.usize(..3)]]);
        machine.send(&writer, &STEP);
        let replies = STEP.map(|_| machine.run_until(|machine| machine.try_read(&mut writer)));
        match disk.at_power_loss() {
            Some(at_power_loss) => return (acknowledged, at_power_loss),
            None => acknowledged = replies[STEP.len() - 1].integer(),
        }
    }
}

/// Returns how many whole steps the server holds.
#[track_caller]
fn assert_past_state(machine: &mut Machine) -> i64 {
    let count =
        |value: &Frame| if *value == Frame::Null { 0 } else { value.text().parse().unwrap() };
    let counts = Vec::from_iter(machine.call("MGET a b c next").items().iter().map(count));
    assert!(
        counts[..3] == [counts[0]; 3] && (0..=1).contains(&(counts[0] - counts[3])),
        "{counts:?}"
    );
    counts[3]
}

fn log_size(disk: &MemoryDisk) -> u64 {
    let log = disk.open("/data/appendonlydir/appendonly.aof.1.incr.aof".as_ref(), false);
    log.unwrap().size().unwrap()
}

#[test]
fn a_loss_of_power_leaves_a_past_state_and_under_always_the_last() {
    for seed in 0..32 {
        let fsync =
            [Fsync::Always, Fsync::Always, Fsync::EverySecond, Fsync::No][seed as usize % 4];
        println!("seed {seed}, {fsync:?}");
        let (acknowledged, at_power_loss) =
            run_until_power_loss(seed, &MemoryDisk::new(seed), fsync);
        assert_past_state(&mut Machine::start(seed, &at_power_loss, None));
        let kept = assert_past_state(&mut Machine::start(seed + 1, &at_power_loss, Some(fsync)));
        assert!(fsync != Fsync::Always || kept >= acknowledged, "{kept} of {acknowledged}");
    }
}

#[test]
fn under_always_appends_go_on_during_a_sync_and_replies_wait() {
    let disk = MemoryDisk::new(1);
    let mut machine = Machine::start(2, &disk, ALWAYS);
    disk.set_faults(Faults { stalls_syncs: true, ..Faults::default() });
    let mut writers = [(); 8].map(|()| machine.connect());
    writers.iter().for_each(|writer| machine.send(writer, &["INCR a"]));
    // All eight are appended while the first sync is stuck, and none is answered.
    machine.run_until(|_| (log_size(&disk) == 23 + 8 * 21).then_some(()));
    assert!(writers.iter_mut().all(|writer| machine.try_read(writer).is_none()));
    disk.set_faults(Faults::default());
    for writer in &mut writers {
        machine.run_until(|machine| machine.try_read(writer)).integer();
    }
    Machine::start(0, &disk.only_synced(), ALWAYS).check("GET a", "8");
}

#[test]
fn under_everysec_writes_wait_for_a_sync_that_is_two_seconds_late() {
    let disk = MemoryDisk::new(2);
    let mut machine = Machine::start(1, &disk, EVERY_SECOND);
    disk.set_faults(Faults { stalls_syncs: true, ..Faults::default() });
    machine.check("SET early 1", "+OK");
    machine.await_reply("INFO persistence", "aof_delayed_fsync:1");
    let mut writer = machine.connect();
    machine.send(&writer, &["SET late 1"]);
    let appended_bytes = log_size(&disk);
    machine.run_until(|_| (log_size(&disk) > appended_bytes).then_some(()));
    machine.check("GET early", "1");
    assert_eq!(machine.try_read(&mut writer), None);
    disk.set_faults(Faults::default());
    assert_eq!(machine.run_until(|machine| machine.try_read(&mut writer)).text(), "OK");
    Machine::start(0, &disk.only_synced(), EVERY_SECOND).check("GET early", "1");
}

#[test]
fn too_much_that_a_full_disk_refuses_is_dropped_and_made_good_by_a_rewrite() {
    let disk = MemoryDisk::new(1);
    let mut machine = Machine::start(1, &disk, EVERY_SECOND);
    machine.check("SET before 1", "+OK");
    disk.set_faults(Faults { is_full: true, ..Faults::default() });
    let script = "for i = 1, 170 do redis.call('set', 'k', ('v'):rep(1e5) .. i) end";
    machine.check(&format!("EVAL \"{script}\" 0"), "nil");
    machine.await_reply("INFO persistence", "aof_last_write_status:err");
    machine.await_reply("INFO persistence", "aof_buffer_length:0");

    disk.set_faults(Faults::default());
    machine.await_reply("SET after 1", "+OK");
    machine.check("WAITAOF 1 0 0", "[:1, :0]");
    let mut restarted = Machine::start(0, &disk.only_synced(), EVERY_SECOND);
    restarted.check("MGET before after", "[1, 1]");
    restarted.check("GETRANGE k -4 -1", "v170");
}

#[test]
fn a_full_disk_or_a_failed_sync_refuses_writes_until_it_is_over() {
    let full = Faults { is_full: true, ..Faults::default() };
    let unsyncable = Faults { fails_syncs: true, ..Faults::default() };
    let cases =
        [(full, ALWAYS), (full, EVERY_SECOND), (unsyncable, ALWAYS), (unsyncable, EVERY_SECOND)];
    for (seed, (faults, fsync)) in (0..).zip(cases) {
        let disk = MemoryDisk::new(seed);
        let mut machine = Machine::start(seed + 1, &disk, fsync);
        machine.check("SET before 1", "+OK");
        machine.check("WAITAOF 1 0 0", "[:1, :0]");
        disk.set_faults(faults);
        let mut writer = machine.connect();
        machine.send(&writer, &["MSET x 1 y 1 z 1"]);
        machine.run_until(|machine| machine.refuses_writes().then_some(()));
        assert!(machine.call("PING").to_string().starts_with("-MISCONF Errors writing to the AOF"));
        // The write has taken effect. Under `always` its reply waits until that is durable.
        let early_reply = match fsync {
            ALWAYS => machine.try_read(&mut writer),
            _ => Some(machine.run_until(|machine| machine.try_read(&mut writer))),
        };
        assert_eq!(early_reply.is_none(), fsync == ALWAYS);
        assert!(machine.call("SET refused 1").to_string().starts_with("-MISCONF"));
        machine.check("MGET before refused", "[1, nil]");
        Machine::start(0, &disk.after_power_loss(), fsync).check("GET before", "1");

        disk.set_faults(Faults::default());
        let late_reply = || machine.run_until(|machine| machine.try_read(&mut writer));
        assert_eq!(early_reply.unwrap_or_else(late_reply).text(), "OK");
        machine.await_reply("SET after 1", "+OK");
        machine.check("WAITAOF 1 0 0", "[:1, :0]");
        let mut restarted = Machine::start(0, &disk.only_synced(), fsync);
        restarted.check("MGET before x y z refused after", "[1, 1, 1, 1, nil, 1]");
    }
}

#[test]
fn a_failed_save_or_rewrite_leaves_the_last_files_whole() {
    let full = Faults { is_full: true, ..Faults::default() };
    for faults in [full, Faults { fails_syncs: true, ..Faults::default() }] {
        let disk = MemoryDisk::new(3);
        let mut machine = Machine::start(2, &disk, ALWAYS);
        for line in ["SET a saved", "SAVE", "SET a logged"] {
            machine.check(line, "+OK");
        }
        disk.set_faults(faults);
        machine.call("BGREWRITEAOF");
        machine.await_reply("INFO persistence", "aof_last_bgrewrite_status:err");
        machine.call("BGSAVE");
        machine.await_reply("INFO persistence", "rdb_last_bgsave_status:err");
        Machine::start(0, &disk.after_power_loss(), None).check("GET a", "saved");
        Machine::start(0, &disk.after_power_loss(), ALWAYS).check("GET a", "logged");
    }
}

#[test]
fn clients_are_told_of_a_load_and_its_progress() {
    let disk = MemoryDisk::new(4);
    let mut machine = Machine::start(0, &disk, None);
    machine.check("SET a 1", "+OK");
    machine.check("SAVE", "+OK");
    disk.set_faults(Faults { stalls_reads: true, ..Faults::default() });
    let mut machine = Machine::power_on(1, &disk, None);
    for line in ["GET a", "SET a 2", "PING", "SAVE"] {
        machine.check(line, "-LOADING Redis is loading the dataset in memory");
    }
    machine.await_reply("INFO persistence", "loading_loaded_perc:0.00");
    assert!(machine.call("INFO persistence").text().contains("\nloading:1\r"));
    disk.set_faults(Faults::default());
    machine.await_load();
    machine.check("GET a", "1");
}
