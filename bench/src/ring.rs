//! Sends and receives on many sockets through one io_uring.
//!
//! The ring owns all memory that the kernel reads or writes, and outlives every request on it.

#![allow(unsafe_code)]

use std::io;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;
use std::{mem, process};

use io_uring::types::{BufRingEntry, Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};

use crate::sockets::{Received, Socket, Sockets};
use crate::stream::Stream;

const QUEUE_ENTRIES: u32 = 1024;
const BUFFER_GROUP: u16 = 0;
const BUFFER_COUNT: u16 = 128;
const BUFFER_BYTES: usize = 16 * 1024;

/// Sends are submitted early once they hold this much, so that the server works on the first deep
/// pipelines while later ones are still being written.
const SUBMIT_BYTES: usize = 64 * 1024;

/// Set in a send's `user_data`, beside the socket's number.
const SEND_TAG: u64 = 1 << 63;

pub struct Ring {
    uring: IoUring,
    sockets: Vec<Socket>,
    buffers: Buffers,
    /// The buffer that `next_received` handed out last.
    handed_out: Option<u16>,
    /// Requests that have not had their last completion.
    requests: usize,
    unsubmitted_bytes: usize,
    /// The text of the TLS records that came last.
    decrypted: Vec<u8>,
}

impl Ring {
    /// Fails where the kernel is too old for it, or the host denies it.
    pub fn new() -> io::Result<Self> {
        let uring =
            IoUring::builder().setup_single_issuer().setup_defer_taskrun().build(QUEUE_ENTRIES)?;
        let mut buffers = Buffers::new();
        let address = buffers.entries.0.as_mut_ptr() as u64;
        // SAFETY: the entries are page-aligned and on the heap, and `Ring` drops them after `uring`.
        unsafe {
            uring.submitter().register_buf_ring_with_flags(
                address,
                BUFFER_COUNT,
                BUFFER_GROUP,
                0,
            )?;
        }
        Ok(Self {
            uring,
            sockets: Vec::new(),
            buffers,
            handed_out: None,
            requests: 0,
            unsubmitted_bytes: 0,
            decrypted: Vec::new(),
        })
    }

    pub fn add(&mut self, stream: Stream) -> io::Result<()> {
        self.sockets.push(Socket::new(stream));
        self.push_receive(self.sockets.len() - 1)
    }
}

impl Sockets for Ring {
    fn output(&mut self, socket: usize) -> &mut Vec<u8> {
        &mut self.sockets[socket].output
    }

    fn send(&mut self, socket: usize) -> io::Result<()> {
        if !self.sockets[socket].begin_send()? {
            return Ok(());
        }
        self.unsubmitted_bytes += self.sockets[socket].unsent().len();
        self.push_send(socket)?;
        if self.unsubmitted_bytes >= SUBMIT_BYTES {
            self.unsubmitted_bytes = 0;
            self.uring.submit()?;
        }
        Ok(())
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.unsubmitted_bytes = 0;
        let timeout = Timespec::from(timeout);
        match self.uring.submitter().submit_with_args(1, &SubmitArgs::new().timespec(&timeout)) {
            Err(error) if !matches!(error.raw_os_error(), Some(libc::ETIME | libc::EINTR)) => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    fn next_received(&mut self) -> io::Result<Option<Received<'_>>> {
        if let Some(buffer) = self.handed_out.take() {
            self.buffers.provide(buffer);
        }
        while let Some(completion) = self.next_completion() {
            let socket = (completion.user_data() & !SEND_TAG) as usize;
            let length = match completion.result() {
                length @ 1.. => length as usize,
                // A multishot receive stops when the buffers run out.
                result if result == -libc::ENOBUFS => 0,
                // Replies may still follow a failed send, so it is the receive that tells of the end.
                _ if completion.user_data() & SEND_TAG != 0 => continue,
                _ => return Ok(Some((socket, None))),
            };
            if completion.user_data() & SEND_TAG != 0 {
                self.finish_send(socket, length)?;
                continue;
            }
            if !cqueue::more(completion.flags()) {
                self.push_receive(socket)?;
            }
            self.handed_out = cqueue::buffer_select(completion.flags());
            if let Some(buffer) = self.handed_out {
                let bytes = &self.buffers.memory[usize::from(buffer)][..length];
                let text = self.sockets[socket].stream.text_of(bytes, &mut self.decrypted)?;
                return Ok(Some((socket, Some(text))));
            }
        }
        Ok(None)
    }
}

impl Ring {
    fn next_completion(&mut self) -> Option<cqueue::Entry> {
        let completion = self.uring.completion().next()?;
        self.requests -= usize::from(!cqueue::more(completion.flags()));
        Some(completion)
    }

    fn finish_send(&mut self, socket: usize, length: usize) -> io::Result<()> {
        self.sockets[socket].count_sent(length);
        if self.sockets[socket].unsent().is_empty() {
            self.send(socket)
        } else {
            self.push_send(socket)
        }
    }

    fn push_send(&mut self, socket: usize) -> io::Result<()> {
        let (stream, bytes) = (&self.sockets[socket].stream, self.sockets[socket].unsent());
        let length = bytes.len().min(i32::MAX as usize) as u32;
        let send = opcode::Send::new(Fd(stream.socket.as_raw_fd()), bytes.as_ptr(), length);
        self.push(&send.flags(libc::MSG_NOSIGNAL).build().user_data(socket as u64 | SEND_TAG))
    }

    fn push_receive(&mut self, socket: usize) -> io::Result<()> {
        let receive = opcode::RecvMulti::new(
            Fd(self.sockets[socket].stream.socket.as_raw_fd()),
            BUFFER_GROUP,
        );
        self.push(&receive.build().user_data(socket as u64))
    }

    fn push(&mut self, request: &squeue::Entry) -> io::Result<()> {
        // SAFETY: a request names a socket, and its unsent bytes or the provided buffers.
        // `Socket` keeps those until the send completes, and `drop` waits for all requests.
        while unsafe { self.uring.submission().push(request) }.is_err() {
            self.uring.submit()?;
        }
        self.requests += 1;
        Ok(())
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // This ends every request on the socket. It fails only if the connection has ended already.
        for socket in &self.sockets {
            let _ = socket.stream.socket.shutdown(Shutdown::Both);
        }
        while self.requests > 0 {
            if self.wait(Duration::from_secs(1)).is_err() {
                // The kernel may still use the buffers, so they must not be freed.
                process::abort();
            }
            while self.next_completion().is_some() {}
        }
    }
}

#[repr(C, align(4096))]
struct Entries([BufRingEntry; BUFFER_COUNT as usize]);

/// The buffers that the kernel picks from when bytes arrive.
struct Buffers {
    entries: Box<Entries>,
    memory: Vec<[u8; BUFFER_BYTES]>,
    tail: u16,
}

impl Buffers {
    fn new() -> Self {
        // SAFETY: an entry is plain integers, for which zero is a valid value.
        let entries = Box::new(unsafe { mem::zeroed() });
        let memory = vec![[0; BUFFER_BYTES]; BUFFER_COUNT.into()];
        let mut buffers = Self { entries, memory, tail: 0 };
        (0..BUFFER_COUNT).for_each(|buffer| buffers.provide(buffer));
        buffers
    }

    fn provide(&mut self, buffer: u16) {
        let entry = &mut self.entries.0[usize::from(self.tail % BUFFER_COUNT)];
        entry.set_addr(self.memory[usize::from(buffer)].as_mut_ptr() as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(buffer);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the tail is an aligned field of the first entry, which the kernel only reads.
        let tail = unsafe {
            AtomicU16::from_ptr(BufRingEntry::tail(self.entries.0.as_mut_ptr()).cast_mut())
        };
        tail.store(self.tail, Ordering::Release);
    }
}
