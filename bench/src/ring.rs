//! Sends and receives on many sockets through one io_uring.
//!
//! The ring owns all memory that the kernel reads or writes, and outlives every request on it.

#![allow(unsafe_code)]

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;
use std::{mem, process};

use io_uring::types::{BufRingEntry, Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};

use crate::stream::Stream;
use crate::{Error, Result};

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

struct Socket {
    stream: Stream,
    output: Vec<u8>,
    /// The kernel reads these bytes, so they must not change until the send completes.
    sending: Vec<u8>,
    sent: usize,
}

impl Ring {
    /// Starts receiving on `streams`, which are then known by their index.
    pub fn new(mut streams: Vec<Stream>) -> io::Result<Self> {
        streams.iter_mut().for_each(Stream::end_blocking);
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
        let sockets = streams
            .into_iter()
            .map(|stream| Socket { stream, output: Vec::new(), sending: Vec::new(), sent: 0 })
            .collect();
        let mut ring = Self {
            uring,
            sockets,
            buffers,
            handed_out: None,
            requests: 0,
            unsubmitted_bytes: 0,
            decrypted: Vec::new(),
        };
        (0..ring.sockets.len()).try_for_each(|socket| ring.push_receive(socket))?;
        Ok(ring)
    }

    /// Where to write what `send` is to send.
    pub fn output(&mut self, socket: usize) -> &mut Vec<u8> {
        &mut self.sockets[socket].output
    }

    /// Queues the socket's output, to leave at the next `wait` at the latest.
    pub fn send(&mut self, socket: usize) -> io::Result<()> {
        let Socket { stream, output, sending, .. } = &mut self.sockets[socket];
        if !sending.is_empty() || output.is_empty() {
            return Ok(());
        }
        mem::swap(output, sending);
        stream.tls.iter_mut().try_for_each(|tls| tls.encrypt(sending))?;
        self.unsubmitted_bytes += sending.len();
        self.push_send(socket)?;
        if self.unsubmitted_bytes >= SUBMIT_BYTES {
            self.unsubmitted_bytes = 0;
            self.uring.submit()?;
        }
        Ok(())
    }

    /// Submits what is queued, and waits until something completes or `timeout` has passed.
    pub fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.unsubmitted_bytes = 0;
        let timeout = Timespec::from(timeout);
        match self.uring.submitter().submit_with_args(1, &SubmitArgs::new().timespec(&timeout)) {
            Err(error) if !matches!(error.raw_os_error(), Some(libc::ETIME | libc::EINTR)) => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// The next bytes that have come, and their socket.
    pub fn next_received(&mut self) -> Result<Option<(usize, &[u8])>> {
        if let Some(buffer) = self.handed_out.take() {
            self.buffers.provide(buffer);
        }
        while let Some(completion) = self.next_completion() {
            let socket = (completion.user_data() & !SEND_TAG) as usize;
            if completion.user_data() & SEND_TAG != 0 {
                self.finish_send(socket, transferred(&completion)?)?;
                continue;
            }
            // A multishot receive stops when the buffers run out.
            let length = match completion.result() {
                result if result == -libc::ENOBUFS => 0,
                _ => transferred(&completion)?,
            };
            if !cqueue::more(completion.flags()) {
                self.push_receive(socket)?;
            }
            self.handed_out = cqueue::buffer_select(completion.flags());
            if let Some(buffer) = self.handed_out {
                let bytes = &self.buffers.memory[usize::from(buffer)][..length];
                let Some(tls) = &mut self.sockets[socket].stream.tls else {
                    return Ok(Some((socket, bytes)));
                };
                self.decrypted.clear();
                tls.decrypt(bytes, &mut self.decrypted)?;
                return Ok(Some((socket, &self.decrypted)));
            }
        }
        Ok(None)
    }

    fn next_completion(&mut self) -> Option<cqueue::Entry> {
        let completion = self.uring.completion().next()?;
        self.requests -= usize::from(!cqueue::more(completion.flags()));
        Some(completion)
    }

    fn finish_send(&mut self, socket: usize, length: usize) -> io::Result<()> {
        let Socket { sending, sent, .. } = &mut self.sockets[socket];
        *sent += length;
        if *sent < sending.len() {
            return self.push_send(socket);
        }
        sending.clear();
        *sent = 0;
        self.send(socket)
    }

    fn push_send(&mut self, socket: usize) -> io::Result<()> {
        let Socket { stream, sending, sent, .. } = &self.sockets[socket];
        let bytes = &sending[*sent..];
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
        // SAFETY: a request names a socket, and its `sending` bytes or the provided buffers.
        // `sending` is left alone until the send completes, and `drop` waits for all requests.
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

/// The bytes that a send or a receive moved.
fn transferred(completion: &cqueue::Entry) -> Result<usize> {
    match completion.result() {
        0 => Err(Error::Closed),
        length @ 1.. => Ok(length as usize),
        code => match io::Error::from_raw_os_error(-code) {
            error if matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => {
                Err(Error::Closed)
            }
            error => Err(error.into()),
        },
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
