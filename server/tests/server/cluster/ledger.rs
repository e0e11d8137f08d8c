//! Clients that write to a cluster, follow its redirections, and record every acknowledged write.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use super::*;
use rondo_resp::slot::slot_of;

const WRITER_COUNT: usize = 3;

struct Router<'a> {
    ports: &'a [u16],
    clients: HashMap<u16, Client>,
    /// By hash tag.
    owners: HashMap<&'a str, u16>,
}

impl<'a> Router<'a> {
    fn new(ports: &'a [u16]) -> Self {
        Router { ports, clients: HashMap::new(), owners: HashMap::new() }
    }

    /// Sends `lines` until a node runs them, and returns the last reply. No error that is retried
    /// here may come from a command that has run.
    fn call(&mut self, tag: &'a str, lines: &[String]) -> Frame {
        let (start, mut asked_port) = (Instant::now(), None);
        for attempt in 0.. {
            let port = asked_port.unwrap_or(*self.owners.entry(tag).or_insert(self.ports[0]));
            let client = self.clients.entry(port).or_insert_with(|| Client::connect(port).unwrap());
            let asking = asked_port.take().map(|_| "ASKING");
            let mut replies =
                client.pipeline(asking.into_iter().chain(lines.iter().map(|it| &**it)));
            let Some(Frame::Error(error)) = replies.iter().find(|it| matches!(it, Frame::Error(_)))
            else {
                return replies.pop().unwrap();
            };
            assert!(start.elapsed() < PATIENCE, "{lines:?} still gets {error}");
            let target = || error.rsplit(':').next().unwrap().parse().unwrap();
            match error.split(' ').next().unwrap() {
                "MOVED" => _ = self.owners.insert(tag, target()),
                "ASK" => asked_port = Some(target()),
                "TRYAGAIN" => thread::sleep(Duration::from_millis(1)),
                "CLUSTERDOWN" => {
                    _ = self.owners.insert(tag, self.ports[attempt % self.ports.len()])
                }
                _ => panic!("{lines:?} got {error}"),
            }
        }
        unreachable!("the attempts do not end")
    }
}

/// A hash tag for each of these slots.
pub fn tags_of(slots: impl IntoIterator<Item = usize>) -> Vec<String> {
    let tag = |slot| (0..).map(|it: u32| it.to_string()).find(|it| slot_of(it.as_bytes()) == slot);
    slots.into_iter().filter_map(tag).collect()
}

/// How a test steers the writers.
#[derive(Default)]
pub struct Progress {
    write_count: AtomicUsize,
    is_over: AtomicBool,
    ended_count: AtomicUsize,
}

impl Progress {
    pub fn await_more(&self) {
        let wanted = self.write_count.load(Relaxed) + 100;
        wait_until(|| self.is_over.load(Relaxed) || self.write_count.load(Relaxed) >= wanted);
    }

    pub fn end_writes(&self) {
        self.is_over.store(true, Relaxed);
        wait_until(|| self.ended_count.load(Relaxed) == WRITER_COUNT);
    }
}

/// Runs `scene` while writers append to lists under `tags`, then checks that each list holds just
/// what was acknowledged, in order. Returns how many keys there are.
pub fn under_load(ports: &[u16], tags: &[String], scene: impl FnOnce(&Progress)) -> i64 {
    let progress = &Progress::default();
    let ledgers: Vec<_> = thread::scope(|scope| {
        let start = |writer| scope.spawn(move || write(writer, ports, tags, progress));
        let writers = Vec::from_iter((0..WRITER_COUNT).map(start));
        // The writers have to end even if the test fails.
        let stopper = scopeguard::guard((), |()| progress.is_over.store(true, Relaxed));
        progress.await_more();
        scene(progress);
        progress.await_more();
        drop(stopper);
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    let mut router = Router::new(ports);
    for ((tag, key), entries) in &ledgers {
        assert_eq!(&router.call(tag, &[format!("LRANGE {key} 0 -1")]).texts(), entries, "{key}");
    }
    ledgers.len() as i64
}

/// Plain commands, transactions and scripts take turns, and a reply must show all earlier writes.
fn write<'a>(
    writer: usize,
    ports: &'a [u16],
    tags: &'a [String],
    progress: &Progress,
) -> HashMap<(&'a str, String), Vec<String>> {
    let (mut router, mut ledger) = (Router::new(ports), HashMap::<_, Vec<_>>::new());
    let mut rng = fastrand::Rng::with_seed(writer as u64);
    for number in (0..).take_while(|_| !progress.is_over.load(Relaxed)) {
        let tag = tags[rng.usize(..tags.len())].as_str();
        let key = format!("{{{tag}}}{writer}:{}", rng.usize(..6));
        let push = format!("RPUSH {key} {number}");
        let lines = match number % 3 {
            0 => vec![push],
            1 => vec!["MULTI".into(), push, format!("LLEN {key}"), "EXEC".into()],
            _ => vec![format!(
                "EVAL \"return redis.call('rpush', KEYS[1], ARGV[1])\" 1 {key} {number}"
            )],
        };
        let len = match router.call(tag, &lines) {
            Frame::Array(replies) => replies[1].integer(),
            reply => reply.integer(),
        };
        let entries = ledger.entry((tag, key)).or_default();
        entries.push(number.to_string());
        assert_eq!(len, entries.len() as i64, "{lines:?}");
        progress.write_count.fetch_add(1, Relaxed);
    }
    progress.ended_count.fetch_add(1, Relaxed);
    ledger
}
