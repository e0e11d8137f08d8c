//! `cjson.decode`.

use super::{ARRAY_MARK, ON, Setting, expect_one_argument, max_depth};
use crate::binding::{Lua, parse_number_prefix};
use crate::error::LuaError;
use crate::session::{Session, VALUE_STEPS};

pub fn decode(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    expect_one_argument(lua)?;
    let input = lua.text_argument(1)?;
    if let [0, _, ..] | [_, 0, ..] = input {
        return Err(LuaError::message("JSON parser does not support UTF-16 or UTF-32"));
    }
    let mut decoder = Decoder {
        session,
        input,
        offset: 0,
        token_start: 0,
        text: Vec::new(),
        max_depth: max_depth(lua, Setting::DecodeMaxDepth),
        allows_invalid_numbers: Setting::DecodeInvalidNumbers.get(lua) == ON,
        marks_arrays: Setting::MarkArrays.get(lua) == ON,
    };
    let token = decoder.token();
    decoder.value(lua, token, 0)?;
    match decoder.token() {
        Token::End => Ok(1),
        token => Err(decoder.unexpected("the end", token)),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Mark(u8),
    /// Its content is in `Decoder::text`.
    Text,
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

impl Token {
    fn name(self) -> &'static str {
        match self {
            Token::Mark(b'{') => "T_OBJ_BEGIN",
            Token::Mark(b'}') => "T_OBJ_END",
            Token::Mark(b'[') => "T_ARR_BEGIN",
            Token::Mark(b']') => "T_ARR_END",
            Token::Mark(b':') => "T_COLON",
            Token::Mark(_) => "T_COMMA",
            Token::Text => "T_STRING",
            Token::Number(_) => "T_NUMBER",
            Token::Boolean(_) => "T_BOOLEAN",
            Token::Null => "T_NULL",
            Token::End => "T_END",
            Token::Invalid(problem) => problem,
        }
    }
}

struct Decoder<'a, 'host> {
    session: &'a mut Session<'host>,
    input: &'a [u8],
    offset: usize,
    /// Where the last token starts or, if it is invalid, where it goes wrong.
    token_start: usize,
    text: Vec<u8>,
    max_depth: usize,
    allows_invalid_numbers: bool,
    marks_arrays: bool,
}

impl<'a> Decoder<'a, '_> {
    /// Pushes the value that starts with `token`.
    fn value(&mut self, lua: &mut Lua, token: Token, depth: usize) -> Result<(), LuaError> {
        self.session.spend(lua, VALUE_STEPS)?;
        match token {
            Token::Text => lua.push_text(&self.text),
            Token::Number(number) => lua.push_number(number),
            Token::Boolean(value) => lua.push_boolean(value),
            Token::Null => lua.push_null(),
            Token::Mark(b'{' | b'[') if depth >= self.max_depth || !lua.reserve() => {
                let (depth, offset) = (depth + 1, self.offset);
                return Err(LuaError::Message(format!(
                    "Found too many nested data structures ({depth}) at character {offset}"
                )));
            }
            Token::Mark(b'{') => self.object(lua, depth + 1)?,
            Token::Mark(b'[') => self.array(lua, depth + 1)?,
            _ => return Err(self.unexpected("value", token)),
        }
        lua.check_memory(0)
    }

    fn object(&mut self, lua: &mut Lua, depth: usize) -> Result<(), LuaError> {
        lua.push_table(0, 0);
        let mut next = Some(self.token()).filter(|token| *token != Token::Mark(b'}'));
        while let Some(key) = next {
            if key != Token::Text {
                return Err(self.unexpected("object key string", key));
            }
            lua.push_text(&self.text);
            let token = match self.token() {
                Token::Mark(b':') => self.token(),
                token => return Err(self.unexpected("colon", token)),
            };
            self.value(lua, token, depth)?;
            lua.set_pair(-3)?;
            next = self.after_element(b'}', "comma or object end")?;
        }
        Ok(())
    }

    fn array(&mut self, lua: &mut Lua, depth: usize) -> Result<(), LuaError> {
        lua.push_table(0, 0);
        if self.marks_arrays {
            lua.push_table(0, 1);
            lua.push_boolean(true);
            lua.set_field(-2, ARRAY_MARK);
            lua.set_frozen(-1, true);
            lua.set_metatable(-2);
        }
        let mut position = 0;
        let mut next = Some(self.token()).filter(|token| *token != Token::Mark(b']'));
        while let Some(token) = next {
            position += 1;
            self.value(lua, token, depth)?;
            lua.set_item(-2, position);
            next = self.after_element(b']', "comma or array end")?;
        }
        Ok(())
    }

    /// The first token of the next element, if there is one.
    fn after_element(&mut self, closer: u8, expected: &str) -> Result<Option<Token>, LuaError> {
        match self.token() {
            Token::Mark(b',') => Ok(Some(self.token())),
            Token::Mark(mark) if mark == closer => Ok(None),
            token => Err(self.unexpected(expected, token)),
        }
    }

    fn unexpected(&self, expected: &str, token: Token) -> LuaError {
        let (found, character) = (token.name(), self.token_start + 1);
        LuaError::Message(format!("Expected {expected} but found {found} at character {character}"))
    }

    fn rest(&self) -> &'a [u8] {
        &self.input[self.offset..]
    }

    fn token(&mut self) -> Token {
        self.offset += self.rest().iter().take_while(|byte| b" \t\r\n".contains(byte)).count();
        self.token_start = self.offset;
        let (token, len) = match self.rest() {
            [] | [0, ..] => (Token::End, 0),
            [mark @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (Token::Mark(*mark), 1),
            [b'"', ..] => (self.string().map_or_else(Token::Invalid, |()| Token::Text), 0),
            [b't', b'r', b'u', b'e', ..] => (Token::Boolean(true), 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Token::Boolean(false), 5),
            [b'n', b'u', b'l', b'l', ..] => (Token::Null, 4),
            rest => self.number(rest),
        };
        self.offset += len;
        token
    }

    fn number(&self, rest: &[u8]) -> (Token, usize) {
        let is_lax = is_lax_number(rest);
        let is_allowed = !is_lax || self.allows_invalid_numbers;
        if !(matches!(rest, [b'-' | b'0'..=b'9', ..]) || is_lax && is_allowed) {
            return (Token::Invalid("invalid token"), 0);
        }
        let is_in_number = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let word = &rest[..rest.iter().take_while(is_in_number).count()];
        let decimal = str::from_utf8(word).ok().and_then(|word| word.parse().ok());
        match decimal.map(|number| (number, word.len())).or_else(|| parse_number_prefix(word)) {
            Some((number, len)) if is_allowed => (Token::Number(number), len),
            _ => (Token::Invalid("invalid number"), 0),
        }
    }

    fn string(&mut self) -> Result<(), &'static str> {
        let start = self.offset;
        self.text.clear();
        self.offset += 1;
        loop {
            let rest = self.rest();
            let plain_len = rest.iter().take_while(|byte| !b"\"\\\0".contains(byte)).count();
            self.text.extend_from_slice(&rest[..plain_len]);
            self.offset += plain_len;
            self.token_start = self.offset;
            let (character, len) = match self.rest() {
                [b'"', ..] => break,
                [b'\\', b'u', ..] => {
                    unicode_escape(self.rest()).ok_or("invalid unicode escape code")?
                }
                [b'\\', rest @ ..] => (simple_escape(rest).ok_or("invalid escape code")?, 2),
                _ => return Err("unexpected end of string"),
            };
            self.text.extend(character.encode_utf8(&mut [0; 4]).bytes());
            self.offset += len;
        }
        self.offset += 1;
        self.token_start = start;
        Ok(())
    }
}

/// Whether `text` starts with a number that C reads and JSON forbids.
fn is_lax_number(text: &[u8]) -> bool {
    match text.strip_prefix(b"-").unwrap_or(text) {
        [b'+', ..] | [b'0', b'x' | b'X' | b'0'..=b'9', ..] => true,
        rest => rest.first_chunk::<3>().is_some_and(|word| {
            word.eq_ignore_ascii_case(b"inf") || word.eq_ignore_ascii_case(b"nan")
        }),
    }
}

fn simple_escape(text: &[u8]) -> Option<char> {
    match text.first()? {
        byte @ (b'"' | b'\\' | b'/') => Some(char::from(*byte)),
        b'b' => Some('\x08'),
        b't' => Some('\t'),
        b'n' => Some('\n'),
        b'f' => Some('\x0c'),
        b'r' => Some('\r'),
        _ => None,
    }
}

/// Reads `\uXXXX`, or two of them for a surrogate pair, and gives the length read.
fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    let units = text.chunks_exact(6).map_while(|escape| {
        let mut digits = escape.strip_prefix(b"\\u")?.iter();
        digits.try_fold(0, |unit, byte| Some(unit * 16 + char::from(*byte).to_digit(16)? as u16))
    });
    let character = char::decode_utf16(units).next()?.ok()?;
    Some((character, character.len_utf16() * 6))
}
