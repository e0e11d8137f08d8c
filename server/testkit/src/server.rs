//! Server processes that live as long as a test.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use crate::{Client, wait_until};

const LOG_FILE: &str = "server.log";

/// A free loopback port that stays reserved until this is dropped.
///
/// The socket is bound but never listens. The kernel then gives the port to nobody who asks for a
/// free one, while a server that names it, with `SO_REUSEADDR`, can still listen there.
pub struct Port(Socket);

impl Port {
    pub fn reserve() -> Port {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).expect("a socket should open");
        socket.set_reuse_address(true).expect("a new socket should take the option");
        let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        socket.bind(&any_port.into()).expect("a loopback port should be free");
        Port(socket)
    }

    pub fn number(&self) -> u16 {
        let address = self.0.local_addr().ok().and_then(|address| address.as_socket());
        address.expect("the socket is bound").port()
    }
}

/// A server on a port and in a directory of its own, with `DEBUG` enabled. Dropping it kills it.
pub struct Server {
    process: Child,
    port: Port,
    dir: TempDir,
}

impl Server {
    /// Starts Rondo and waits until it listens.
    #[track_caller]
    pub fn start(binary: impl AsRef<Path>, shards: usize, extra_args: &[&str]) -> Server {
        Server::from_command(Server::command(binary, shards), extra_args)
    }

    /// The command for Rondo, on the back end that `RONDO_IO_BACKEND` names, or else `auto`.
    pub fn command(binary: impl AsRef<Path>, shards: usize) -> Command {
        let backend = std::env::var_os("RONDO_IO_BACKEND").unwrap_or_else(|| "auto".into());
        let mut command = Command::new(binary.as_ref());
        command.args(["--shards", &shards.to_string(), "--io-backend"]).arg(backend);
        command
    }

    /// Starts the real Redis that `scripts/install-peers` installs.
    #[track_caller]
    pub fn redis(extra_args: &[&str]) -> Server {
        Server::from_command(Command::new(Server::peer("redis/bin/redis-server")), extra_args)
    }

    /// Starts the real Valkey that `scripts/install-peers` installs.
    #[track_caller]
    pub fn valkey(extra_args: &[&str]) -> Server {
        Server::from_command(Command::new(Server::peer("valkey/bin/valkey-server")), extra_args)
    }

    /// Where one of the peers' programs is, such as `redis/bin/redis-cli`.
    #[track_caller]
    pub fn peer(program: &str) -> PathBuf {
        let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/peers");
        let path = std::env::var_os("RONDO_PEERS").map_or_else(default, Into::into).join(program);
        assert!(path.exists(), "{} is missing: run scripts/install-peers", path.display());
        path
    }

    /// Starts any command that takes the directives of `redis-server` after its own arguments.
    #[track_caller]
    pub fn from_command(command: Command, extra_args: &[&str]) -> Server {
        let mut server = Server::spawn(command, extra_args);
        server.wait_until_ready();
        server
    }

    /// Like [`Server::from_command`], without waiting until it is ready.
    #[track_caller]
    pub fn spawn(command: Command, extra_args: &[&str]) -> Server {
        let port = Port::reserve();
        let dir = TempDir::new().expect("a temporary directory should be made");
        Server { process: Server::launch(command, &port, &dir, extra_args), port, dir }
    }

    /// Kills the server if it runs, and starts `command` on the same port and directory.
    #[track_caller]
    pub fn restart(&mut self, command: Command, extra_args: &[&str]) {
        self.respawn(command, extra_args);
        self.wait_until_ready();
    }

    /// Like [`Server::restart`], without waiting until it is ready.
    #[track_caller]
    pub fn respawn(&mut self, command: Command, extra_args: &[&str]) {
        self.kill();
        self.process = Server::launch(command, &self.port, &self.dir, extra_args);
    }

    /// Its port stays reserved.
    pub fn kill(&mut self) {
        // Both fail only if the process is already gone.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    /// The log tells without a connection, which would show in the server's statistics.
    #[track_caller]
    fn wait_until_ready(&mut self) {
        wait_until(|| {
            assert_eq!(self.exit_status(), None, "the server ended before it was ready");
            self.log().contains("Ready to accept connections")
        });
    }

    #[track_caller]
    fn launch(mut command: Command, port: &Port, dir: &TempDir, extra_args: &[&str]) -> Child {
        let log = File::create(dir.path().join(LOG_FILE)).expect("the log should be made");
        command
            .args(["--bind", "127.0.0.1", "--port", &port.number().to_string(), "--save", ""])
            .args(["--enable-debug-command", "local", "--dir"])
            .arg(dir.path())
            .args(extra_args)
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("the log should be shared"))
            .stderr(log)
            .spawn()
            .expect("the server should start")
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port()).expect("the server should accept a connection")
    }

    /// A client that has switched to RESP3.
    #[track_caller]
    pub fn resp3_client(&self) -> Client {
        let mut client = self.client();
        assert_eq!(client.call("HELLO 3").field("proto").integer(), 3);
        client
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    /// All that the server has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join(LOG_FILE)).unwrap_or_default()).into()
    }

    /// Sends a signal, named as in `SIGTERM`.
    #[track_caller]
    pub fn signal(&self, name: &str) {
        let signal: Signal = name.parse().expect("the signal should exist");
        kill(Pid::from_raw(self.process_id() as i32), signal).expect("the server should be there");
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until(|| self.exit_status().is_some());
        self.exit_status().expect("the server has ended")
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.try_wait().expect("the server is a child of this process")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("The log of the server on port {}:\n{}", self.port(), self.log());
        }
    }
}

/// Runs a server that must refuse to start, and returns all that it printed.
#[track_caller]
pub fn startup_error(command: Command, extra_args: &[&str]) -> String {
    let mut server = Server::spawn(command, extra_args);
    assert_eq!(server.wait_for_exit().code(), Some(1));
    server.log()
}

/// Runs `test` on a new server with one shard, and again on one with five.
#[track_caller]
pub fn on_shard_counts(binary: impl AsRef<Path>, extra_args: &[&str], test: impl Fn(&Server)) {
    for shards in [1, 5] {
        test(&Server::start(&binary, shards, extra_args));
    }
}
