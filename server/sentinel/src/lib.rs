//! Sentinel: watches masters and their replicas, and agrees with other Sentinels on a failover.
//!
//! A [`Sentinel`] is a state machine. It is told what happened on its sockets and when to look at
//! its timers, and it reaches the world only through a [`Host`].

#![forbid(unsafe_code)]

mod address;
mod client;
mod commands;
mod error;
pub mod file;
mod group;
mod hello;
mod host;
mod instance;
mod link;
mod local;
mod options;
mod report;
mod scripts;
mod text;
mod timing;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

pub use error::{Error, StartError};
pub use host::{Endpoints, Host, Level, ScriptExit, Setup, SocketId};

use crate::group::MasterGroup;
use crate::hello::Hello;
use crate::local::LocalSentinel;

pub struct Sentinel {
    groups: BTreeMap<String, MasterGroup>,
    local: LocalSentinel,
    next_tick_ms: u64,
    is_save_failing: bool,
}

impl Sentinel {
    /// Takes its state from the `sentinel` lines of `file`, and proves that it can save it.
    pub fn new(file: &[u8], setup: Setup, host: Box<dyn Host>) -> Result<Sentinel, StartError> {
        let local = LocalSentinel::new(setup, host);
        let mut sentinel =
            Sentinel { groups: BTreeMap::new(), local, next_tick_ms: 0, is_save_failing: false };
        sentinel.load(file)?;
        sentinel.write_state()?;
        let local = &mut sentinel.local;
        local.host.log(Level::Notice, &format!("Sentinel ID is {}", local.id));
        sentinel.groups.values().for_each(|group| group.announce_monitoring(local));
        Ok(sentinel)
    }

    /// Does what is due, and says how soon to call it again. Only this makes connections, so no
    /// socket's id is reused while a batch of events is being told.
    pub fn tick(&mut self) -> Duration {
        self.local.read_clock();
        if self.local.now_ms >= self.next_tick_ms {
            // Uneven ticks keep Sentinels that started together from starting an election together.
            self.next_tick_ms = self.local.now_ms + self.local.random.u64(50..=100);
            self.local.end_tilt_if_due();
            self.groups.values_mut().for_each(|group| group.tick(&mut self.local));
            self.local.run_scripts();
            self.save_and_advance();
        }
        Duration::from_millis(self.next_tick_ms - self.local.now_ms)
    }

    pub fn opened(&mut self, socket: SocketId, endpoints: Endpoints) {
        self.local.read_clock();
        self.local.accept_client(socket, endpoints);
    }

    pub fn received(&mut self, socket: SocketId, bytes: &[u8]) {
        self.local.read_clock();
        if let Some(group) = self.local.group_of(socket, &mut self.groups) {
            for message in group.receive(&mut self.local, socket, bytes) {
                self.handle_hello(&message);
            }
        } else {
            self.serve(socket, bytes);
        }
        // A failing disk is tried once a tick, not once a message.
        if !self.is_save_failing {
            self.save_and_advance();
        }
    }

    /// The kernel took this many more bytes of what the socket was given.
    pub fn sent(&mut self, socket: SocketId, byte_count: usize) {
        self.local.note_sent(socket, byte_count);
    }

    /// The peer will send no more. A client still gets the replies that it has asked for.
    pub fn ended(&mut self, socket: SocketId) {
        if self.local.clients.contains_key(&socket) {
            self.local.close_when_sent(socket);
        } else {
            self.failed(socket);
        }
    }

    pub fn failed(&mut self, socket: SocketId) {
        match self.local.group_of(socket, &mut self.groups) {
            Some(group) => group.lose_link(&mut self.local, socket),
            None => self.local.drop_client(socket),
        }
    }

    /// Whether a client has asked for `SHUTDOWN`.
    pub fn is_stopping(&self) -> bool {
        self.local.is_stopping
    }

    fn handle_hello(&mut self, message: &[u8]) {
        if let Some(hello) = Hello::parse(message).filter(|hello| hello.id != self.local.id)
            && let Some(group) = self.groups.get_mut(hello.name)
        {
            group.handle_hello(&mut self.local, &hello);
        }
    }

    /// Saves what has changed, and then lets the elections go on that waited for it.
    fn save_and_advance(&mut self) {
        while self.local.is_unsaved && self.save().is_ok() && !self.local.is_crashing {
            self.groups.values_mut().for_each(|group| group.advance(&mut self.local));
        }
        if self.local.is_crashing {
            self.local.host.log(Level::Warning, "Crashing, as SENTINEL SIMULATE-FAILURE asked");
            self.local.host.crash();
        }
    }

    fn save(&mut self) -> Result<(), Error> {
        let outcome = self.write_state();
        if let Err(cause) = &outcome
            && !self.is_save_failing
        {
            let text = format!("Could not save the state, and will not vote until then: {cause}");
            self.local.host.log(Level::Warning, &text);
        }
        self.is_save_failing = outcome.is_err();
        outcome.map_err(|_| Error::NotSaved)
    }

    fn write_state(&mut self) -> io::Result<()> {
        let state = self.state();
        let outcome = self.local.host.save(&state);
        self.local.is_unsaved = outcome.is_err();
        outcome
    }
}
