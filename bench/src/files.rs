//! Reads the files that users bring: traces, captures and values.

use std::path::Path;
use std::{fs, process};

use crate::{Error, Result};

/// The bytes of a file, through `xz` if its name ends in `.xz`.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    if path.extension().is_none_or(|extension| extension != "xz") {
        return fs::read(path).map_err(|cause| Error::file(path, cause));
    }
    let output = process::Command::new("xz").args(["-dc", "--"]).arg(path).output();
    match output.map_err(|cause| Error::file(path, format!("cannot run xz: {cause}")))? {
        output if output.status.success() => Ok(output.stdout),
        output => Err(Error::file(path, String::from_utf8_lossy(&output.stderr).trim())),
    }
}

/// The bytes of a file of lines, without a byte order mark.
pub fn read_text(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = read(path)?;
    if bytes.contains(&0) {
        return Err(Error::file(
            path,
            "it is not plain text: save it as UTF-8, or name a binary trace *.trace",
        ));
    }
    const MARK: &[u8] = "\u{feff}".as_bytes();
    if bytes.starts_with(MARK) {
        bytes.drain(..MARK.len());
    }
    Ok(bytes)
}

/// The lines that are not blank, whichever system ended them.
pub fn filled_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.trim_ascii().is_empty())
}

/// The values of a file, one on each line. Their spaces are part of them.
pub fn read_values(path: &Path) -> Result<Vec<Vec<u8>>> {
    let values = Vec::from_iter(filled_lines(&read_text(path)?).map(Vec::from));
    if values.is_empty() { Err(Error::file(path, "it holds no values")) } else { Ok(values) }
}
