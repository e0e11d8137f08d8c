//! Server processes that live as long as a test.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rondo_harness::{READY_MESSAGE, ServerProcess};
use tempfile::TempDir;

use crate::{Client, Frame, PATIENCE, call_on, wait_until};

/// A free loopback port that stays reserved until this is dropped. A server can still listen there.
pub struct Port(rondo_harness::Port);

impl Port {
    pub fn reserve() -> Port {
        Port(rondo_harness::Port::reserve(0).expect("a loopback port should be free"))
    }

    pub fn number(&self) -> u16 {
        self.0.number
    }
}

/// A server on a port and in a directory of its own, with `DEBUG` enabled. Dropping it kills it.
pub struct Server(ServerProcess);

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
        let dir = TempDir::new().expect("a temporary directory should be made");
        let process =
            ServerProcess::spawn(command, Port::reserve().0, dir, &with_debug(extra_args));
        Server(process.expect("the server should start"))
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
        self.0.respawn(command, &with_debug(extra_args)).expect("the server should start");
    }

    /// Its port stays reserved.
    pub fn kill(&mut self) {
        self.0.kill();
    }

    #[track_caller]
    fn wait_until_ready(&mut self) {
        wait_until(|| self.0.has_logged(&[READY_MESSAGE]).expect("the server should get ready"));
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port()).expect("the server should accept a connection")
    }

    #[track_caller]
    pub fn clients<const N: usize>(&self) -> [Client; N] {
        std::array::from_fn(|_| self.client())
    }

    /// A client for each blocking command. They wait in this order, and no other client may wait.
    #[track_caller]
    pub fn blocked_clients<const N: usize>(&self, lines: [&str; N]) -> [Client; N] {
        let (mut observer, mut clients) = (self.client(), self.clients());
        for (index, line) in lines.iter().enumerate() {
            clients[index].send(line);
            observer.await_info("blocked_clients", index + 1);
        }
        clients
    }

    /// One command on a new connection to a server that was started with `--unixsocket socket`.
    /// That needs no TLS, and reaches any network namespace.
    pub fn call_by_socket(&self, password: Option<&str>, line: &str) -> io::Result<Frame> {
        let mut stream = UnixStream::connect(self.dir().join("socket"))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        if let Some(password) = password {
            call_on(&mut stream, &format!("AUTH {password}"))?;
        }
        call_on(&mut stream, line)
    }

    /// A client that has switched to RESP3.
    #[track_caller]
    pub fn resp3_client(&self) -> Client {
        let mut client = self.client();
        assert_eq!(client.call("HELLO 3").field("proto").integer(), 3);
        client
    }

    pub fn port(&self) -> u16 {
        self.0.port.number
    }

    pub fn dir(&self) -> &Path {
        self.0.dir.path()
    }

    pub fn process_id(&self) -> u32 {
        self.0.child.id()
    }

    /// All that the server has printed.
    pub fn log(&self) -> String {
        self.0.log()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        wait_until(|| self.log().contains(text));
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
        self.0.child.try_wait().expect("the server is a child of this process")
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

fn with_debug<'a>(extra_args: &[&'a str]) -> Vec<&'a str> {
    [&["--enable-debug-command", "local"], extra_args].concat()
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
