//! Small files that are read and written whole: the configuration and the users.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tempfile::NamedTempFile;

/// Such a file is never near this, and a device named by mistake may have no end.
const MOST_FILE_BYTES: u64 = 64 << 20;

static START_DIR: OnceLock<PathBuf> = OnceLock::new();

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_bounded(File::open(path)?)
}

/// Call this before the working directory changes.
pub fn note_start_dir() {
    START_DIR.get_or_init(|| std::env::current_dir().unwrap_or_default());
}

/// As in Redis, a plain name must exist, and a wildcard may match nothing. A relative path starts
/// from where the server was started.
pub fn read_included(pattern: &Path) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
    let start_dir = START_DIR.get().cloned().unwrap_or_default();
    let path = start_dir.join(pattern);
    if path.exists() || !pattern.to_string_lossy().contains(['*', '?', '[']) {
        return Ok(vec![(pattern.to_owned(), read(&path)?)]);
    }
    let wildcard = Path::new(&glob::Pattern::escape(&start_dir.to_string_lossy())).join(pattern);
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let paths = glob::glob_with(&wildcard.to_string_lossy(), options).map_err(io::Error::other)?;
    let with_content = |path: PathBuf| read(&path).map(|content| (path, content));
    paths.map(|path| with_content(path.map_err(io::Error::other)?)).collect()
}

pub fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    let len = source.take(MOST_FILE_BYTES + 1).read_to_end(&mut content)?;
    if len as u64 > MOST_FILE_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(content) }
}

/// A symbolic link is followed, and the permissions are kept. A new file is its owner's alone.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    replace_with(path, content, true, |_| Ok(())).map(drop)
}

/// Like [`replace`], and sure to be durable only if it `syncs`. If a new file takes the name, it is
/// shown to `prepare` first, and is returned.
pub fn replace_with(
    path: &Path,
    content: &[u8],
    syncs: bool,
    prepare: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<Option<File>> {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    match rename_over(path, content, syncs, prepare) {
        // A file that is mounted into a container by itself can be written, but not replaced.
        Err(error)
            if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
                && path.exists() =>
        {
            overwrite(path, content).map(|()| None)
        }
        outcome => outcome.map(Some),
    }
}

/// The file first grows by empty lines, so that a full disk leaves its old content whole. The new
/// content is padded likewise, so that one write takes the file from one valid state to the other.
fn overwrite(path: &Path, content: &[u8]) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    let old_len = file.metadata()?.len() as usize;
    file.write_all_at(&vec![b'\n'; content.len().saturating_sub(old_len)], old_len as u64)?;
    let mut padded = content.to_vec();
    padded.resize(old_len.max(content.len()), b'\n');
    file.write_all_at(&padded, 0)?;
    file.sync_all()?;
    file.set_len(content.len() as u64)
}

fn rename_over(
    path: &Path,
    content: &[u8],
    syncs: bool,
    prepare: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<File> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let dir = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let mut temp = NamedTempFile::new_in(dir)?;
    if let Ok(old) = fs::metadata(&path) {
        temp.as_file().set_permissions(old.permissions())?;
    }
    temp.write_all(content)?;
    if syncs {
        temp.as_file().sync_all()?;
    }
    prepare(temp.as_file())?;
    let file = temp.persist(&path)?;
    if syncs {
        File::open(dir)?.sync_all()?;
    }
    Ok(file)
}
