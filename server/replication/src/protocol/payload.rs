//! Finds the end of a snapshot among a master's bytes.

use super::{ID_LEN, parse_count};
use crate::error::LinkError;

pub enum SnapshotFraming {
    /// Its size was announced, and this many bytes are left.
    Sized(u64),
    /// It ends with this mark, after which the master waits for an acknowledgement.
    Marked(Vec<u8>),
}

impl SnapshotFraming {
    /// Reads the line that announces a snapshot.
    pub fn open(line: &[u8]) -> Result<SnapshotFraming, LinkError> {
        let payload = match line.strip_prefix(b"$EOF:") {
            Some(mark) => (mark.len() == ID_LEN).then(|| SnapshotFraming::Marked(mark.to_vec())),
            None => line.strip_prefix(b"$").and_then(parse_count).map(SnapshotFraming::Sized),
        };
        payload.ok_or_else(|| LinkError::refused("PSYNC", line))
    }

    /// Takes from `input` what surely belongs to the snapshot, and tells whether that ends it.
    pub fn take(&mut self, input: &mut Vec<u8>) -> (Vec<u8>, bool) {
        let (len, is_last) = match self {
            SnapshotFraming::Sized(left_bytes) => {
                let len = (*left_bytes).min(input.len() as u64);
                *left_bytes -= len;
                (len as usize, *left_bytes == 0)
            }
            SnapshotFraming::Marked(mark) if input.ends_with(mark) => {
                input.truncate(input.len() - ID_LEN);
                (input.len(), true)
            }
            SnapshotFraming::Marked(_) => (input.len().saturating_sub(ID_LEN), false),
        };
        let rest = input.split_off(len);
        (std::mem::replace(input, rest), is_last)
    }
}
