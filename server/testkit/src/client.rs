//! A client that asserts replies.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use rondo_harness::info_field;

use crate::{Frame, PATIENCE, encode, wait_until};

/// Splits a command as `redis-cli` would: `SET key "two words \xff"`.
#[track_caller]
pub fn words(line: &str) -> Vec<Vec<u8>> {
    rondo_resp::words::split(line.as_bytes()).expect("the command's quotes should balance")
}

/// Sends one command and reads its reply on any stream, such as a Unix socket or TLS.
pub fn call_on(stream: &mut (impl Read + Write), line: &str) -> io::Result<Frame> {
    stream.write_all(&encode(&words(line)))?;
    Frame::read(&mut BufReader::new(stream))
}

/// A loopback port on which a test plays a server, or stays silent.
pub struct MockServer(TcpListener);

impl MockServer {
    pub fn listen() -> MockServer {
        MockServer(TcpListener::bind("127.0.0.1:0").expect("a loopback port should be free"))
    }

    pub fn port(&self) -> u16 {
        self.0.local_addr().expect("the socket is bound").port()
    }

    /// The server's end of the next connection, on which requests are read like replies.
    pub fn accept(&self) -> Client {
        let (stream, _) = self.0.accept().expect("the socket is listening");
        stream.set_read_timeout(Some(PATIENCE)).expect("the socket should be open");
        Client { reader: BufReader::new(stream) }
    }
}

/// One connection. Methods that take a `line` split it with [`words`].
pub struct Client {
    reader: BufReader<TcpStream>,
}

impl Client {
    /// Connects to a port on the loopback interface.
    pub fn connect(port: u16) -> io::Result<Client> {
        Ok(Client { reader: rondo_harness::Client::connect("127.0.0.1", port)?.reader })
    }

    /// The socket, for half-closing and the like.
    pub fn stream(&self) -> &TcpStream {
        self.reader.get_ref()
    }

    #[track_caller]
    pub fn send_raw(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream().write_all(bytes.as_ref()).expect("the server should take the request");
    }

    /// Sends a command and does not wait for its reply.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        self.send_raw(encode(&words(line)));
    }

    pub fn try_read(&mut self) -> io::Result<Frame> {
        Frame::read(&mut self.reader)
    }

    #[track_caller]
    pub fn read(&mut self) -> Frame {
        self.try_read().expect("the server should reply")
    }

    /// Whether anything has arrived that is not yet read.
    pub fn has_input(&mut self) -> bool {
        self.stream().set_nonblocking(true).expect("the socket should be open");
        let is_silent = self.reader.fill_buf().is_err_and(|e| e.kind() == ErrorKind::WouldBlock);
        self.stream().set_nonblocking(false).expect("the socket should be open");
        !is_silent
    }

    /// The next frame, if one starts to arrive in time.
    #[track_caller]
    pub fn read_within(&mut self, timeout: Duration) -> Option<Frame> {
        self.stream().set_read_timeout(Some(timeout)).expect("the timeout should not be zero");
        let is_silent = self.reader.fill_buf().is_err_and(|e| e.kind() == ErrorKind::WouldBlock);
        self.stream().set_read_timeout(Some(PATIENCE)).expect("the socket should be open");
        if is_silent { None } else { Some(self.read()) }
    }

    #[track_caller]
    pub fn call(&mut self, line: &str) -> Frame {
        self.call_args(&words(line))
    }

    #[track_caller]
    pub fn call_args(&mut self, arguments: &[impl AsRef<[u8]>]) -> Frame {
        self.send_raw(encode(arguments));
        self.read()
    }

    /// Sends all the commands in one write, then reads a reply for each.
    #[track_caller]
    pub fn pipeline(&mut self, lines: impl IntoIterator<Item: AsRef<str>>) -> Vec<Frame> {
        let requests: Vec<_> =
            lines.into_iter().map(|line| encode(&words(line.as_ref()))).collect();
        self.send_raw(requests.concat());
        requests.iter().map(|_| self.read()).collect()
    }

    /// Asserts a command's reply, in the notation of [`Frame`].
    #[track_caller]
    pub fn check(&mut self, line: &str, expected: &str) {
        assert_eq!(self.call(line).to_string(), expected, "the reply to {line}");
    }

    /// Asserts how a command's reply starts.
    #[track_caller]
    pub fn check_start(&mut self, line: &str, start: &str) {
        let reply = self.call(line).to_string();
        assert!(reply.starts_with(start), "the reply to {line} is {reply}");
    }

    /// Repeats a command until it gets this reply.
    #[track_caller]
    pub fn await_reply(&mut self, line: &str, expected: &str) {
        wait_until(|| self.call(line).to_string() == expected);
    }

    /// Like [`Client::check`], after sorting the reply's elements.
    #[track_caller]
    pub fn check_sorted(&mut self, line: &str, expected: &str) {
        assert_eq!(self.call(line).sorted().to_string(), expected, "the sorted reply to {line}");
    }

    /// Runs a transcript with a `command => reply` on each line. A line with no arrow is a
    /// command that may answer anything but an error.
    #[track_caller]
    pub fn check_all(&mut self, transcript: &str) {
        for line in transcript.lines().map(str::trim).filter(|line| !line.is_empty()) {
            if let Some((command, expected)) = line.split_once(" => ") {
                self.check(command.trim_end(), expected);
            } else if let Frame::Error(error) = self.call(line) {
                panic!("{line} failed: {error}");
            }
        }
    }

    /// Asserts the next frame: a message, or the reply to an earlier [`Client::send`].
    #[track_caller]
    pub fn expect(&mut self, expected: &str) {
        assert_eq!(self.read().to_string(), expected);
    }

    /// Asserts that the server closes the connection and says no more.
    #[track_caller]
    pub fn expect_closed(&mut self) {
        match self.try_read().map_err(|error| error.kind()) {
            Err(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {}
            other => panic!("expected the connection to close, got {other:?}"),
        }
    }

    /// The value of one field of `INFO`.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> String {
        let info = self.call("INFO everything").text();
        let Some(value) = info_field(&info, field) else { panic!("INFO has no {field}") };
        value.to_owned()
    }

    #[track_caller]
    pub fn info_number(&mut self, field: &str) -> usize {
        self.info(field).parse().expect("the field should be a whole number")
    }

    #[track_caller]
    pub fn await_info(&mut self, field: &str, expected: usize) {
        wait_until(|| self.info_number(field) == expected);
    }
}
