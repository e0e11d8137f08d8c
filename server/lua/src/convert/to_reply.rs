//! Turns what a script returns into a reply. No metamethod runs: the script is over.

use rondo_resp::{Chunk, Mark, Protocol, Reply};

use super::COUNTED_FIELD;
use crate::RunError;
use crate::binding::{Lua, Value};
use crate::libraries::MAX_NESTING;
use crate::session::{Session, VALUE_STEPS};

/// A long reply is made of chunks, which are neither moved as it grows nor copied on its way out.
const CHUNK_BYTES: usize = 64 * 1024;

/// Writes the value on top of the stack, unless it is an error or passes the script's allowance.
pub fn write_result(
    lua: &mut Lua,
    reply: &mut Reply,
    session: &mut Session,
) -> Result<(), RunError> {
    if lua.get(-1) == Value::Table {
        if let Value::Text(_) = lua.push_field(-1, "err") {
            lua.pop(1);
            return Err(error_of_table(lua));
        }
        lua.pop(1);
    }
    let start = reply.mark();
    let end_bytes = reply.output().len().saturating_add(lua.room_bytes().max(CHUNK_BYTES));
    let chunked_from = reply.output().len() + CHUNK_BYTES;
    let mut writer = Writer { lua, reply, session, end_bytes, chunked_from, chunk_start: None };
    writer.value(0).map_err(|cause| {
        reply.output().truncate(start);
        match cause {
            Unfinished::TooLarge => RunError::new("ERR the script's reply is too large"),
            Unfinished::Stopped => RunError::killed(),
        }
    })
}

/// The error that the table on top of the stack stands for.
pub fn error_of_table(lua: &mut Lua) -> RunError {
    let text = match lua.push_field(-1, "err") {
        Value::Text(text) => until_zero(text).to_vec(),
        Value::Number(number) => number.to_string().into_bytes(),
        _ => b"ERR unknown error".to_vec(),
    };
    let is_counted = lua.push_field(-2, COUNTED_FIELD).is_true();
    lua.pop(2);
    RunError { text, is_counted }
}

enum Unfinished {
    /// A few tables that refer to each other can unfold into a reply of any size.
    TooLarge,
    Stopped,
}

struct Writer<'a, 'frame, 'output, 'host> {
    lua: &'a mut Lua<'frame>,
    reply: &'a mut Reply<'output>,
    session: &'a mut Session<'host>,
    end_bytes: usize,
    /// The length at which the next chunk is cut, and where that chunk starts.
    chunked_from: usize,
    chunk_start: Option<Mark>,
}

impl Writer<'_, '_, '_, '_> {
    /// Writes and pops the value on top of the stack.
    fn value(&mut self, depth: usize) -> Result<(), Unfinished> {
        self.session.spend(self.lua, VALUE_STEPS).or(Err(Unfinished::Stopped))?;
        match self.lua.get(-1) {
            Value::Text(text) if text.len() < CHUNK_BYTES => self.reply.bulk(text),
            Value::Text(text) if self.reply.output().len() + text.len() > self.end_bytes => {
                return Err(Unfinished::TooLarge);
            }
            Value::Text(text) => {
                let chunk = Chunk::new(text.to_vec());
                self.cut_chunk();
                self.reply.bulk_chunks(&[chunk]);
                self.chunk_start = Some(self.reply.output().mark());
            }
            Value::Number(number) => self.reply.integer(truncate(number)),
            Value::Boolean(value) if self.session.protocol == Protocol::Resp3 => {
                self.reply.boolean(value)
            }
            Value::Boolean(true) => self.reply.integer(1),
            Value::Table => self.table(depth)?,
            _ => self.reply.null(),
        }
        self.lua.pop(1);
        if self.reply.output().len() >= self.chunked_from {
            self.cut_chunk();
        }
        // An output that has reached its client's limit no longer grows.
        let output = self.reply.output();
        if output.len() > self.end_bytes || output.has_overflowed() {
            Err(Unfinished::TooLarge)
        } else {
            Ok(())
        }
    }

    /// The reply's first line stays among the output's own bytes, where the server looks for it.
    #[cold]
    fn cut_chunk(&mut self) {
        let output = self.reply.output();
        if let Some(start) = self.chunk_start {
            let chunk = Chunk::new(output.own_bytes(start, output.mark()).to_vec());
            output.truncate(start);
            output.push_chunk(&chunk);
        }
        (self.chunk_start, self.chunked_from) = (Some(output.mark()), output.len() + CHUNK_BYTES);
    }

    fn table(&mut self, depth: usize) -> Result<(), Unfinished> {
        if depth >= MAX_NESTING || !self.lua.reserve() {
            self.reply.error("ERR reached lua stack limit");
            return Ok(());
        }
        let table = self.lua.top();
        for field in ["err", "ok", "double", "big_number", "verbatim_string", "map", "set"] {
            self.lua.push_field(table, field);
            let is_written = self.tagged(field, depth)?;
            self.lua.truncate(table);
            if is_written {
                return Ok(());
            }
        }
        self.array(table, depth)
    }

    /// Writes the value on top of the stack if it has the type that `field` calls for.
    fn tagged(&mut self, field: &str, depth: usize) -> Result<bool, Unfinished> {
        match (self.lua.get(-1), field) {
            (Value::Text(text), "err") => self.reply.error(until_zero(text)),
            (Value::Text(text), "ok") => self.reply.status(until_zero(text)),
            (Value::Number(number), "double") => self.reply.double(number),
            (Value::Text(text), "big_number") => {
                let unbroken = |byte: &u8| if b"\r\n".contains(byte) { b' ' } else { *byte };
                self.reply.big_number(text.iter().map(unbroken).collect::<Vec<_>>());
            }
            (Value::Table, "verbatim_string") => return Ok(self.verbatim()),
            (Value::Table, "map" | "set") => self.pairs(field == "map", depth)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn verbatim(&mut self) -> bool {
        self.lua.push_field(-1, "format");
        self.lua.push_field(-2, "string");
        let (Value::Text(format), Value::Text(text)) = (self.lua.get(-2), self.lua.get(-1)) else {
            return false;
        };
        if !self.reply.is_resp3() {
            self.reply.bulk(text);
            return true;
        }
        let format = [until_zero(format), b"   "].concat();
        let header = format!("={}\r\n", text.len() + "txt:".len());
        for piece in [header.as_bytes(), &format[..3], b":", text, b"\r\n"] {
            self.reply.output().push(piece);
        }
        true
    }

    fn pairs(&mut self, is_map: bool, depth: usize) -> Result<(), Unfinished> {
        let table = self.lua.top();
        let len = crate::libraries::count_pairs(self.lua, table);
        if is_map {
            self.reply.map(len)
        } else {
            self.reply.set(len)
        }
        self.lua.push_nil();
        while self.lua.next(table) {
            self.lua.push_copy(-2);
            self.value(depth + 1)?;
            if is_map { self.value(depth + 1)? } else { self.lua.pop(1) }
        }
        Ok(())
    }

    /// An array ends at its first nil.
    fn array(&mut self, table: i32, depth: usize) -> Result<(), Unfinished> {
        let len = (1..i32::MAX)
            .take_while(|position| {
                self.lua.push_item(table, *position);
                let exists = self.lua.get(-1) != Value::Nil;
                self.lua.pop(1);
                exists
            })
            .count();
        self.reply.array(len);
        for position in 1..=len as i32 {
            self.lua.push_item(table, position);
            self.value(depth + 1)?;
        }
        Ok(())
    }
}

/// As on x86, where Redis gives the lowest integer for all that does not fit.
fn truncate(number: f64) -> i64 {
    if number.abs() < -(i64::MIN as f64) { number as i64 } else { i64::MIN }
}

/// Redis reads these texts as C strings.
fn until_zero(text: &[u8]) -> &[u8] {
    text.split(|byte| *byte == 0).next().unwrap_or(text)
}
