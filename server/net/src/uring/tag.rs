//! The 64 bits that tie a completion to its request.

use rondo_model::SocketId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Receive,
    Send,
    AwaitRoom,
    Cancel,
    WakeUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub operation: Operation,
    pub socket: SocketId,
    /// Tells a connection from an earlier one with its id, whose completions may still come.
    pub generation: u32,
}

const OPERATION_BITS: u32 = 3;

impl Tag {
    pub const WAKE_UP: Tag = Tag { operation: Operation::WakeUp, socket: 0, generation: 0 };

    pub fn pack(self) -> u64 {
        u64::from(self.generation) << u32::BITS
            | (self.socket as u64) << OPERATION_BITS
            | self.operation as u64
    }

    pub fn unpack(bits: u64) -> Tag {
        use Operation::*;
        Tag {
            operation: [Receive, Send, AwaitRoom, Cancel, WakeUp]
                [bits as usize % (1 << OPERATION_BITS)],
            socket: (bits as u32 >> OPERATION_BITS) as SocketId,
            generation: (bits >> u32::BITS) as u32,
        }
    }
}
