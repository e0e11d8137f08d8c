//! The `#!lua ...` line that may open a script and must open a library.

use rondo_resp::words;

use crate::error::lossy;
use crate::program::valid_name;
use crate::{Flags, LoadError};

/// The shebang line, if any, and the code. The code keeps the line break, so lines count right.
pub fn split(source: &[u8]) -> (Option<&[u8]>, &[u8]) {
    if !source.starts_with(b"#!") {
        return (None, source);
    }
    let end = source.iter().position(|byte| *byte == b'\n').unwrap_or(source.len());
    (Some(&source[..end]), &source[end..])
}

pub fn script_flags(source: &[u8]) -> Result<Option<Flags>, LoadError> {
    let (Some(line), code) = split(source) else { return Ok(None) };
    if code.is_empty() {
        return Err(LoadError::UnendedShebang);
    }
    let words = words::split(line).map_err(|_| LoadError::UnreadableShebang)?;
    let (engine, options) = words.split_first().ok_or(LoadError::UnreadableShebang)?;
    if engine != b"#!lua" {
        return Err(LoadError::ShebangEngine(lossy(engine)));
    }
    let mut flags = Flags::empty();
    for option in options {
        let names = option.strip_prefix(b"flags=");
        let names = names.ok_or_else(|| LoadError::ShebangOption(lossy(option)))?;
        for name in names.split(|byte| *byte == b',').filter(|_| !names.is_empty()) {
            flags |= Flags::named(name).ok_or_else(|| LoadError::ShebangFlag(lossy(name)))?;
        }
    }
    Ok(Some(flags))
}

pub fn library_name(source: &[u8]) -> Result<String, LoadError> {
    let (Some(line), code) = split(source) else { return Err(LoadError::MissingMetadata) };
    let words = words::split(line).ok().filter(|_| !code.is_empty()).unwrap_or_default();
    let (engine, options) = words.split_first().ok_or(LoadError::UnreadableMetadata)?;
    let mut name = None;
    for option in options {
        match option.split_at_checked("name=".len()) {
            Some((key, value)) if key.eq_ignore_ascii_case(b"name=") => {
                if name.replace(value).is_some() {
                    return Err(LoadError::RepeatedName);
                }
            }
            _ => return Err(LoadError::MetadataValue(lossy(option))),
        }
    }
    let name = valid_name(name.ok_or(LoadError::MissingName)?).ok_or(LoadError::LibraryName)?;
    match engine.strip_prefix(b"#!").unwrap_or(engine) {
        engine if engine.eq_ignore_ascii_case(b"lua") => Ok(name),
        engine => Err(LoadError::LibraryEngine(lossy(engine))),
    }
}
