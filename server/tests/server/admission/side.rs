//! One of the two servers, and how it is brought into a state.

use std::fs;
use std::process::Command;

use rondo_admin::install_commands;

use super::{Staging, State};
use crate::support::*;

/// What `rename-command` adds to every name. A name that looks like `EVAL_RO` must not mislead.
const RENAMED_SUFFIX: &str = "_x9";

pub struct Side {
    pub state: State,
    pub is_renamed: bool,
    server: Server,

    arguments: Vec<String>,
    kind: Kind,
    operator: Client,
    /// The cluster bus, or the master that never answers.
    spare_port: Port,
}

impl Side {
    pub fn start(kind: Kind, state: State, is_renamed: bool) -> Side {
        let spare_port = Port::reserve();
        let mut arguments = Vec::from_iter(state.arguments.iter().map(|word| word.to_string()));
        if state.staging == Staging::Cluster {
            let bus_port = spare_port.number().to_string();
            arguments
                .extend(["--cluster-enabled", "yes", "--cluster-port", &bus_port].map(Into::into));
        }
        for name in shared_names().iter().filter(|name| is_renamed && can_rename(name.as_bytes())) {
            arguments.extend([
                "--rename-command".into(),
                name.to_string(),
                format!("{name}{RENAMED_SUFFIX}"),
            ]);
        }
        let server = kind.start(&Vec::from_iter(arguments.iter().map(String::as_str)));
        let operator = server.client();

        let mut side = Side { state, is_renamed, server, arguments, kind, operator, spare_port };
        side.order("ACL SETUSER app on nopass ~* &* +@all");
        side
    }

    /// A request, with its command under the name that it has here.
    pub fn spell(&self, line: &str) -> Vec<Vec<u8>> {
        let mut request = words(&line.replace("MASTER", &self.spare_port.number().to_string()));
        if self.is_renamed && can_rename(&request[0]) {
            request[0].extend(RENAMED_SUFFIX.as_bytes());
        }
        request
    }

    pub fn call(&self, client: &mut Client, line: &str) -> Frame {
        client.call_args(&self.spell(line))
    }

    /// Runs a command as the operator.
    #[track_caller]
    pub fn order(&mut self, line: &str) -> Frame {
        let request = self.spell(line);
        let reply = self.operator.call_args(&request);
        assert!(!matches!(reply, Frame::Error(_)), "{line}: {reply}");
        reply
    }

    pub fn bare_client(&self) -> Client {
        self.server.client()
    }

    pub fn client(&self) -> Client {
        let mut client = self.bare_client();
        self.state.session.iter().for_each(|line| _ = self.call(&mut client, line));
        client
    }

    /// Enters the state, and runs `feed` so that the waiters it wakes find the state in force.
    pub fn enter(&mut self, feed: &[String]) {
        let State { entry, staging, .. } = self.state;
        let mut together = Vec::from_iter(feed.iter().map(String::as_str));
        match staging {
            Staging::None => together.extend(entry),
            Staging::Lasting => entry.iter().for_each(|line| _ = self.order(line)),
            Staging::FailedSave => {
                fs::create_dir(self.server.dir().join("dump.rdb")).unwrap();
                entry.iter().for_each(|line| _ = self.order(line));
                return self.await_refusal("MISCONF");
            }
            Staging::BusyScript => {
                let request = encode(&self.spell("EVAL 'while true do end' 0"));
                self.operator.send_raw(request);
                return self.await_refusal("BUSY");
            }
            Staging::Loading => return self.restart_with_endless_load(),
            Staging::Cluster => return,
        }
        for line in [&["MULTI"], &together[..], &["EXEC"]].concat() {
            self.order(line);
        }
    }

    fn await_refusal(&self, code: &str) {
        wait_until(|| {
            let mut client = self.bare_client();
            self.call(&mut client, "PING").to_string().contains(code)
        });
    }

    /// Redis can be told to load slowly, and Rondo waits for a pipe that nobody opens.
    fn restart_with_endless_load(&mut self) {
        let path = self.server.dir().join("dump.rdb");
        let mut arguments = Vec::from_iter(self.arguments.clone());
        if self.kind == Kind::Redis {
            for line in ["CONFIG SET rdbcompression no", "DEBUG POPULATE 40000 key 1024", "SAVE"] {
                self.order(line);
            }
            let slowly = "--key-load-delay 1000 --loading-process-events-interval-bytes 1024";
            arguments.extend(slowly.split(' ').map(Into::into));
        } else {
            assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        }

        self.server
            .respawn(self.kind.command(), &Vec::from_iter(arguments.iter().map(String::as_str)));
        wait_until(|| Client::connect(self.server.port()).is_ok());

        self.await_refusal("LOADING");
    }
}

/// The rows of the command table that Redis has too.
pub fn shared_names() -> &'static [&'static str] {
    static NAMES: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| {
        let known = Server::redis(&[]).client().call("COMMAND LIST").texts();
        let names = install_commands().iter().map(|command| command.name);
        names.filter(|name| known.iter().any(|other| other == name)).collect()
    });
    &NAMES
}

/// Redis tells `XREAD` from `XREADGROUP` by the length of the name.
fn can_rename(name: &[u8]) -> bool {
    !name.contains(&b'|') && !name.to_ascii_lowercase().starts_with(b"xread")
}
