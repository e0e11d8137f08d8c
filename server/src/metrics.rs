//! Prometheus metrics and health checks over HTTP, on threads that no busy core can hold up.
//!
//! What needs the shards is fetched by a task in the sequence. While that is late, the answer has
//! the process's own figures and the last that the shards gave.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rondo_admin::{metrics, readiness};
use rondo_config::Config;
use rondo_engine::{Server, Task};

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
    let server = Arc::clone(server);
    let source =
        Arc::new(MetricsSource { server, report: Mutex::default(), answered: Condvar::new() });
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

struct MetricsSource {
    server: Arc<Server>,
    report: Mutex<ShardReport>,
    answered: Condvar,
}

/// The shards' last answer.
#[derive(Clone, Default)]
struct ShardReport {
    metrics: String,
    obstacle: Option<&'static str>,
    /// A newer report has been asked for and has not come. Only one such task is ever queued.
    is_late: bool,
}

impl MetricsSource {
    fn report(self: &Arc<Self>) -> ShardReport {
        let mut report = self.report.lock().expect(POISONED);
        if !std::mem::replace(&mut report.is_late, true) {
            let source = Arc::clone(self);
            self.server.submit(Task::with_all_shards(&self.server, move |cx| {
                let (metrics, obstacle) = (metrics::of_shards(cx), readiness::obstacle(cx));
                let report = ShardReport { metrics, obstacle, is_late: false };
                *source.report.lock().expect(POISONED) = report;
                source.answered.notify_all();
            }));
        }
        let waited =
            self.answered.wait_timeout_while(report, SHARD_TIMEOUT, |report| report.is_late);
        waited.expect(POISONED).0.clone()
    }
}

fn serve(mut stream: TcpStream, source: &Arc<MetricsSource>) -> io::Result<()> {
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

fn page(path: &str, source: &Arc<MetricsSource>) -> (&'static str, String) {
    const OK: &str = "200 OK";
    const UNAVAILABLE: &str = "503 Service Unavailable";
    match path {
        "/metrics" => {
            let report = source.report();
            (OK, metrics::of_process(&source.server, !report.is_late) + &report.metrics)
        }
        "/health" => (OK, "alive\n".to_owned()),
        "/ready" => match source.report() {
            ShardReport { is_late: true, .. } => (UNAVAILABLE, "busy\n".to_owned()),
            ShardReport { obstacle: Some(reason), .. } => (UNAVAILABLE, format!("{reason}\n")),
            _ => (OK, "ready\n".to_owned()),
        },
        _ => ("404 Not Found", "The pages are /metrics, /health and /ready.\n".to_owned()),
    }
}
