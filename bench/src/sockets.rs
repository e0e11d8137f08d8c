//! What a worker needs of its sockets, which io_uring gives, or `ppoll` where that is denied.

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

use crate::Options;
use crate::ring::Ring;
use crate::stream::Stream;

/// A socket's number, and its next bytes, or `None` if its connection has ended.
pub type Received<'a> = (usize, Option<&'a [u8]>);

pub trait Sockets {
    /// Where to write what `send` is to send.
    fn output(&mut self, socket: usize) -> &mut Vec<u8>;

    /// Queues the socket's output, to leave at the next `wait` at the latest.
    fn send(&mut self, socket: usize) -> io::Result<()>;

    /// Waits until something has come or `timeout` has passed.
    fn wait(&mut self, timeout: Duration) -> io::Result<()>;

    fn next_received(&mut self) -> io::Result<Option<Received<'_>>>;
}

/// A stream, and the bytes that are on their way to it.
pub struct Socket {
    pub stream: Stream,
    pub output: Vec<u8>,
    /// The kernel may be reading these bytes, so they do not change until all of them are sent.
    sending: Vec<u8>,
    sent: usize,
}

impl Socket {
    pub fn new(stream: Stream) -> Self {
        Self { stream, output: Vec::new(), sending: Vec::new(), sent: 0 }
    }

    /// Makes the output the bytes to send, unless it is empty or earlier bytes are still unsent.
    #[inline]
    pub fn begin_send(&mut self) -> io::Result<bool> {
        if !self.unsent().is_empty() || self.output.is_empty() {
            return Ok(false);
        }
        self.sending.clear();
        self.sent = 0;
        self.stream.take_output(&mut self.output, &mut self.sending)?;
        Ok(true)
    }

    pub fn unsent(&self) -> &[u8] {
        &self.sending[self.sent..]
    }

    pub fn count_sent(&mut self, length: usize) {
        self.sent += length;
    }
}

/// Starts receiving on `streams`, which are then known by their index.
pub fn open(mut streams: Vec<Stream>, options: &Options) -> io::Result<Box<dyn Sockets>> {
    streams.iter_mut().for_each(Stream::end_blocking);
    if !options.no_io_uring
        && let Ok(mut ring) = Ring::new()
    {
        streams.into_iter().try_for_each(|stream| ring.add(stream))?;
        return Ok(Box::new(ring));
    }
    streams.iter().try_for_each(|stream| stream.socket.set_nonblocking(true))?;
    let is_open = vec![true; streams.len()];
    let sockets = streams.into_iter().map(Socket::new).collect();
    let buffer = vec![0; 64 * 1024];
    Ok(Box::new(Poller { sockets, is_open, ready: Vec::new(), buffer, decrypted: Vec::new() }))
}

struct Poller {
    sockets: Vec<Socket>,
    is_open: Vec<bool>,
    ready: Vec<usize>,
    buffer: Vec<u8>,
    decrypted: Vec<u8>,
}

impl Sockets for Poller {
    fn output(&mut self, socket: usize) -> &mut Vec<u8> {
        &mut self.sockets[socket].output
    }

    fn send(&mut self, socket: usize) -> io::Result<()> {
        let socket = &mut self.sockets[socket];
        while !socket.unsent().is_empty() || socket.begin_send()? {
            match socket.stream.socket.send_with_flags(socket.unsent(), libc::MSG_NOSIGNAL) {
                Ok(length) => socket.count_sent(length),
                // The socket is full, or it has failed, which the next read tells of.
                Err(_) => break,
            }
        }
        Ok(())
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        let open = || self.sockets.iter().enumerate().filter(|(number, _)| self.is_open[*number]);
        let mut polled = Vec::from_iter(open().map(|(_, socket)| {
            let mut events = PollFlags::POLLIN;
            events.set(PollFlags::POLLOUT, !socket.unsent().is_empty());
            PollFd::new(socket.stream.socket.as_fd(), events)
        }));
        match ppoll(&mut polled, Some(timeout.into()), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready = open().zip(&polled).filter(|(_, polled)| polled.any() != Some(false));
        self.ready = ready.map(|((number, _), _)| number).collect();
        Ok(())
    }

    fn next_received(&mut self) -> io::Result<Option<Received<'_>>> {
        while let Some(number) = self.ready.pop() {
            self.send(number)?;
            let socket = &mut self.sockets[number];
            match socket.stream.socket.read(&mut self.buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => {
                    self.is_open[number] = false;
                    return Ok(Some((number, None)));
                }
                Ok(length) => {
                    let text =
                        socket.stream.text_of(&self.buffer[..length], &mut self.decrypted)?;
                    return Ok(Some((number, Some(text))));
                }
            }
        }
        Ok(None)
    }
}
