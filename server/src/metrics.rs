//! Prometheus metrics and health checks over HTTP, on threads that no busy core can hold up.
//!
//! What needs the shards is fetched by a task in the sequence. While that is late, the answer has
//! the process's own figures and the last that the shards gave.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rondo_admin::{metrics, readiness};
use rondo_config::Config;
use rondo_engine::{AllShards, Server, Task};

use crate::error::Error;
use crate::threads::spawn;

/// The threads for each address. A client that stalls holds one of them for [`PEER_TIMEOUT`].
const THREAD_COUNT: usize = 4;
const PEER_TIMEOUT: Duration = Duration::from_secs(2);
const SHARD_TIMEOUT: Duration = Duration::from_millis(500);
/// The wait after a failed accept, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const HEAD_BYTES_MAX: usize = 8192;
const POISONED: &str = "a panic ends the process";

pub fn listen(config: &Config) -> Result<Vec<TcpListener>, Error> {
    let (port, hosts) = (config.metrics_port, config.metrics_bind.iter());
    let bind = |host: &String| {
        let listener = TcpListener::bind((host.as_str(), port));
        listener.map_err(Error::doing(&format!("serve metrics on {host}, port {port}")))
    };
    hosts.filter(|_| port != 0).map(bind).collect()
}

pub fn start(listeners: Vec<TcpListener>, server: &Arc<Server>) -> Result<(), Error> {
    let format_later = |cx: &mut AllShards| Some(Arc::new(LazyLock::new(metrics::of_shards(cx))));
    let source = Arc::new(MetricsSource {
        server: Arc::clone(server),
        metrics: ShardQuery::new(format_later),
        obstacle: ShardQuery::new(|cx| readiness::obstacle(cx)),
    });
    for listener in listeners.into_iter().map(Arc::new) {
        for _ in 0..THREAD_COUNT {
            let (listener, source) = (Arc::clone(&listener), Arc::clone(&source));
            spawn("metrics".to_owned(), move || {
                for stream in listener.incoming() {
                    match stream.map(|stream| serve(stream, &source)) {
                        Ok(Ok(())) => {}
                        Ok(Err(error)) => log::debug!("A request for metrics failed: {error}"),
                        Err(_) => thread::sleep(ACCEPT_PAUSE),
                    }
                }
            })?;
        }
    }
    Ok(())
}

/// The text is made by the first thread that needs it, and not by the core that holds the shards.
type LazyText = LazyLock<String, Box<dyn FnOnce() -> String + Send>>;

struct MetricsSource {
    server: Arc<Server>,
    metrics: Arc<ShardQuery<Option<Arc<LazyText>>>>,
    obstacle: Arc<ShardQuery<Option<&'static str>>>,
}

/// Something that is read from the shards, and their last answer.
struct ShardQuery<T> {
    read: fn(&mut AllShards) -> T,
    answer: Mutex<ShardAnswer<T>>,
    answered: Condvar,
}

#[derive(Clone, Default)]
struct ShardAnswer<T> {
    value: T,
    /// A newer answer has been asked for and has not come. Only one such task is ever queued.
    is_late: bool,
}

impl<T: Clone + Default + Send + 'static> ShardQuery<T> {
    fn new(read: fn(&mut AllShards) -> T) -> Arc<Self> {
        Arc::new(ShardQuery { read, answer: Mutex::default(), answered: Condvar::new() })
    }

    fn ask(self: &Arc<Self>, server: &Server) -> ShardAnswer<T> {
        let mut answer = self.answer.lock().expect(POISONED);
        if !std::mem::replace(&mut answer.is_late, true) {
            let query = Arc::clone(self);
            server.submit(Task::with_all_shards(server, move |cx| {
                let answer = ShardAnswer { value: (query.read)(cx), is_late: false };
                *query.answer.lock().expect(POISONED) = answer;
                query.answered.notify_all();
            }));
        }
        let waited =
            self.answered.wait_timeout_while(answer, SHARD_TIMEOUT, |answer| answer.is_late);
        waited.expect(POISONED).0.clone()
    }
}

fn serve(mut stream: TcpStream, source: &MetricsSource) -> io::Result<()> {
    let head = read_head(&mut stream)?;
    let mut words = head.split(' ');
    let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let (status, body) = match method {
        "GET" | "HEAD" => page(target.split('?').next().unwrap_or_default(), source),
        _ => ("405 Method Not Allowed", "Only GET and HEAD are served.\n".to_owned()),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Allow: GET, HEAD\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if method == "HEAD" { "" } else { &body }
    );
    stream.set_write_timeout(Some(PEER_TIMEOUT))?;
    stream.write_all(response.as_bytes())
}

/// Reads up to the empty line that ends a request's headers.
fn read_head(stream: &mut TcpStream) -> io::Result<String> {
    let deadline = Instant::now() + PEER_TIMEOUT;
    let (mut buffer, mut len) = ([0; HEAD_BYTES_MAX], 0);
    loop {
        // A timeout of zero is an error, and so is a full buffer.
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        match stream.read(&mut buffer[len..])? {
            0 => return Err(io::ErrorKind::InvalidData.into()),
            count => len += count,
        }
        let head = String::from_utf8_lossy(&buffer[..len]);
        if head.contains("\n\r\n") || head.contains("\n\n") {
            return Ok(head.into());
        }
    }
}

fn page(path: &str, source: &MetricsSource) -> (&'static str, String) {
    const OK: &str = "200 OK";
    const UNAVAILABLE: &str = "503 Service Unavailable";
    match path {
        "/metrics" => {
            let ShardAnswer { value, is_late } = source.metrics.ask(&source.server);
            let of_shards = value.as_ref().map_or("", |text| text.as_str());
            (OK, metrics::of_process(&source.server, !is_late) + of_shards)
        }
        "/health" => (OK, "alive\n".to_owned()),
        "/ready" => match source.obstacle.ask(&source.server) {
            ShardAnswer { is_late: true, .. } => (UNAVAILABLE, "busy\n".to_owned()),
            ShardAnswer { value: Some(reason), .. } => (UNAVAILABLE, format!("{reason}\n")),
            _ => (OK, "ready\n".to_owned()),
        },
        _ => ("404 Not Found", "The pages are /metrics, /health and /ready.\n".to_owned()),
    }
}
