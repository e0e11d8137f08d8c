//! Which files make up the append-only file, and what they are called.

use std::ffi::{OsStr, OsString};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rondo_config::Config;
use rondo_resp::number::parse_i64;
use rondo_resp::words;

use crate::Error;
use crate::disk::{Disk, TempFile};

const MANIFEST_MAX_BYTES: u64 = 1 << 20;

/// Where the files lie.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AofLayout {
    pub dir: PathBuf,
    /// What all their names start with.
    pub stem: PathBuf,
}

impl AofLayout {
    pub fn of(config: &Config) -> AofLayout {
        let dir = config.dir.join(&config.disk.appenddirname);
        AofLayout { dir, stem: config.disk.appendfilename.clone() }
    }

    pub fn manifest(&self) -> PathBuf {
        self.dir.join(self.name("", ".manifest"))
    }

    /// The single file of Redis 6 and earlier.
    pub fn legacy(&self) -> PathBuf {
        self.dir.with_file_name(&self.stem)
    }

    pub fn temp(&self, kind: &str) -> PathBuf {
        self.dir.join(self.name("temp-", &format!(".{kind}")))
    }

    pub fn remove_temp_files(&self, disk: &(dyn Disk + 'static)) {
        ["base", "incr", "manifest"].iter().for_each(|kind| disk.discard(&self.temp(kind)));
    }

    /// The first name with this ending, and a number above `seq`, that no file has.
    pub fn unused_name(
        &self,
        disk: &(dyn Disk + 'static),
        ending: &str,
        mut seq: u64,
    ) -> Result<ManifestEntry, Error> {
        loop {
            seq += 1;
            let name = self.name("", &format!(".{seq}.{ending}"));
            if !disk.has(&self.dir.join(&name))? {
                return Ok(ManifestEntry { name, seq });
            }
        }
    }

    fn name(&self, prefix: &str, suffix: &str) -> PathBuf {
        OsString::from_iter([prefix.as_ref(), self.stem.as_os_str(), suffix.as_ref()]).into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ManifestEntry {
    pub name: PathBuf,
    pub seq: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    pub base: Option<ManifestEntry>,
    pub increments: Vec<ManifestEntry>,
    /// Files that Redis has replaced and not yet removed.
    pub stats: Vec<ManifestEntry>,
}

impl Manifest {
    /// Gives `None` if there is no such file.
    pub fn read(disk: &(dyn Disk + 'static), path: &Path) -> Result<Option<Manifest>, Error> {
        if !disk.has(path)? {
            return Ok(None);
        }
        let mut text = Vec::new();
        let file = disk.open(path, false).map_err(Error::io("open", path))?;
        let mut source = file.reader(0).take(MANIFEST_MAX_BYTES + 1);
        source.read_to_end(&mut text).map_err(Error::io("read", path))?;
        let parsed = Manifest::parse(&text).map(Some);
        parsed.map_err(|(line, reason)| Error::Manifest { path: path.to_owned(), line, reason })
    }

    /// Replaces the manifest in one step, which is durable only after a sync of the directory.
    pub fn write(&self, disk: &Arc<dyn Disk>, layout: &AofLayout) -> Result<(), Error> {
        let mut temp = TempFile::create(disk, layout.temp("manifest"))?;
        temp.write_all(self.text().as_bytes()).map_err(Error::io("write", &temp.path))?;
        temp.sync()?;
        temp.rename(&layout.manifest())
    }

    /// The files to load, in order.
    pub fn files(&self) -> impl Iterator<Item = &ManifestEntry> {
        self.base.iter().chain(&self.increments)
    }

    pub fn base_seq(&self) -> u64 {
        self.base.as_ref().map_or(0, |base| base.seq)
    }

    pub fn increment_seq(&self) -> u64 {
        self.increments.last().map_or(0, |increment| increment.seq)
    }

    fn parse(text: &[u8]) -> Result<Manifest, (usize, &'static str)> {
        if text.len() as u64 > MANIFEST_MAX_BYTES {
            return Err((1, "a manifest is at most 1 MiB"));
        }
        let mut manifest = Manifest::default();
        for (line, number) in text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).zip(1..) {
            if !line.is_empty() && !line.starts_with(b"#") {
                manifest.add(line).map_err(|reason| (number, reason))?;
            }
        }
        if manifest.files().next().is_none() {
            return Err((1, "it names no file"));
        }
        Ok(manifest)
    }

    /// A line is pairs of words. Later versions add pairs, such as `startoffset`.
    fn add(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let words = words::split(line).map_err(|_| "unbalanced quotes")?;
        let (pairs, []) = words.as_chunks() else { return Err("a word lacks its value") };
        let value = |key: &str| {
            let pair = pairs.iter().find(|[word, _]| word.eq_ignore_ascii_case(key.as_bytes()));
            pair.map(|[_, value]| value.as_slice()).ok_or("`file`, `seq` or `type` is missing")
        };
        let name = Path::new(OsStr::from_bytes(value("file")?));
        if name.file_name() != Some(name.as_os_str()) {
            return Err("`file` is a path, not a name");
        }
        if self.files().chain(&self.stats).any(|known| known.name == name) {
            return Err("the file is named twice");
        }
        let seq = parse_i64(value("seq")?).and_then(|seq| u64::try_from(seq).ok());
        let entry =
            ManifestEntry { name: name.to_owned(), seq: seq.ok_or("`seq` is not a count")? };
        match value("type")?.to_ascii_lowercase().as_slice() {
            b"b" if self.base.is_some() => return Err("there is a second base"),
            b"b" => self.base = Some(entry),
            b"i" if entry.seq <= self.increment_seq() => return Err("`seq` does not grow"),
            b"i" => self.increments.push(entry),
            b"h" => self.stats.push(entry),
            _ => return Err("`type` is not b, i or h"),
        }
        Ok(())
    }

    fn text(&self) -> String {
        let kinds = [("b", self.base.as_slice()), ("h", &self.stats), ("i", &self.increments)];
        let lines = kinds.into_iter().flat_map(|(kind, files)| {
            files.iter().map(move |ManifestEntry { name, seq }| {
                format!("file {} seq {seq} type {kind}\n", quoted(name.as_os_str().as_bytes()))
            })
        });
        lines.collect()
    }
}

fn quoted(name: &[u8]) -> String {
    let escaped = name.escape_ascii().to_string();
    if escaped.contains([' ', '\\']) { format!("\"{escaped}\"") } else { escaped }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_does_not_matter() {
        let plain = "file a.1.base.rdb seq 1 type b\nfile a.2.incr.aof seq 2 type i\n";
        let odd = "# note\r\n\r\nTYPE B File a.1.base.rdb SEQ 1\r\n\
                   file \"a.2.incr.aof\" seq 2 type i startoffset 7";
        assert_eq!(Manifest::parse(odd.as_bytes()).unwrap().text(), plain);
    }

    #[test]
    fn any_name_reads_back() {
        let name = OsStr::from_bytes(b"two words \"'\n\xff seq 9").into();
        let manifest =
            Manifest { base: Some(ManifestEntry { name, seq: 3 }), ..Manifest::default() };
        assert_eq!(Manifest::parse(manifest.text().as_bytes()), Ok(manifest));
    }

    #[test]
    fn a_bad_line_is_named() {
        let cases = [
            ("file ../b seq 2 type i", "`file` is a path, not a name"),
            ("file .. seq 2 type i", "`file` is a path, not a name"),
            ("file a seq 2 type h", "the file is named twice"),
            ("file b seq 1 type i", "`seq` does not grow"),
            ("file b seq -1 type b", "`seq` is not a count"),
            ("file b seq 2 type x", "`type` is not b, i or h"),
            ("file b seq 2", "`file`, `seq` or `type` is missing"),
            ("file b seq 2 type", "a word lacks its value"),
        ];
        for (line, reason) in cases {
            let text = format!("file a seq 1 type i\n{line}\n");
            assert_eq!(Manifest::parse(text.as_bytes()), Err((2, reason)));
        }
        assert_eq!(Manifest::parse(b"\n"), Err((1, "it names no file")));
    }
}
