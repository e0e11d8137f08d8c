//! Small files that are read and written whole: the configuration and the users.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// Such a file is never near this, and a device named by mistake may have no end.
const MOST_FILE_BYTES: u64 = 64 << 20;

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_bounded(File::open(path)?)
}

pub fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    let len = source.take(MOST_FILE_BYTES + 1).read_to_end(&mut content)?;
    if len as u64 > MOST_FILE_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(content) }
}

/// A symbolic link is followed, and the permissions are kept. A new file is its owner's alone.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    replace_with(path, content, |_| Ok(())).map(drop)
}

/// Like [`replace`]. The new file is shown to `prepare` before it takes the name, and is returned.
pub fn replace_with(
    path: &Path,
    content: &[u8],
    prepare: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<File> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let dir = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let mut temp = NamedTempFile::new_in(dir)?;
    if let Ok(old) = fs::metadata(&path) {
        temp.as_file().set_permissions(old.permissions())?;
    }
    temp.write_all(content)?;
    temp.as_file().sync_all()?;
    prepare(temp.as_file())?;
    let file = temp.persist(&path)?;
    File::open(dir)?.sync_all()?;
    Ok(file)
}
