//! Cuts the stream of an append-only file or a master into whole records: a command, or a
//! transaction. It runs nothing, so it also serves to check a file.

use std::io::{self, Read};

use rondo_model::command::Table;
use rondo_resp::ProtocolError;

use crate::prelude::*;
use rondo_engine::IncomingNames;

const READ_BYTES: u64 = 128 * 1024;
/// The longest string that an entry can hold.
const BULK_MAX_BYTES: usize = u32::MAX as usize;
const ANNOTATION_MAX_BYTES: usize = 1024;
/// How an annotation begins that gives a file's place in the replication stream.
pub const OFFSET_ANNOTATION: &str = "#REPL-OFFSET:";

/// The outcome of reading one command.
type Parsed<T> = Result<T, RecordErrorKind>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordErrorKind {
    #[error("no command starts here")]
    NotCommand,
    #[error("{}", .0.to_string().escape_default())]
    Frame(ProtocolError),
    #[error("a command's lengths do not match its bytes")]
    Length,
    #[error("unknown command '{0}'")]
    Unknown(String),
    #[error("wrong number of arguments for '{0}'")]
    Arity(&'static str),
    #[error("'{0}' cannot be replayed here")]
    Misplaced(&'static str),
    #[error("it selects a database that `databases` does not allow")]
    NoSuchDatabase,
    #[error("'{command}' fails: {error}")]
    Failed { command: &'static str, error: String },
}

impl RecordErrorKind {
    /// Whether the bytes are no command at all. Any other error is about a whole command, which
    /// some server has acknowledged, so it is never cut off a file.
    pub fn is_corruption(&self) -> bool {
        matches!(self, Self::NotCommand | Self::Frame(_) | Self::Length)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at offset {offset}: {kind}")]
pub struct RecordError {
    /// Where the faulty command starts.
    pub offset: u64,
    pub kind: RecordErrorKind,
}

pub(crate) struct RecordedCall {
    pub command: &'static Command,
    pub request: Range<usize>,
    pub db: usize,
    /// Where it starts in the stream.
    pub offset: u64,
    /// The same for all commands of a transaction.
    pub record: u32,
}

/// A run of whole records, without their `SELECT`, `MULTI` and `EXEC`.
#[derive(Default)]
pub struct RecordBatch {
    pub(crate) requests: Requests,
    pub(crate) calls: Vec<RecordedCall>,
    /// Clients read while it runs, so they would see whatever ran after a failing command.
    pub(crate) is_from_master: bool,
}

impl RecordBatch {
    /// Each command, name first, with its database.
    pub fn commands(&self) -> impl ExactSizeIterator<Item = (usize, Arguments<'_>)> {
        self.calls.iter().map(|call| (call.db, self.request(call)))
    }

    #[inline]
    pub(crate) fn request(&self, call: &RecordedCall) -> Arguments<'_> {
        self.requests.slice(call.request.clone())
    }

    /// Moves the calls from `start` on to a record batch of their own.
    fn split_off(&mut self, start: usize) -> RecordBatch {
        let mut rest = RecordBatch::default();
        for call in self.calls.drain(start..) {
            let first = rest.requests.len();
            rest.requests.extend(self.requests.slice(call.request.clone()));
            let request = first..rest.requests.len();
            rest.calls.push(RecordedCall { request, record: 0, ..call });
        }
        rest
    }
}

/// Reads records from a stream. It allocates only for bytes that have arrived, not for announced
/// ones.
#[derive(Default)]
pub struct StreamReader {
    /// The bytes that are not yet understood, and their offset in the stream.
    input: Vec<u8>,
    offset: u64,
    whole_offset: u64,
    whole_db: usize,
    /// Whether a master has asked for an acknowledgement. A file cannot.
    is_asked: Option<bool>,
    parser: Parser,
    batch: RecordBatch,
    record: u32,
    /// The first call of the open transaction.
    transaction: Option<usize>,
    db: usize,
    database_count: usize,
    incoming_names: IncomingNames,
    taken_count: usize,
    /// The last such line, and where it ends.
    offset_annotation: Option<(Vec<u8>, u64)>,
}

impl StreamReader {
    /// `offset` is that of the first byte, and `db` is selected there.
    pub fn new(offset: u64, db: usize, database_count: usize) -> Self {
        let (whole_offset, whole_db) = (offset, db);
        StreamReader { offset, whole_offset, whole_db, db, database_count, ..Self::default() }
    }

    pub fn with_incoming_names(self, incoming_names: IncomingNames) -> Self {
        StreamReader { incoming_names, ..self }
    }

    /// Like [`StreamReader::new`], for a master's stream, which also holds `REPLCONF GETACK`.
    pub fn of_master(offset: u64, db: usize, database_count: usize) -> Self {
        StreamReader { is_asked: Some(false), ..StreamReader::new(offset, db, database_count) }
    }

    /// Whether the master has asked for an acknowledgement since the last call.
    pub fn take_question(&mut self) -> bool {
        self.is_asked.as_mut().is_some_and(std::mem::take)
    }

    /// The database that is selected at [`StreamReader::whole_offset`].
    pub fn whole_db(&self) -> usize {
        self.whole_db
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
    }

    /// Reads a round's worth from a file, and returns how many bytes that was: 0 at its end.
    pub fn read_from(&mut self, file: impl Read) -> io::Result<usize> {
        self.input.reserve(READ_BYTES as usize);
        file.take(READ_BYTES).read_to_end(&mut self.input)
    }

    /// Where the last whole record ends.
    pub fn whole_offset(&self) -> u64 {
        self.whole_offset
    }

    /// The last [`OFFSET_ANNOTATION`], and how many bytes of whole records follow it.
    pub fn offset_annotation(&self) -> Option<(&[u8], u64)> {
        let (line, end) = self.offset_annotation.as_ref()?;
        Some((line, self.whole_offset.checked_sub(*end)?))
    }

    /// How many commands have been taken.
    pub fn taken_count(&self) -> usize {
        self.taken_count
    }

    /// Reads the bytes that have arrived. The records before any damage can still be taken.
    pub fn parse(&mut self, commands: &Table) -> Result<(), RecordError> {
        let (mut input, mut start) = (std::mem::take(&mut self.input), 0);
        let outcome = loop {
            match self.parse_item(&input[start..], commands) {
                Ok(Some(byte_count)) => {
                    start += byte_count;
                    self.offset += byte_count as u64;
                    if self.transaction.is_none() {
                        (self.whole_offset, self.whole_db) = (self.offset, self.db);
                    }
                }
                Ok(None) => break Ok(()),
                Err(kind) => break Err(RecordError { offset: self.offset, kind }),
            }
        };
        input.drain(..start);
        self.input = input;
        outcome
    }

    /// The records that have become whole since the last call, which may be none.
    pub fn take(&mut self) -> RecordBatch {
        let open = match &mut self.transaction {
            Some(0) => return RecordBatch::default(),
            Some(start) => self.batch.split_off(std::mem::take(start)),
            None => RecordBatch::default(),
        };
        self.record = 0;
        self.taken_count += self.batch.calls.len();
        self.batch.is_from_master = self.is_asked.is_some();
        std::mem::replace(&mut self.batch, open)
    }

    /// For the end of a file. An unfinished command is a torn tail, unless a whole command ends
    /// the file within it: then a damaged length has swallowed sound records.
    pub fn finish(&self, commands: &Table) -> Result<(), RecordError> {
        const TRIES: usize = 16;
        let is_last_command = |start: usize| {
            let (frame, mut request) = (&self.input[start + 2..], Requests::default());
            Parser::default().parse(frame, BULK_MAX_BYTES, &mut request) == Ok(Some(frame.len()))
                && self.resolve(commands, &request.all()).is_ok()
        };
        if memchr::memmem::rfind_iter(&self.input, b"\r\n*").take(TRIES).any(is_last_command) {
            return Err(RecordError { offset: self.offset, kind: RecordErrorKind::Length });
        }
        Ok(())
    }

    fn parse_item(&mut self, input: &[u8], commands: &Table) -> Parsed<Option<usize>> {
        match input.first() {
            None => Ok(None),
            Some(b'*') => self.parse_command(input, commands),
            Some(b'#') => match input.iter().take(ANNOTATION_MAX_BYTES).position(|&b| b == b'\n') {
                None if input.len() >= ANNOTATION_MAX_BYTES => Err(RecordErrorKind::NotCommand),
                Some(end) if input.starts_with(OFFSET_ANNOTATION.as_bytes()) => {
                    self.offset_annotation =
                        Some((input[..end].to_vec(), self.offset + end as u64 + 1));
                    Ok(Some(end + 1))
                }
                end => Ok(end.map(|end| end + 1)),
            },
            Some(_) => Err(RecordErrorKind::NotCommand),
        }
    }

    fn parse_command(&mut self, input: &[u8], commands: &Table) -> Parsed<Option<usize>> {
        let requests = &mut self.batch.requests;
        let start = requests.len();
        let parsed =
            self.parser.parse(input, BULK_MAX_BYTES, requests).map_err(RecordErrorKind::Frame)?;
        let Some(byte_count) = parsed else { return Ok(None) };
        if !input[..byte_count].ends_with(b"\r\n") {
            return Err(RecordErrorKind::Length);
        }
        let request = start..requests.len();
        let command = self.resolve(commands, &self.batch.requests.slice(request.clone()))?;
        self.take_in(command, request)?;
        Ok(Some(byte_count))
    }

    fn take_in(&mut self, command: &'static Command, request: Range<usize>) -> Parsed<()> {
        let RecordBatch { requests, calls, .. } = &mut self.batch;
        match (command.control, self.transaction) {
            (Some(Control::Multi), None) => self.transaction = Some(calls.len()),
            (Some(Control::Exec), Some(_)) => self.transaction = None,
            (None, _) if command.name == "select" => {
                let db = requests.all().get(request.start + 1).and_then(parse_i64);
                let db = db.filter(|db| (0..self.database_count as i64).contains(db));
                self.db = db.ok_or(RecordErrorKind::NoSuchDatabase)? as usize;
            }
            (None, _) if command.name == "replconf" && self.is_asked.is_some() => {
                self.is_asked = Some(true);
            }
            (None, _) if can_replay(command) => {
                let (db, offset, record) = (self.db, self.offset, self.record);
                calls.push(RecordedCall { command, request, db, offset, record });
            }
            _ => return Err(RecordErrorKind::Misplaced(command.name)),
        }
        self.record += u32::from(self.transaction.is_none());
        Ok(())
    }

    fn resolve(&self, commands: &Table, request: &Arguments) -> Parsed<&'static Command> {
        const SHOWN_BYTES: usize = 64;
        let name = request.get(0).ok_or(RecordErrorKind::NotCommand)?;
        let unknown = || {
            RecordErrorKind::Unknown(name[..name.len().min(SHOWN_BYTES)].escape_ascii().to_string())
        };
        let command = self.incoming_names.resolve(commands, request).ok_or_else(unknown)?;
        if command.accepts(request.len()) {
            Ok(command)
        } else {
            Err(RecordErrorKind::Arity(command.name))
        }
    }
}

/// A file may change data, and may not steer the server or a connection.
fn can_replay(command: &Command) -> bool {
    command.flags.intersects(Flags::WRITE | Flags::REPLAYABLE)
        || !command.flags.intersects(Flags::ADMIN | Flags::SESSION)
}
