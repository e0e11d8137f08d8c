//! Records what concurrent clients see on five shards, and checks that one order of their
//! operations explains it all. The keys share one model: checked apart, they would hide a command
//! that takes effect on two shards at different times.

use std::sync::Barrier;
use std::sync::atomic::{AtomicI64, Ordering};

use crate::support::*;
use porcupine_rs::{Model, Operation, check_operations};

const KEYS: usize = 5;
const CLIENTS: u32 = 5;
const OPERATIONS_PER_CLIENT: i64 = 150;
const HISTORIES: u64 = 10;

type Values = [Option<i64>; KEYS];

/// The indexes are those of two different keys, and each number is written only once.
#[derive(Clone, Copy, Debug)]
enum Action {
    Get(usize),
    Set(usize, i64),
    GetAll,
    SetBoth(usize, usize, i64),
    SetBothIfAbsent(usize, usize, i64),
    DeleteBoth(usize, usize),
    Rename(usize, usize),
    /// Reads one key and writes the other, in a transaction that is split between the shards.
    GetAndSet(usize, usize, i64),
    /// Copies one key to the other, by a read under `WATCH` and a write in a transaction.
    WatchedCopy(usize, usize),
    /// By a script that declares its keys, or by one that does not.
    Swap(usize, usize, bool),
}

const SWAP: &str = "local x, y = redis.call('get', $1), redis.call('get', $2) \
    if x and y then redis.call('set', $1, y) redis.call('set', $2, x) end return {x, y}";

impl Action {
    fn random(rng: &mut fastrand::Rng, number: i64) -> Action {
        let first = rng.usize(..KEYS);
        let second = (first + rng.usize(1..KEYS)) % KEYS;
        match rng.u8(..13) {
            0 => Action::Get(first),
            1 => Action::Set(first, number),
            2..5 => Action::GetAll,
            5 | 6 => Action::SetBoth(first, second, number),
            7 => Action::SetBothIfAbsent(first, second, number),
            8 => Action::DeleteBoth(first, second),
            9 => Action::Rename(first, second),
            10 => Action::GetAndSet(first, second, number),
            11 => Action::WatchedCopy(first, second),
            _ => Action::Swap(first, second, rng.bool()),
        }
    }

    /// Returns the numbers in the reply, or nothing if a watched key stopped the transaction.
    fn perform(self, client: &mut Client) -> Option<Vec<Option<i64>>> {
        let reply = match self {
            Action::Get(a) => client.call(&format!("GET k{a}")),
            Action::Set(a, n) => client.call(&format!("SET k{a} {n} GET")),
            Action::GetAll => client.call("MGET k0 k1 k2 k3 k4"),
            Action::SetBoth(a, b, n) => client.call(&format!("MSET k{a} {n} k{b} {n}")),
            Action::SetBothIfAbsent(a, b, n) => client.call(&format!("MSETNX k{a} {n} k{b} {n}")),
            Action::DeleteBoth(a, b) => client.call(&format!("DEL k{a} k{b}")),
            Action::Rename(a, b) => client.call(&format!("RENAME k{a} k{b}")),
            Action::GetAndSet(a, b, n) => {
                transact(client, &[&format!("GET k{a}"), &format!("SET k{b} {n}")])?
            }
            Action::WatchedCopy(a, b) => {
                let value = client.pipeline([format!("WATCH k{a}"), format!("GET k{a}")]).remove(1);
                let write = match &value {
                    Frame::Null => format!("DEL k{b}"),
                    value => format!("SET k{b} {value}"),
                };
                transact(client, &[&write])?;
                value
            }
            Action::Swap(a, b, is_declared) => {
                let (table, count) = if is_declared { ("KEYS", 2) } else { ("ARGV", 0) };
                let script = SWAP
                    .replace("$1", &format!("{table}[1]"))
                    .replace("$2", &format!("{table}[2]"));
                client.call(&format!("EVAL \"{script}\" {count} k{a} k{b}"))
            }
        };
        Some(numbers(&reply))
    }

    /// What a server with one thread would do and answer.
    fn apply(self, values: &mut Values) -> Vec<Option<i64>> {
        let before = *values;
        let mut write = |keys: &[usize], value| keys.iter().for_each(|&key| values[key] = value);
        match self {
            Action::Get(a) => vec![before[a]],
            Action::GetAll => before.into(),
            Action::Set(a, n) => {
                write(&[a], Some(n));
                vec![before[a]]
            }
            Action::SetBoth(a, b, n) => {
                write(&[a, b], Some(n));
                vec![]
            }
            Action::SetBothIfAbsent(a, b, _) if before[a].or(before[b]).is_some() => vec![Some(0)],
            Action::SetBothIfAbsent(a, b, n) => {
                write(&[a, b], Some(n));
                vec![Some(1)]
            }
            Action::DeleteBoth(a, b) => {
                write(&[a, b], None);
                vec![Some(before[a].iter().chain(&before[b]).count() as i64)]
            }
            Action::Rename(a, _) if before[a].is_none() => vec![None],
            Action::Rename(a, b) => {
                write(&[a], None);
                write(&[b], before[a]);
                vec![]
            }
            Action::GetAndSet(a, b, n) => {
                write(&[b], Some(n));
                vec![before[a]]
            }
            Action::WatchedCopy(a, b) => {
                write(&[b], before[a]);
                vec![before[a]]
            }
            Action::Swap(a, b, _) => {
                if before[a].and(before[b]).is_some() {
                    values.swap(a, b);
                }
                vec![before[a], before[b]]
            }
        }
    }
}

fn transact(client: &mut Client, commands: &[&str]) -> Option<Frame> {
    let replies = client.pipeline([&["MULTI"], commands, &["EXEC"]].concat());
    replies.into_iter().next_back().filter(|reply| *reply != Frame::NullArray)
}

fn numbers(reply: &Frame) -> Vec<Option<i64>> {
    match reply {
        Frame::Array(items) => items.iter().flat_map(numbers).collect(),
        Frame::Status(_) => vec![],
        Frame::Null => vec![None],
        Frame::Error(error) if error == "ERR no such key" => vec![None],
        Frame::Integer(number) => vec![Some(*number)],
        text => vec![Some(text.text().parse().unwrap())],
    }
}

#[derive(Clone)]
struct Keyspace;

impl Model for Keyspace {
    type State = Values;
    type Op = (Action, Vec<Option<i64>>);
    type Metadata = ();

    fn init() -> Values {
        [None; KEYS]
    }

    fn step(values: &Values, (action, seen): &Self::Op) -> (bool, Values) {
        let mut values = *values;
        (action.apply(&mut values) == *seen, values)
    }
}

fn record_history(server: &Server, seed: u64) -> Vec<Operation<Keyspace>> {
    server.client().check("FLUSHALL", "+OK");
    let clock = AtomicI64::new(0);
    let tick = || clock.fetch_add(1, Ordering::SeqCst);
    let start = Barrier::new(CLIENTS as usize);
    let run_client = |id: u32| {
        let mut client = server.client();
        let mut rng = fastrand::Rng::with_seed(seed << 8 | u64::from(id));
        start.wait();
        Vec::from_iter((0..OPERATIONS_PER_CLIENT).filter_map(|_| {
            let call_time = tick();
            let action = Action::random(&mut rng, call_time);
            let op = (action, action.perform(&mut client)?);
            let return_time = tick();
            Some(Operation { client_id: Some(id), call_time, return_time, op, metadata: None })
        }))
    };
    in_parallel(CLIENTS as usize, |id| run_client(id as u32)).concat()
}

#[test]
fn concurrent_histories_are_linearizable() {
    let server = Server::start(BINARY, 5, &[]);
    for seed in 0..HISTORIES {
        let history = record_history(&server, seed);
        let lines = history.iter().map(|call| (call.call_time, call.return_time, &call.op));
        assert!(check_operations(&history), "no order explains {:?}", Vec::from_iter(lines));
    }
}

#[test]
fn the_model_refuses_half_of_a_write() {
    let is_explained = |second_seen| {
        let calls = [
            (0, 9, (Action::SetBoth(0, 1, 7), vec![])),
            (1, 2, (Action::Get(0), vec![Some(7)])),
            (3, 4, (Action::Get(1), vec![second_seen])),
        ];
        check_operations::<Keyspace>(&calls.map(|(call_time, return_time, op)| Operation {
            client_id: None,
            call_time,
            return_time,
            op,
            metadata: None,
        }))
    };
    assert!(is_explained(Some(7)));
    assert!(!is_explained(None));
}
