//! A data server's link to its master. It takes the steps of the real link's thread, one packet at
//! a time.

use std::sync::LazyLock;

use rondo_model::command::Table;
use rondo_replication::protocol::{
    Handshake, MasterReader, PsyncReply, ResumePoint, SnapshotFraming, request,
};
use rondo_resp::Output;
use rondo_sentinel::SocketId;

use crate::network;
use crate::server::{DataServer, TIMEOUT_S};

const RETRY_MS: u64 = 300;
const ACKNOWLEDGEMENT_PERIOD_MS: u64 = 900;

static COMMANDS: LazyLock<Table> = LazyLock::new(|| {
    rondo_admin::install_commands();
    Table::default()
});

enum Step {
    Handshake(Handshake),
    Announcement(ResumePoint),
    Snapshot(ResumePoint, SnapshotFraming, Vec<u8>),
    Stream(Box<MasterReader>),
}

#[derive(Default)]
pub struct Link {
    connection: Option<(SocketId, Step)>,
    input: Vec<u8>,
    next_try_ms: u64,
    heard_ms: u64,
    acknowledged_ms: u64,
    pub down_since_ms: Option<u64>,
}

impl Link {
    pub fn socket(&self) -> Option<SocketId> {
        self.connection.as_ref().map(|(socket, _)| *socket)
    }

    pub fn is_up(&self) -> bool {
        matches!(self.connection, Some((_, Step::Stream(_))))
    }

    /// The next line that is not empty, if it is whole.
    fn line(&mut self) -> Option<Vec<u8>> {
        let end = self.input.iter().position(|&byte| byte == b'\n')?;
        let line = self.input.drain(..=end).as_slice().trim_ascii_end().to_vec();
        if line.is_empty() { self.line() } else { Some(line) }
    }
}

impl DataServer {
    pub fn tend_link(&mut self) {
        let (Some(master), now_ms) = (self.disk.master, self.now_ms()) else { return };
        match self.link.socket() {
            None if now_ms >= self.link.next_try_ms => {
                let socket = self.network.borrow_mut().dial(self.index, master);
                let point = self.stream.history.known_point();
                let handshake = Handshake::new(&self.config, point.as_ref(), false);
                self.tell_master(socket, handshake.request());
                self.link.connection = Some((socket, Step::Handshake(handshake)));
                self.link.heard_ms = now_ms;
            }
            None => {}
            Some(socket) => {
                let is_open = self.network.borrow().ends[socket].is_open;
                let is_due = now_ms >= self.link.acknowledged_ms + ACKNOWLEDGEMENT_PERIOD_MS;
                if !is_open || now_ms > self.link.heard_ms + TIMEOUT_S * 1000 {
                    self.cut_link();
                } else if self.link.is_up() && is_due {
                    self.acknowledge(socket);
                }
            }
        }
    }

    pub fn cut_link(&mut self) {
        let now_ms = self.now_ms();
        self.link.down_since_ms = self.link.is_up().then_some(now_ms).or(self.link.down_since_ms);
        let mut network = self.network.borrow_mut();
        let open_socket = self.link.socket().filter(|socket| network.ends[*socket].is_open);
        open_socket.into_iter().for_each(|socket| network.close(socket));
        (self.link.connection, self.link.next_try_ms) = (None, now_ms + RETRY_MS);
        self.link.input.clear();
    }

    pub fn hear_master(&mut self, bytes: &[u8]) {
        self.link.heard_ms = self.now_ms();
        self.link.input.extend_from_slice(bytes);
        while let Some((socket, step)) = self.link.connection.take() {
            let unread_len = self.link.input.len();
            self.link.connection = self.read(socket, step).map(|step| (socket, step));
            if self.link.connection.is_none() {
                self.network.borrow_mut().close(socket);
                self.cut_link();
            } else if self.link.input.len() == unread_len {
                return;
            }
        }
    }

    /// Gives the step that follows, unless the master has refused.
    fn read(&mut self, socket: SocketId, step: Step) -> Option<Step> {
        Some(match step {
            Step::Handshake(mut handshake) => {
                let Some(line) = self.link.line() else { return Some(Step::Handshake(handshake)) };
                match handshake.answer(&line).ok()? {
                    None => {
                        self.tell_master(socket, handshake.request());
                        Step::Handshake(handshake)
                    }
                    Some(PsyncReply::Full { id, offset }) => {
                        Step::Announcement(ResumePoint { id, offset, db: 0 })
                    }
                    Some(PsyncReply::Continue(id)) => {
                        self.stream.continue_as(id);
                        self.start_stream(socket)
                    }
                }
            }
            Step::Announcement(point) => match self.link.line() {
                Some(line) => {
                    Step::Snapshot(point, SnapshotFraming::open(&line).unwrap(), Vec::new())
                }
                None => Step::Announcement(point),
            },
            Step::Snapshot(point, mut payload, mut snapshot) => {
                let (bytes, is_last) = payload.take(&mut self.link.input);
                snapshot.extend(bytes);
                if !is_last {
                    return Some(Step::Snapshot(point, payload, snapshot));
                }
                self.stream.forget();
                self.stream
                    .history
                    .restart_at(ResumePoint { db: snapshot.remove(0).into(), ..point });
                self.data = snapshot;
                self.start_stream(socket)
            }
            Step::Stream(mut master_reader) => {
                master_reader.feed(&std::mem::take(&mut self.link.input), &COMMANDS).unwrap();
                if let Some((record_batch, raw)) = master_reader.take() {
                    for (db, request) in record_batch.commands() {
                        let words = request.get(2).into_iter().map(<[u8]>::escape_ascii);
                        words.for_each(|word| self.data.extend(format!("{db}:{word},").bytes()));
                    }
                    raw.pass_on(&mut self.stream);
                }
                Step::Stream(master_reader)
            }
        })
    }

    fn start_stream(&mut self, socket: SocketId) -> Step {
        self.acknowledge(socket);
        Step::Stream(Box::new(MasterReader::new(&self.stream.history.point, self.config.databases)))
    }

    fn acknowledge(&mut self, socket: SocketId) {
        self.link.acknowledged_ms = self.now_ms();
        let offset = self.stream.history.point.offset.to_string();
        self.tell_master(socket, &request(&["REPLCONF", "ACK", &offset]));
    }

    fn tell_master(&self, socket: SocketId, request: &Output) {
        let payload = network::Payload::Data(request.contiguous().into());
        self.network.borrow_mut().post(socket, payload);
    }
}
