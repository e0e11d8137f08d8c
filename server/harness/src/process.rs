//! A server's process, with a loopback port, a folder and a log of its own.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

const LOG_FILE: &str = "server.log";

/// Waiting for this in the log needs no connection, which would show in the server's statistics.
pub const READY_MESSAGE: &str = "Ready to accept connections";

/// A loopback port that stays reserved until this is dropped.
///
/// The socket is bound but never listens. The kernel then gives the port to nobody who asks for a
/// free one, while a server that names it, with `SO_REUSEADDR`, can still listen there.
pub struct Port {
    pub number: u16,
    _socket: Socket,
}

impl Port {
    /// With `number` 0 the kernel chooses a free port.
    pub fn reserve(number: u16) -> io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, number)).into())?;
        let address = socket.local_addr()?.as_socket().expect("the socket is IPv4");
        Ok(Self { number: address.port(), _socket: socket })
    }
}

/// Dropping it kills the server and removes its folder.
pub struct ServerProcess {
    pub child: Child,
    pub port: Port,
    pub dir: TempDir,
}

impl ServerProcess {
    /// Runs a command that takes the directives of `redis-server` after its own arguments.
    /// Snapshots are off unless `directives` turn them on.
    pub fn spawn(
        command: Command,
        port: Port,
        dir: TempDir,
        directives: &[impl AsRef<OsStr>],
    ) -> Result<Self> {
        Ok(Self { child: launch(command, port.number, dir.path(), directives)?, port, dir })
    }

    /// Kills the server if it runs, and starts `command` on the same port and folder.
    pub fn respawn(&mut self, command: Command, directives: &[impl AsRef<OsStr>]) -> Result<()> {
        self.kill();
        self.child = launch(command, self.port.number, self.dir.path(), directives)?;
        Ok(())
    }

    pub fn kill(&mut self) {
        // Both fail only if the process is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// All that the server has printed.
    pub fn log(&self) -> String {
        let bytes = fs::read(self.dir.path().join(LOG_FILE)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into()
    }

    /// Whether the log has one of `messages`. It fails if the server has ended, to end any wait.
    pub fn has_logged(&mut self, messages: &[&str]) -> Result<bool> {
        ensure!(self.child.try_wait()?.is_none(), "the server has ended");
        let log = self.log();
        Ok(messages.iter().any(|message| log.contains(message)))
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.kill();
    }
}

fn launch(
    mut command: Command,
    port: u16,
    dir: &Path,
    directives: &[impl AsRef<OsStr>],
) -> Result<Child> {
    let log = File::create(dir.join(LOG_FILE))?;
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", "", "--dir"]);
    command.arg(dir).args(directives);
    spawn(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log))
}

/// Like [`Command::spawn`], with the program's name in the error.
pub fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))
}
