//! Every byte that a client gets is what one shard gives for the same commands, run one at a time
//! in position order.

use rondo_simulator::{Simulation, SingleCore};

use crate::{MACHINES, for_each_simulation, frames, on_machines, play, program};

const SINGLE: &[&str] = &[
    "SET K N",
    "GET K",
    "INCR K",
    "APPEND K N",
    "RPUSH L N",
    "LPOP L",
    "GET L",
    "NOSUCH K",
    "PING",
];
const SPLIT: &[&str] =
    &["MSET K N K N K N", "MGET K K K K", "DEL K K L", "EXISTS K K L", "MSET K N K"];
const LOANS: &[&str] =
    &["RENAME K K", "MSETNX K N K N", "LMOVE L L LEFT RIGHT", "COPY K K REPLACE"];
const WHOLE: &[&str] = &["FLUSHDB", "SWAPDB 0 1", "SELECT 1", "SELECT 0", "SELECT 0"];
/// They count an expired key until a slice has removed it, so they are not mixed with deadlines.
const COUNTS: &[&str] = &["DBSIZE", "INFO keyspace"];
const TRANSACTIONS: &[&str] = &[
    "MULTI; INCR K; MGET K K K; DEL K K; EXEC",
    "MULTI; GET K; RENAME K K; GET K; EXEC",
    "MULTI; SET K N; SELECT 1; SET K N; SELECT 0; EXEC",
    "WATCH K K; GET K; MULTI; INCR K; INCR K; EXEC",
    "WATCH K; MULTI; SET K N; DISCARD",
    "WATCH K; UNWATCH",
    "WATCH K",
];
const SETTINGS: &[&str] = &[
    "CONFIG SET list-max-listpack-size N",
    "CONFIG GET list-max-listpack-size",
    "CLIENT PAUSE N WRITE",
];
const SCRIPTS: &[&str] = &[
    r#"EVAL "return redis.pcall('incr',KEYS[1])" 1 K"#,
    r#"EVAL "return redis.call('mget',KEYS[1],KEYS[2])" 2 K K"#,
    r#"EVAL "return redis.pcall('incr','K'..ARGV[1])" 0 N"#,
    r#"EVAL "return redis.call('publish',ARGV[1],redis.call('exists',KEYS[1]))" 1 K C"#,
];
const DEADLINES: &[&str] = &["SET K N PX N", "PEXPIRE K N", "PEXPIRE L N", "PTTL K", "PERSIST K"];
/// Their replies are in one order on any number of shards, so `KEYS` finds at most one key.
const OFFLOADED: &[&str] = &[
    "LRANGE L 0 -1",
    "SORT L",
    "SORT L DESC STORE L",
    "SORT K STORE L",
    "ZADD K N N",
    "ZRANGE K 0 -1 WITHSCORES",
    "ZUNION 2 K K",
    "ZUNIONSTORE K 3 K K K",
    "ZRANGESTORE K K 0 N",
    "SADD K N",
    "SINTER K K",
    "SUNIONSTORE K K K",
    "BITOP XOR K K K",
    "BITCOUNT K",
    "LCS K K",
    "KEYS K",
    "KEYS L",
    "CLIENT REPLY SKIP; SORT L STORE L",
    "CLIENT REPLY SKIP; KEYS K",
];
const MESSAGES: &[&str] = &["PUBLISH C N", "PUBSUB NUMSUB C C"];
const BATCHES: &[&str] = &["MULTI; PUBLISH C N; SET K N; DEL K K; PUBLISH C N; EXEC"];
const LISTENING: &[&str] = &[
    "SUBSCRIBE C C",
    "PING; SUBSCRIBE C",
    "PING; UNSUBSCRIBE",
    "UNSUBSCRIBE C",
    "PSUBSCRIBE *[12]",
    "PUNSUBSCRIBE",
    "CLIENT TRACKING ON",
];

fn check(simulation: &mut Simulation, programs: &[Vec<String>]) {
    let sockets = play(simulation, programs);
    let mut single_core = SingleCore::default();
    let single_core_sockets: Vec<_> = programs.iter().map(|_| single_core.connect()).collect();
    let mut unsent: Vec<&[String]> = programs.iter().map(Vec::as_slice).collect();
    for (socket, time_us) in simulation.history() {
        let client = sockets.iter().position(|known| *known == socket).unwrap();
        let ends_queue = |line: &String| ["EXEC", "DISCARD"].contains(&line.as_str());
        // Queueing has no position. It goes with `MULTI`, since a pause may begin before `EXEC`.
        let len = match unsent[client][0].as_str() {
            "MULTI" => unsent[client].iter().position(ends_queue).unwrap(),
            _ => 1,
        };
        let lines = unsent[client].split_off(..len).unwrap();
        single_core.set_time_us(time_us);
        single_core.write(single_core_sockets[client], &frames(lines));
        single_core.run();
    }
    for client in 0..programs.len() {
        let (got, expected) =
            (simulation.read(sockets[client]), single_core.read(single_core_sockets[client]));
        let same_len =
            got.iter().zip(&expected).take_while(|(got, expected)| got == expected).count();
        let excerpt = |bytes: &[u8]| {
            let from_just_before = bytes.iter().skip(same_len.saturating_sub(200)).take(400);
            String::from_iter(from_just_before.map(|&byte| char::from(byte)))
        };
        assert_eq!(excerpt(&got), excerpt(&expected), "client {client}");
        let is_waiting = programs[client][..programs[client].len() - unsent[client].len()]
            .last()
            .unwrap()
            .starts_with("BL");
        assert!(
            unsent[client].is_empty() || is_waiting,
            "client {client} is stuck at {}",
            unsent[client][0]
        );
    }
}

fn programs(simulation: &mut Simulation, count: usize, templates: &[&[&str]]) -> Vec<Vec<String>> {
    (0..count).map(|_| program(&templates.concat(), 40, &mut simulation.rng)).collect()
}

/// The one shard that it is compared with compresses nothing.
#[test]
fn every_value_compressed() {
    const VALUES: &[&str] = &[
        "APPEND K the-same-words-again-and-the-same-words-again",
        "SETRANGE K 300 N",
        "HSET L N the-same-words-again-and-the-same-words-again",
        "HGETALL L",
        "HPEXPIRE L N FIELDS 1 N",
        "OBJECT ENCODING K",
        "LCS K K LEN",
        "MOVE K 1",
        "COPY K L DB 1 REPLACE",
        "RENAME L L",
        "CONFIG SET value-compression no; GET K; CONFIG SET value-compression yes",
    ];
    crate::on_machines(&crate::MACHINES[..3], |simulation| {
        simulation.force_compression();
        let kinds = [VALUES, VALUES, SINGLE, SPLIT, LOANS, WHOLE, TRANSACTIONS, SCRIPTS, DEADLINES];
        let programs = programs(simulation, 6, &kinds);
        check(simulation, &programs);
        assert!(simulation.server().trainer.change_count() > 3);
    });
}

#[test]
fn single_split_and_loan_commands() {
    for_each_simulation(|simulation| {
        let programs = programs(simulation, 6, &[SINGLE, SPLIT, LOANS, WHOLE, COUNTS, SETTINGS]);
        check(simulation, &programs);
    });
}

#[test]
fn transactions_scripts_and_deadlines() {
    for_each_simulation(|simulation| {
        let programs =
            programs(simulation, 6, &[SINGLE, SPLIT, TRANSACTIONS, SCRIPTS, DEADLINES, SETTINGS]);
        check(simulation, &programs);
    });
}

#[test]
fn offloaded_commands_take_effect_at_one_position() {
    on_machines(&MACHINES[..3], |simulation| {
        let others = [SINGLE, SPLIT, LOANS, WHOLE, SETTINGS, DEADLINES].concat();
        let programs = programs(simulation, 6, &[OFFLOADED, OFFLOADED, &others]);
        check(simulation, &programs);
        let counts = simulation.server().traffic().map(|it| it.offloaded_commands.get());
        assert!(counts.sum::<u64>() > 20);
    });
}

#[test]
fn messages_and_invalidations_among_replies() {
    for_each_simulation(|simulation| {
        let mut all = programs(simulation, 3, &[SINGLE, SPLIT, LOANS, MESSAGES, BATCHES, SCRIPTS]);
        for listener in
            programs(simulation, 3, &[SINGLE, SPLIT, MESSAGES, LISTENING, &OFFLOADED[..4]])
        {
            let opening = ["HELLO 3", "CONFIG SET notify-keyspace-events KEA"].map(String::from);
            all.push([&["CLIENT REPLY SKIP".to_owned()], &opening[..], &listener].concat());
        }
        check(simulation, &all);
    });
}

/// Any round that holds up the frontier is soon late, so what is for other connections passes it.
#[test]
fn messages_and_answers_that_overtake_a_late_round() {
    const NEWS: &[&str] = &[
        "PUBLISH news N",
        "RPUSH L N",
        r#"EVAL "return redis.call('publish','news',redis.call('exists',KEYS[1]))" 1 K"#,
    ];
    on_machines(&[2, 3, 4, 5, 6, 7, 8, 9].map(|shards| (shards, 1024)), |simulation| {
        simulation.step_max_us = 500;
        let mut all = programs(simulation, 10, &[&SINGLE[..3], &SCRIPTS[..1], NEWS]);
        for (topics, templates) in [
            ("news", &["PING"][..]),
            ("news", &["GET K", "BLPOP L 0"]),
            ("news __keyevent@0__:set", &["PING"]),
            ("news", &["CLIENT TRACKING ON; GET K"]),
            ("none", &["BLPOP L 0"]),
        ] {
            let opening = format!("CLIENT REPLY SKIP; HELLO 3; SUBSCRIBE {topics}");
            let opening = [&*format!("{opening}; CONFIG SET notify-keyspace-events E$")];
            let rng = &mut simulation.rng;
            all.push([program(&opening, 1, rng), program(templates, 8, rng)].concat());
        }
        check(simulation, &all);
    });
}

#[test]
fn waiters_are_served_right_after_the_write() {
    for_each_simulation(|simulation| {
        let feeds = [
            "RPUSH L N N",
            "MULTI; RPUSH L N; RPUSH L N; LLEN L; EXEC",
            "LMOVE L L LEFT LEFT",
            "RENAME L L",
            r#"EVAL "return redis.call('rpush',KEYS[1],1)" 1 L"#,
            "SORT L STORE L",
            "LPOP L",
            "LLEN L",
        ];
        let takes = ["BLPOP L 0", "BLPOP L L L 0", "BLMOVE L L LEFT RIGHT 0", "LLEN L"];
        let mut all = programs(simulation, 3, &[&feeds]);
        all.extend(programs(simulation, 5, &[&takes]));
        check(simulation, &all);
    });
}
