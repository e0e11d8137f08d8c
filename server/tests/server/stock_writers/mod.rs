//! redis-py and ioredis, which write while a test stops servers, and then check what was
//! acknowledged.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use crate::libraries::clients_folder;

const PROGRAMS: [(&str, &str, &str); 2] = [
    ("python/bin/python", "-c", include_str!("write.py")),
    ("bin/node", "-e", include_str!("write.js")),
];

pub struct StockWriters([Child; 2]);

impl StockWriters {
    /// The ports are a cluster's, or with a password those of the Sentinels of `main`.
    pub fn start(ports: impl IntoIterator<Item = u16>, password: Option<&str>) -> StockWriters {
        let ports = Vec::from_iter(ports.into_iter().map(|port| port.to_string())).join(" ");
        let mut writers = StockWriters(PROGRAMS.map(|(interpreter, option, source)| {
            Command::new(clients_folder().join(interpreter))
                .args([option, source])
                .env("PORTS", &ports)
                .envs(password.map(|password| ("SENTINEL_PASSWORD", password)))
                .current_dir(clients_folder())
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .expect("scripts/install-clients should have been run")
        }));
        writers.await_more();
        writers
    }

    /// Waits until each has had some more writes acknowledged, on every master.
    #[track_caller]
    pub fn await_more(&mut self) {
        self.ask("more", "written");
    }

    /// Ends the writes, and has each read back all that were acknowledged.
    #[track_caller]
    pub fn check(mut self) {
        self.ask("check", "lost 0");
    }

    #[track_caller]
    fn ask(&mut self, request: &str, expected: &str) {
        for writer in &mut self.0 {
            writeln!(writer.stdin.as_mut().unwrap(), "{request}").unwrap();
        }
        for writer in &mut self.0 {
            let answer = BufReader::new(writer.stdout.as_mut().unwrap()).lines().next();
            assert_eq!(answer.expect("the writer has failed").unwrap(), expected);
        }
    }
}

impl Drop for StockWriters {
    fn drop(&mut self) {
        for writer in &mut self.0 {
            // Both fail only if the process is already gone.
            _ = writer.kill();
            _ = writer.wait();
        }
    }
}
