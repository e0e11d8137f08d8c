//! Both sides of the protocol, as state machines with no I/O and no clock.

mod backlog;
mod handshake;
mod history;
mod master_reader;
mod payload;
mod replica;
mod stream;
mod throttle;

use backlog::Backlog;
pub use handshake::{Handshake, PsyncReply};
pub use history::{History, ResumePoint};
pub use master_reader::{MasterReader, RawRecords};
pub use payload::SnapshotFraming;
pub use replica::{Peer, Replica, ReplicaState, WINDOW_BYTES};
pub use stream::{ReplicationStream, StreamRules, Transfer};

use rondo_resp::{Output, Protocol, Reply};

/// The length of a replication id, and of the mark that ends a snapshot.
const ID_LEN: usize = 40;

pub fn request(words: &[impl AsRef<[u8]>]) -> Output {
    let mut output = Output::default();
    Reply::new(&mut output, Protocol::Resp2).bulks(words);
    output
}

pub fn output_of(bytes: impl AsRef<[u8]>) -> Output {
    let mut output = Output::default();
    output.push(bytes.as_ref());
    output
}

fn parse_id(text: &[u8]) -> Option<String> {
    let is_id = text.len() == ID_LEN && text.iter().all(u8::is_ascii_alphanumeric);
    is_id.then(|| String::from_utf8_lossy(text).into())
}

fn parse_count(text: &[u8]) -> Option<u64> {
    rondo_resp::number::parse_i64(text)?.try_into().ok()
}
