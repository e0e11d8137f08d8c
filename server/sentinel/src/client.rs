//! The connections that clients and other Sentinels make to this one.

use std::collections::BTreeSet;

use rondo_resp::{Output, Parser, Protocol, Reply, Requests, glob};

use crate::Sentinel;
use crate::host::{Endpoints, Level, SocketId};
use crate::local::LocalSentinel;

const MOST_REQUEST_BYTES: usize = 1 << 20;
const MOST_UNSENT_BYTES: usize = 32 << 20;
/// For a client that has yet to log in, as on a data server.
const MOST_UNAUTHENTICATED_UNSENT_BYTES: usize = 64 << 10;
pub const DEFAULT_USER: &[u8] = b"default";

#[derive(Default)]
pub struct Client {
    pub id: u64,
    pub endpoints: Endpoints,
    pub opened_ms: u64,
    pub active_ms: u64,
    pub protocol: Protocol,
    /// `None` until it has logged in.
    pub user: Option<Vec<u8>>,
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub last_command: &'static str,
    pub channels: BTreeSet<Vec<u8>>,
    pub patterns: BTreeSet<Vec<u8>>,
    /// It is closed once its replies have left.
    pub is_closing: bool,
    parser: Parser,
    input: Vec<u8>,
    unsent_bytes: usize,
}

impl Client {
    pub fn subscription_count(&self) -> usize {
        self.channels.len() + self.patterns.len()
    }

    /// In RESP2, a subscriber could not tell most replies from messages.
    pub fn is_only_listening(&self) -> bool {
        self.protocol == Protocol::Resp2 && self.subscription_count() > 0
    }

    /// Parses one request, and returns its length. The error is the last reply.
    fn parse(&mut self, input: &[u8], request: &mut Requests) -> Result<Option<usize>, String> {
        let parsed = if self.user.is_some() {
            self.parser.parse(input, MOST_REQUEST_BYTES, request)
        } else {
            self.parser.parse_unauthenticated(input, request)
        };
        match parsed {
            Ok(None) if input.len() > MOST_REQUEST_BYTES => {
                Err("ERR Protocol error: too big request".to_owned())
            }
            parsed => parsed.map_err(|error| format!("ERR Protocol error: {error}")),
        }
    }
}

impl Sentinel {
    pub(crate) fn serve(&mut self, socket: SocketId, bytes: &[u8]) {
        let Some(client) = self.local.open_client(socket) else { return };
        let mut input = std::mem::take(&mut client.input);
        input.extend_from_slice(bytes);
        let mut start = 0;
        while let Some(client) = self.local.open_client(socket) {
            let mut request = Requests::default();
            match client.parse(&input[start..], &mut request) {
                Ok(Some(len)) => {
                    start += len;
                    self.execute(socket, request.all());
                }
                Ok(None) => {
                    input.drain(..start);
                    return client.input = input;
                }
                Err(error) => self.local.close_with_error(socket, &error),
            }
        }
    }
}

impl LocalSentinel {
    pub fn accept_client(&mut self, socket: SocketId, endpoints: Endpoints) {
        let is_open = !self.host.demands_login();
        let is_denied = self.setup.protected_mode && is_open && !endpoints.is_local;
        self.last_client_id += 1;
        let client = Client {
            id: self.last_client_id,
            endpoints,
            opened_ms: self.now_ms,
            active_ms: self.now_ms,
            user: is_open.then(|| DEFAULT_USER.to_vec()),
            ..Client::default()
        };
        self.clients.insert(socket, client);
        if self.clients.len() > self.setup.max_clients {
            self.close_with_error(socket, "ERR max number of clients reached");
        } else if is_denied {
            let error = "DENIED This Sentinel is running in protected mode and has no password, \
                         so it serves only its own host. Set requirepass, or protected-mode no.";
            self.close_with_error(socket, error);
        }
    }

    fn open_client(&mut self, socket: SocketId) -> Option<&mut Client> {
        self.clients.get_mut(&socket).filter(|client| !client.is_closing)
    }

    pub fn send_to_client(&mut self, socket: SocketId, output: &mut Output) {
        let Some(client) = self.clients.get_mut(&socket) else { return };
        client.unsent_bytes += output.len();
        let most_bytes = if client.user.is_some() {
            MOST_UNSENT_BYTES
        } else {
            MOST_UNAUTHENTICATED_UNSENT_BYTES
        };
        if client.unsent_bytes > most_bytes {
            let text = format!("Closing client {}, which does not read its replies", client.id);
            self.host.log(Level::Warning, &text);
            self.drop_client(socket);
        } else if !output.is_empty() {
            self.host.send(socket, output);
        }
    }

    pub fn note_sent(&mut self, socket: SocketId, byte_count: usize) {
        let Some(client) = self.clients.get_mut(&socket) else { return };
        client.unsent_bytes = client.unsent_bytes.saturating_sub(byte_count);
        if client.is_closing && client.unsent_bytes == 0 {
            self.drop_client(socket);
        }
    }

    pub fn close_when_sent(&mut self, socket: SocketId) {
        self.clients.entry(socket).and_modify(|client| client.is_closing = true);
        self.note_sent(socket, 0);
    }

    fn close_with_error(&mut self, socket: SocketId, error: &str) {
        let mut output = Output::default();
        Reply::new(&mut output, Protocol::Resp2).error(error);
        self.send_to_client(socket, &mut output);
        self.close_when_sent(socket);
    }

    pub fn drop_client(&mut self, socket: SocketId) {
        if self.clients.remove(&socket).is_some() {
            self.host.close(socket);
        }
    }

    pub fn publish(&mut self, channel: &str, text: &str) {
        let (channel, text) = (channel.as_bytes(), text.as_bytes());
        let mut deliveries = Vec::new();
        for (socket, client) in self.clients.iter().filter(|it| it.1.subscription_count() > 0) {
            let mut output = Output::default();
            let mut reply = Reply::new(&mut output, client.protocol);
            let mut push = |words: &[&[u8]]| {
                reply.push(words.len());
                words.iter().for_each(|word| reply.bulk(word));
            };
            if client.channels.contains(channel) {
                push(&[b"message", channel, text]);
            }
            for pattern in client.patterns.iter().filter(|it| glob::matches(it, channel)) {
                push(&[b"pmessage", pattern, channel, text]);
            }
            deliveries.push((*socket, output));
        }
        for (socket, mut output) in deliveries {
            self.send_to_client(socket, &mut output);
        }
    }
}
