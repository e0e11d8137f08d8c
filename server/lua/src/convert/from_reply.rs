//! Turns a command's reply into a Lua value.

use rondo_resp::number::parse_i64;

use super::COUNTED_FIELD;
use crate::binding::Lua;
use crate::error::LuaError;

const MALFORMED: LuaError = LuaError::Reply("the command's reply is malformed");

/// Pushes the first reply in `input`, and moves past it.
pub fn push_reply(lua: &mut Lua, input: &mut &[u8]) -> Result<(), LuaError> {
    let (kind, line) = take_line(input).ok_or(MALFORMED)?;
    match (kind, line) {
        (b'$' | b'*', b"-1") => lua.push_boolean(false),
        (b'$', _) => {
            let text = take_bulk(input, line).ok_or(MALFORMED)?;
            lua.check_memory(text.len())?;
            lua.push_text(text);
        }
        (b':', _) => lua.push_number(parse_i64(line).ok_or(MALFORMED)? as f64),
        (b'+', _) => push_wrapped(lua, "ok", line),
        (b'-', _) => {
            push_error(lua, line);
            lua.push_boolean(true);
            lua.set_field(-2, COUNTED_FIELD);
        }
        (b'_', _) => lua.push_nil(),
        (b'#', _) => lua.push_boolean(line == b"t"),
        (b'(', _) => push_wrapped(lua, "big_number", line),
        (b',', _) => {
            let number = str::from_utf8(line).ok().and_then(|text| text.parse().ok());
            lua.push_table(0, 1);
            lua.push_number(number.ok_or(MALFORMED)?);
            lua.set_field(-2, "double");
        }
        (b'=', _) => push_verbatim(lua, take_bulk(input, line).ok_or(MALFORMED)?)?,
        _ => push_aggregate(lua, kind, length(line).ok_or(MALFORMED)?, input)?,
    }
    Ok(())
}

/// Pushes `{field = text}`.
pub fn push_wrapped(lua: &mut Lua, field: &str, text: &[u8]) {
    lua.push_table(0, 1);
    lua.push_text(text);
    lua.set_field(-2, field);
}

/// Pushes `{err = text}`. A text of one word has no code, and gets `ERR`.
pub fn push_error(lua: &mut Lua, mut text: &[u8]) {
    let code: &[u8] = if text.contains(&b' ') { b"" } else { b"ERR " };
    while let [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    push_wrapped(lua, "err", &[code, text].concat());
}

fn push_verbatim(lua: &mut Lua, content: &[u8]) -> Result<(), LuaError> {
    let (format, text) = content.split_at_checked("txt:".len()).ok_or(MALFORMED)?;
    lua.push_table(0, 1);
    push_wrapped(lua, "string", text);
    lua.push_text(&format[..3]);
    lua.set_field(-2, "format");
    lua.set_field(-2, "verbatim_string");
    Ok(())
}

fn push_aggregate(lua: &mut Lua, kind: u8, len: usize, input: &mut &[u8]) -> Result<(), LuaError> {
    if !lua.reserve() {
        return Err(LuaError::Reply("reached lua stack limit"));
    }
    lua.check_memory(0)?;
    match kind {
        b'*' | b'>' => {
            lua.push_table(len, 0);
            for position in 1..=i32::try_from(len).map_err(|_| LuaError::OutOfMemory)? {
                push_reply(lua, input)?;
                lua.set_item(-2, position);
            }
        }
        b'%' | b'~' => {
            lua.push_table(0, 1);
            lua.push_table(0, 0);
            for _ in 0..len {
                push_reply(lua, input)?;
                if kind == b'%' {
                    push_reply(lua, input)?
                } else {
                    lua.push_boolean(true)
                }
                lua.set_pair(-3)?;
            }
            lua.set_field(-2, if kind == b'%' { "map" } else { "set" });
        }
        // Scripts do not see attributes.
        b'|' => {
            push_aggregate(lua, b'%', len, input)?;
            lua.pop(1);
            push_reply(lua, input)?;
        }
        _ => return Err(MALFORMED),
    }
    Ok(())
}

#[inline]
fn take_line<'a>(input: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let end = input.iter().position(|byte| *byte == b'\r')?;
    let (kind, line) = input.split_off(..end + 2)?[..end].split_first()?;
    Some((*kind, line))
}

fn take_bulk<'a>(input: &mut &'a [u8], header: &[u8]) -> Option<&'a [u8]> {
    let len = length(header)?;
    input.split_off(..len + 2).map(|bulk| &bulk[..len])
}

fn length(header: &[u8]) -> Option<usize> {
    parse_i64(header)?.try_into().ok()
}
