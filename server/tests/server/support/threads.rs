//! Clients that run at the same time as each other, or as the test.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread;

use rondo_testkit::{Frame, Server, wait_until};

/// Runs `work` for each index on a thread of its own, and returns the results in order.
pub fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..count).map(|index| scope.spawn(move || work(index))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Runs `scene` while a client repeats `line`, whose replies must count up from 1. The client goes
/// to the other server on each `refusal`. `scene` gets a function that waits for some more writes.
/// Returns the last count.
pub fn while_counting(
    pair: [&Server; 2],
    line: &str,
    refusal: &str,
    scene: impl FnOnce(&dyn Fn(i64)),
) -> i64 {
    let (count, is_over) = (AtomicI64::new(0), AtomicBool::new(false));
    let write = || {
        let mut clients = pair.map(Server::client);
        while !is_over.load(SeqCst) {
            match clients[0].call(line) {
                Frame::Integer(new) => assert_eq!(new, count.fetch_add(1, SeqCst) + 1),
                Frame::Error(error) if error.starts_with(refusal) => clients.swap(0, 1),
                other => panic!("a write got {other}"),
            }
        }
    };
    thread::scope(|scope| {
        let writer = scope.spawn(write);
        // The scope waits for the writer, so that has to stop after a panic too.
        scopeguard::defer!(is_over.store(true, SeqCst));
        scene(&|more| {
            let goal = count.load(SeqCst) + more;
            wait_until(|| count.load(SeqCst) > goal || writer.is_finished());
        });
    });
    count.into_inner()
}
