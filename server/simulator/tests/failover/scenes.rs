//! One rule of the protocol at a time. Machines 0 to 2 are data servers, and Sentinels follow.

use rondo_sentinel::{ScriptExit, file};

use crate::simulation::Simulation;

const FIRST: usize = 3;

fn three_sentinels() -> Simulation {
    Simulation::new(1, 3, 2, "")
}

fn ask_vote(simulation: &mut Simulation, epoch: u64, candidate: &str) -> String {
    let line = format!("SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 1000 {epoch} {candidate}");
    simulation.call(FIRST, &line)
}

#[test]
fn priority_and_then_offset_choose_the_replica() {
    for (priorities, lagging, chosen) in [
        ([100, 100], 1, Some(2)),
        ([100, 100], 2, Some(1)),
        ([100, 50], 2, Some(2)),
        ([0, 100], 2, Some(2)),
        ([0, 0], 1, None),
    ] {
        let mut simulation = three_sentinels();
        [simulation.servers[1].disk.priority, simulation.servers[2].disk.priority] = priorities;
        simulation.servers[lagging].cut_link();
        simulation.servers[0].write();
        simulation.network().crash(0);
        simulation.run(30_000);
        assert_eq!(simulation.only_master(), chosen, "{priorities:?}, {lagging}");
    }
}

#[test]
fn a_returning_master_becomes_a_replica() {
    let mut simulation = three_sentinels();
    simulation.servers[0].write();
    simulation.servers[0].save(true);
    simulation.network().crash(0);
    simulation.run(20_000);
    simulation.servers[1].write();
    simulation.boot(0).unwrap();
    simulation.run(25_000);
    assert_eq!(simulation.servers[0].data, simulation.servers[1].data);
    assert_eq!((simulation.only_master(), simulation.count("+switch-master")), (Some(1), 3));
}

#[test]
fn a_minority_sees_the_master_down_but_cannot_replace_it() {
    let mut simulation = Simulation::new(1, 5, 2, "");
    [1, 3, 4].into_iter().for_each(|machine| simulation.network().machines[machine].side = 1);
    simulation.run(30_000);
    assert_eq!((simulation.count("+odown"), simulation.count("+elected-leader")), (2, 0));
    assert!(simulation.call(FIRST, "SENTINEL CKQUORUM main").starts_with("-NOQUORUM 2 usable"));
}

#[test]
fn a_vote_is_given_only_once_it_is_saved_and_never_twice() {
    let mut simulation = three_sentinels();
    simulation.network().machines[FIRST].is_disk_full = true;
    assert_eq!(ask_vote(&mut simulation, 7, "a"), "*3 :0 $1 * :0");
    simulation.network().machines[FIRST].is_disk_full = false;
    assert_eq!(ask_vote(&mut simulation, 7, "b"), "*3 :0 $1 a :7");
    simulation.boot(FIRST).unwrap();
    assert_eq!(ask_vote(&mut simulation, 7, "b"), "*3 :0 $1 * :7");
    assert_eq!(ask_vote(&mut simulation, 8, "b"), "*3 :0 $1 b :8");
}

#[test]
fn a_sentinel_that_cannot_save_does_not_lead() {
    let mut simulation = Simulation::new(1, 1, 1, "");
    simulation.network().machines[FIRST].is_disk_full = true;
    simulation.network().crash(0);
    simulation.run(20_000);
    assert_eq!((simulation.count("+elected-leader"), simulation.count("Could not save")), (0, 1));
    simulation.network().machines[FIRST].is_disk_full = false;
    simulation.run(20_000);
    assert_eq!(simulation.only_master(), Some(1));
}

#[test]
fn a_clock_jump_puts_off_the_failover_until_tilt_ends() {
    for jump_ms in [-3_600_000, 3_600_000] {
        // With less, the replicas would by then have been without a master for too long.
        let patience = "sentinel down-after-milliseconds main 5000";
        let mut simulation = Simulation::new(1, 1, 1, patience);
        simulation.network().machines[FIRST].clock_offset_ms = jump_ms;
        simulation.network().crash(0);
        simulation.run(29_000);
        assert!(simulation.call(FIRST, "INFO sentinel").contains("sentinel_tilt:1"));
        assert_eq!(simulation.count("+sdown"), 0);
        simulation.run(5000);
        assert_eq!((simulation.count("-tilt"), simulation.only_master()), (1, Some(1)));
    }
}

#[test]
fn the_others_finish_what_a_crashed_leader_began() {
    for moment in ["election", "promotion"] {
        let mut simulation = Simulation::new(1, 3, 1, "");
        simulation.call(FIRST, &format!("SENTINEL SIMULATE-FAILURE crash-after-{moment}"));
        simulation.call(FIRST, "SENTINEL SET main down-after-milliseconds 500");
        simulation.network().crash(0);
        simulation.run(40_000);
        assert!(!simulation.network().machines[FIRST].is_up);
        simulation.boot(FIRST).unwrap();
        simulation.run(25_000);
        assert!(simulation.only_master().is_some(), "{moment}");
    }
}

#[test]
fn a_forced_failover_needs_no_votes_and_tells_the_script() {
    let mut simulation = Simulation::new(1, 3, 3, "sentinel client-reconfig-script main /bin/move");
    assert_eq!(simulation.call(FIRST, "SENTINEL FAILOVER main"), "+OK");
    assert!(simulation.call(FIRST, "SENTINEL FAILOVER main").starts_with("-INPROG"));
    simulation.run(25_000);
    assert_eq!(simulation.only_master(), Some(1));
    let mut scripts = Vec::from_iter(simulation.network().scripts.iter().map(|it| it.0.clone()));
    scripts.sort();
    let line = |part| format!("/bin/move|main|{part}|start|127.0.0.1|1000|127.0.0.1|1001");
    assert_eq!(scripts, ["leader", "observer", "observer"].map(line));
}

#[test]
fn a_script_is_run_again_after_status_one_or_a_timeout() {
    let mut simulation = Simulation::new(1, 1, 1, "sentinel notification-script main /bin/tell");
    simulation.call(FIRST, "SENTINEL DEBUG script-retry-delay 500 script-max-runtime 6000");
    let count_after = |simulation: &mut Simulation, duration_ms, status: Option<i32>| {
        let exit = status.map(|status| ScriptExit { signal: 0, status });
        simulation.network().scripts.last_mut().unwrap().1 = exit;
        simulation.run(duration_ms);
        let scripts = simulation.network().scripts.clone();
        scripts.iter().filter(|it| it.0.starts_with("/bin/tell|+monitor|master main")).count()
    };
    assert_eq!(count_after(&mut simulation, 1000, Some(1)), 2);
    assert_eq!(count_after(&mut simulation, 8000, None), 3);
    assert!(simulation.call(FIRST, "SENTINEL PENDING-SCRIPTS").ends_with("retry-num $1 3"));
    assert_eq!(count_after(&mut simulation, 8000, Some(2)), 3);
    assert_eq!(simulation.count("-script-error /bin/tell 0 2"), 1);
    assert_eq!(simulation.call(FIRST, "SENTINEL PENDING-SCRIPTS"), "*0");
}

#[test]
fn a_sentinel_that_lost_its_id_is_not_counted_twice() {
    let mut simulation = three_sentinels();
    simulation.network().machines[4].file = "sentinel monitor main 127.0.0.1 1000 2".into();
    simulation.boot(4).unwrap();
    simulation.run(5000);
    assert_eq!(simulation.count("+sentinel-invalid-addr"), 2);
    assert!(simulation.call(FIRST, "INFO").ends_with("slaves=2,sentinels=3"));
}

#[test]
fn host_names_are_announced_only_if_asked_for() {
    let mut simulation = three_sentinels();
    let monitor = "SENTINEL MONITOR named known.test 1001 2";
    assert!(simulation.call(FIRST, monitor).starts_with("-ERR Invalid IP"));
    simulation.call(FIRST, "SENTINEL CONFIG SET resolve-hostnames yes");
    assert_eq!(simulation.call(FIRST, monitor), "+OK");
    let address = "SENTINEL GET-MASTER-ADDR-BY-NAME named";
    assert_eq!(simulation.call(FIRST, address), "*2 $9 127.0.0.1 $4 1001");
    simulation.call(FIRST, "SENTINEL CONFIG SET announce-hostnames yes");
    simulation.boot(FIRST).unwrap();
    assert_eq!(simulation.call(FIRST, address), "*2 $10 known.test $4 1001");
}

#[test]
fn any_text_survives_the_file() {
    let mut simulation = three_sentinels();
    let text = r#""a\" b\nsentinel notification-script main /bin/x\r\n#\x00\xff""#;
    for line in [
        format!("SENTINEL SET main auth-pass {text} rename-command DEBUG {text}"),
        format!("SENTINEL CONFIG SET sentinel-pass {text}"),
        r#"SENTINEL MONITOR "é'\"" 127.0.0.1 1001 2"#.to_owned(),
    ] {
        assert_eq!(simulation.call(FIRST, &line), "+OK");
    }
    let saved = simulation.network().machines[FIRST].file.clone();
    assert!(saved.contains(&format!("\nsentinel auth-pass main {text}\n")), "{saved}");
    // The same lines, as another editor might leave them.
    let reworked = saved.replace("\nsentinel ", "\r\n\r\n\tSENTINEL ");
    simulation.network().machines[FIRST].file = format!("\u{feff}{reworked}");
    simulation.boot(FIRST).unwrap();
    assert_eq!(simulation.network().machines[FIRST].file, saved);
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    let mut simulation = Simulation::new(1, 1, 1, "");
    for (line, cause) in [
        ("monitor a 127.0.0.1 1000 1", "Duplicate master name."),
        ("monitor b 127.0.0.1 70000 1", "Invalid port number."),
        ("auth-pass b secret", "No such master with that name"),
        ("auth-pass a \"secret", "unbalanced quotes"),
        ("failover-timeout a 9223372036854775807", "invalid value for 'sentinel failover-timeout'"),
        ("myid short", "invalid value for 'sentinel myid'"),
        ("notification-script a /none", "Notification script seems non existing or non executable"),
        ("nonsense a 1", "unknown statement 'sentinel nonsense', or a wrong number of arguments"),
    ] {
        let file = format!("sentinel monitor a 127.0.0.1 1000 1\nsentinel {line}");
        simulation.network().machines[FIRST].file = file;
        assert_eq!(simulation.boot(FIRST).unwrap_err().to_string(), format!("line 2: {cause}"));
    }
}

#[test]
fn saving_keeps_the_other_lines() {
    let old = b"# sentinel note\nSentinel myid a\nloglevel debug\nport 1";
    assert_eq!(file::without_state(old), b"# sentinel note\n\nloglevel debug\nport 1");
    let state = "loglevel notice\nsentinel myid b\n";
    let new = file::with_state(old, state);
    assert_eq!(new, format!("# sentinel note\nport 1\n\n{state}").as_bytes());
    assert_eq!(file::with_state(&new, state), new);
}
