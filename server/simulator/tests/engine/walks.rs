//! Walks that take many slices, with other clients' commands in between.

use std::time::Duration;

use rondo_simulator::{Simulation, Socket};

use crate::{ask, frames, on_machines, play, program, replies};

fn populate(simulation: &mut Simulation, count: usize) {
    for first in (0..count).step_by(1000) {
        let pairs = String::from_iter((first..first + 1000).map(|n| format!(" K{n} v")));
        ask(simulation, &format!("MSET{pairs}"));
    }
}

#[test]
fn prefixes_are_counted_exactly_while_keys_and_declarations_change() {
    let declaring = ["PREFIX SET K", "PREFIX SET K LIMIT 1gb", "PREFIX DEL K"];
    let changing = ["DEL K", "APPEND K N", "RENAME K L", "MOVE K 1", "SWAPDB 0 1", "PEXPIRE K N"];
    on_machines(&[(2, 4)], |simulation| {
        populate(simulation, 4000);
        let mut programs = [&declaring[..], &declaring, &changing, &changing]
            .map(|templates| program(templates, 3 * templates.len(), &mut simulation.rng));
        programs[0].extend(["PREFIX SET K", "PREFIX STATS K"].map(String::from));
        programs[1].push("PREFIX SET L".into());
        play(simulation, &programs);
        simulation.server().auditor.get_or_init(|| {
            Box::new(|_, shard| {
                assert!(shard.databases.are_prefixes_counted());
                shard.databases.iter().for_each(|(_, keyspace)| keyspace.audit());
            })
        });
        ask(simulation, "DBSIZE");
    });
}

/// Starts a removal, and pauses writes while it has keys left. Returns how many those are.
fn pause_removal(simulation: &mut Simulation, pause_ms: u64) -> (Socket, Socket, i64) {
    populate(simulation, 8000);
    let [remover, other] = [(); 2].map(|()| simulation.connect());
    simulation.write(remover, &frames(&["UNLINK.MATCH K*".into()]));
    while simulation.server().blocked_clients.get() == 0 {
        simulation.step();
    }
    simulation.write(other, &frames(&[format!("CLIENT PAUSE {pause_ms} WRITE")]));
    (remover, other, call(simulation, other, "DBSIZE"))
}

/// Waits for an integer, without letting the timers run out as settling does.
fn call(simulation: &mut Simulation, socket: Socket, line: &str) -> i64 {
    simulation.write(socket, &frames(&[line.into()]));
    loop {
        simulation.step();
        if let Some(reply) = replies(simulation, socket).pop().filter(|it| it.to_string() != "+OK")
        {
            return reply.integer();
        }
    }
}

#[test]
fn a_pause_holds_a_removal_half_way() {
    on_machines(&[(2, 1024)], |simulation| {
        let (remover, other, left_count) = pause_removal(simulation, 1000);
        assert!(left_count > 0);
        simulation.let_pass(Duration::from_millis(100));
        (0..2000).for_each(|_| _ = simulation.step());
        assert_eq!(call(simulation, other, "DBSIZE"), left_count);
        simulation.let_pass(Duration::from_secs(1));
        simulation.settle();
        assert_eq!(replies(simulation, remover)[0].integer(), 8000);
    });
}

#[test]
fn a_removal_ends_when_its_user_loses_the_right() {
    on_machines(&[(2, 1024)], |simulation| {
        let (remover, other, left_count) = pause_removal(simulation, 1000);
        simulation.write(other, &frames(&["ACL SETUSER default -@write".into()]));
        assert_eq!(call(simulation, other, "DBSIZE"), left_count);
        simulation.settle();
        assert!(replies(simulation, remover)[0].to_string().starts_with("-NOPERM"));
        assert_eq!(ask(simulation, "DBSIZE").integer(), left_count);
    });
}
