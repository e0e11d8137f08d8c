//! All features at once. Under each seed, clients write and wait under renamed commands, while an
//! operator pauses, saves and changes the role, the disk fails or stalls, and the wall clock steps.
//! Under even seeds every value is compressed, and dictionaries keep retiring.
//!
//! | To add | Edit |
//! |---|---|
//! | something that clients do | `requests.rs` |
//! | something that happens to the server | `EVENTS` in `events.rs` |
//! | a rule for replies or for the data | `history.rs` |
//!
//! `RONDO_SEEDS` sets how many seeds run, and `RONDO_FIRST_SEED` where they start. A seed fixes the
//! configuration, each client's requests and the order of the events. The persistence threads run
//! beside the seeded cores, so a rare failure may take a few tries to come again.

mod contents;
mod events;
mod history;
mod requests;
mod timers;
mod world;

use world::World;

const EVENT_COUNT: usize = 30;

#[test]
fn nothing_is_lost_or_wrong_whatever_happens_together() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first_seed: u64 = number("RONDO_FIRST_SEED", 0);
    for seed in first_seed..first_seed + number("RONDO_SEEDS", 3) {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..EVENT_COUNT {
            world.serve_clients();
            world.cause_event();
        }
        world.end_faults();
        world.await_replies();
        world.check_data();
        world.check_timers();
    }
}
