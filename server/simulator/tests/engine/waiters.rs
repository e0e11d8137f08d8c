//! Waiters that time out, hang up or come in crowds, where one shard's replies are no guide.

use rondo_simulator::Simulation;
use rondo_testkit::Frame;

use crate::{ask, fill, for_each_simulation, play, program, replies, send};

#[test]
fn no_element_is_lost_doubled_or_left_beside_a_waiter() {
    for_each_simulation(|simulation| {
        let takes =
            ["BLPOP L L L 0", "BLPOP L L 0.002", "BLMOVE L L LEFT RIGHT 0.002", "BLPOP L 0"];
        let mut programs: Vec<_> =
            (0..8).map(|_| program(&takes, 12, &mut simulation.rng)).collect();
        let pushes: Vec<_> =
            (0..60).map(|job| fill(&format!("RPUSH L job{job}"), &mut simulation.rng)).collect();
        programs.extend(pushes.chunks(20).map(<[String]>::to_vec));
        let sockets = play(simulation, &programs);

        let mut jobs = Vec::new();
        for (program, socket) in programs.iter().zip(sockets) {
            let replies = replies(simulation, socket);
            let popped = replies.iter().filter(|reply| matches!(reply, Frame::Array(_)));
            jobs.extend(popped.map(|reply| reply.items()[1].text()));
            if let Some(waiting) = program.get(replies.len()) {
                let lists = waiting.strip_prefix("BLPOP").and_then(|rest| rest.strip_suffix(" 0"));
                assert_eq!(
                    ask(simulation, &format!("EXISTS{}", lists.unwrap())).integer(),
                    0,
                    "{waiting}"
                );
            }
        }
        jobs.extend(
            (0..6).flat_map(|list| ask(simulation, &format!("LRANGE L{list} 0 -1")).texts()),
        );
        let mut pushed: Vec<_> = (0..60).map(|job| format!("job{job}")).collect();
        pushed.sort();
        jobs.sort();
        assert_eq!(jobs, pushed);
    });
}

#[test]
fn later_waiters_queue_behind_one_that_spans_shards_and_a_gone_one_takes_nothing() {
    for_each_simulation(|simulation| {
        let lines = ["BLPOP x jobs 0", "BLPOP y jobs z 0", "BLPOP jobs 0", "BLPOP jobs w 0"];
        let [gone, waiters @ ..] = lines.map(|line| send(simulation, line));
        simulation.cut(gone);
        simulation.settle();
        assert_eq!(ask(simulation, "RPUSH jobs 0 1 2 3").integer(), 4);
        for (job, socket) in waiters.into_iter().enumerate() {
            assert_eq!(replies(simulation, socket)[0].to_string(), format!("[jobs, {job}]"));
        }
        assert_eq!(ask(simulation, "LRANGE jobs 0 -1").to_string(), "[3]");
    });
}

#[test]
fn a_waiter_is_served_before_the_writer_can_ask_again() {
    for_each_simulation(|simulation| {
        send(simulation, "BLPOP a b c jobs 0");
        let writer = simulation.connect();
        simulation.write(writer, b"RPUSH jobs 1\r\n");
        while simulation.read(writer).is_empty() {
            simulation.step();
        }
        assert_eq!(ask(simulation, "LLEN jobs").integer(), 0);
    });
}

#[test]
fn a_waiter_is_not_overtaken_however_many_keys_have_been_waited_for() {
    let simulation = &mut Simulation::new(1, 5, 64);
    let patient = send(simulation, "BLPOP a b c early 0");
    for turn in 0..120 {
        let waiter = send(simulation, &format!("BLPOP high{turn} mid{turn} low{turn} 0"));
        let lines = [format!("RPUSH low{turn} job"), format!("LPOP low{turn}")];
        play(simulation, &[lines.to_vec()]);
        assert_eq!(replies(simulation, waiter)[0].to_string(), format!("[low{turn}, job]"));
    }
    play(simulation, &[vec!["RPUSH early job".into(), "LPOP early".into()]]);
    assert_eq!(replies(simulation, patient)[0].to_string(), "[early, job]");
}
