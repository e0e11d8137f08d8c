//! Running as a service: going into the background, the pid file, and telling a supervisor.

use std::fs::{self, File};
use std::io::{self, PipeWriter, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::{env, process};

use nix::sys::signal::{Signal, raise};
use nix::unistd::{self, ForkResult};
use rondo_config::{Config, Supervisor, given};

use crate::error::Error;

/// Where Redis puts it for a daemon that names none.
const DAEMON_PID_FILE: &str = "/var/run/redis.pid";

/// Dropping it removes the pid file.
pub struct Service {
    supervisor: Supervisor,
    /// The process that was started, which stays in the foreground until it hears from here.
    parent: Option<PipeWriter>,
    pid_file: Option<PathBuf>,
}

impl Service {
    /// Goes into the background if `config` says so. Call this before any thread is started.
    pub fn start(config: &Config) -> Result<Service, Error> {
        let supervisor = find_supervisor(config.supervised);
        let is_daemon = config.daemonize && supervisor == Supervisor::No;
        let parent = is_daemon.then(detach).transpose().map_err(Error::doing("daemonize"))?;
        Ok(Service { supervisor, parent, pid_file: None })
    }

    /// As in Redis, the server runs on without a pid file that it cannot write.
    pub fn write_pid_file(&mut self, config: &Config) {
        let default = self.parent.as_ref().map(|_| Path::new(DAEMON_PID_FILE));
        let Some(path) = given(&config.pidfile).or(default) else { return };
        match fs::write(path, format!("{}\n", process::id())) {
            Ok(()) => self.pid_file = Some(config.dir.join(path)),
            Err(error) => log::warn!("{}", Error::about("write the pid file", path)(error)),
        }
    }

    pub fn supervisor_name(&self) -> Option<&'static str> {
        match self.supervisor {
            Supervisor::Systemd => Some("systemd"),
            Supervisor::Upstart => Some("upstart"),
            Supervisor::No | Supervisor::Auto => None,
        }
    }

    pub fn announce_ready(&mut self) {
        let outcome = match self.supervisor {
            Supervisor::Systemd => notify_systemd("STATUS=Ready to accept connections\nREADY=1\n"),
            Supervisor::Upstart => raise(Signal::SIGSTOP).map_err(io::Error::from),
            _ => self.parent.take().map_or(Ok(()), release_parent),
        };
        if let Err(error) = outcome {
            log::warn!("Could not announce that the server is ready: {error}");
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // Neither failure can be helped on the way out.
        if self.supervisor == Supervisor::Systemd {
            let _ = notify_systemd("STOPPING=1\n");
        }
        if let Some(path) = &self.pid_file {
            let _ = fs::remove_file(path);
        }
        // The pipe stays open until the process ends, so that a waiting parent exits only after the
        // error is printed.
        std::mem::forget(self.parent.take());
    }
}

/// As sd_notify(3) specifies, a leading `@` names an abstract socket.
fn notify_systemd(message: &str) -> io::Result<()> {
    let name = env::var_os("NOTIFY_SOCKET").unwrap_or_default();
    let address = match name.as_bytes() {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name),
        _ => SocketAddr::from_pathname(&name),
    };
    UnixDatagram::unbound()?.send_to_addr(message.as_bytes(), &address?).map(drop)
}

/// A supervisor counts only if it left its mark in the environment.
fn find_supervisor(wanted: Supervisor) -> Supervisor {
    let marks = [(Supervisor::Systemd, "NOTIFY_SOCKET"), (Supervisor::Upstart, "UPSTART_JOB")];
    for (supervisor, variable) in marks {
        let is_present = env::var_os(variable).is_some();
        if is_present && (wanted == supervisor || wanted == Supervisor::Auto) {
            return supervisor;
        } else if wanted == supervisor {
            log::warn!("Running unsupervised, since {variable} is not set");
        }
    }
    Supervisor::No
}

/// Returns in a child. The parent exits once the child is ready or has failed, so that its status
/// and its terminal show an error at startup.
fn detach() -> io::Result<PipeWriter> {
    let (mut from_child, to_parent) = io::pipe()?;
    if fork()?.is_parent() {
        drop(to_parent);
        process::exit(from_child.read_exact(&mut [0]).is_err().into());
    }
    unistd::setsid()?;
    Ok(to_parent)
}

fn release_parent(mut parent: PipeWriter) -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    unistd::dup2_stdin(&null)?;
    unistd::dup2_stdout(&null)?;
    unistd::dup2_stderr(&null)?;
    parent.write_all(&[0])
}

/// Only for startup, before any thread is started.
#[allow(unsafe_code)]
pub fn fork() -> nix::Result<ForkResult> {
    // SAFETY: the process has one thread, so the child finds no lock held.
    unsafe { unistd::fork() }
}
