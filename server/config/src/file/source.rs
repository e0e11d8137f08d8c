//! Reads directives from the text of a configuration file and from the command line.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rondo_model::command::RenameError;
use rondo_model::error::LineError;
use rondo_resp::words;

use crate::directives::{INCLUDE, PREFIX, RENAME_COMMAND, SENTINEL, USER};
use crate::{Config, Directive, ValueError};

const MAX_INCLUDE_DEPTH: usize = 16;

/// A directive that could not be applied, and where it stands.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: '{text}': {cause}")]
pub struct ConfigError {
    /// A file and a line in it, or the command line.
    pub place: String,
    pub text: String,
    pub cause: Cause,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("unknown directive; the nearest is '{nearest}'")]
    UnknownDirective { nearest: &'static str },
    #[error("{0}")]
    Unreadable(String),
    #[error("files include each other more than {MAX_INCLUDE_DEPTH} deep")]
    IncludeDepth,
    #[error(transparent)]
    Included(Box<ConfigError>),
    #[error("the line has a zero byte; save the file as UTF-8, not UTF-16")]
    ZeroByte,
    #[error("only a Sentinel takes this; start it with --sentinel")]
    NotSentinel,
    #[error("this user has been changed or deleted, and only the included file can say so")]
    IncludedUser,
    #[error("wrong number of arguments")]
    ArgumentCount,
    #[error("expected a directive, such as --port; a configuration file must come first")]
    NotDirective,
    #[error(transparent)]
    Quotes(#[from] words::UnbalancedQuotes),
    #[error(transparent)]
    Value(#[from] ValueError),
    #[error("Error in user declaration: {0}")]
    User(#[from] LineError),
    #[error(transparent)]
    Rename(#[from] RenameError),
}

impl Cause {
    fn at(self, place: String, text: &[u8]) -> ConfigError {
        match self {
            Cause::Included(error) => *error,
            cause => ConfigError { place, text: without_secrets(text), cause },
        }
    }
}

/// Redacts a line for an error message. A misspelt directive is treated as the nearest known one,
/// so that a typo does not put a password in the log.
fn without_secrets(line: &[u8]) -> String {
    let first_word = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    if Directive::is_secret(Directive::nearest_name(first_word).as_bytes()) {
        format!("{} (redacted)", String::from_utf8_lossy(first_word))
    } else {
        String::from_utf8_lossy(line).into()
    }
}

/// Where `include` finds its files.
pub trait Files {
    /// The name and content of each file that `pattern` names, in order.
    fn read_matching(&self, pattern: &Path) -> io::Result<Vec<(PathBuf, Vec<u8>)>>;
}

impl Config {
    /// Applies the content of a configuration file. `name` is only for errors.
    pub fn apply_file(
        &mut self,
        name: &Path,
        content: &[u8],
        files: &dyn Files,
    ) -> Result<(), ConfigError> {
        Reader { config: self, files, depth: 0 }.apply_file(name, content)
    }

    /// Applies `--directive value...` arguments. As in `redis-server`, a directive and its values
    /// may share one argument, and a first value may itself start with two dashes.
    pub fn apply_arguments(
        &mut self,
        mut arguments: &[Vec<u8>],
        files: &dyn Files,
    ) -> Result<(), ConfigError> {
        self.let_users_be_redeclared();
        let mut reader = Reader { config: self, files, depth: 0 };
        let place = "the command line";
        while let [option, rest @ ..] = arguments {
            // A bare `--save` stands for `--save ""`.
            let may_be_bare = option.eq_ignore_ascii_case(b"--save") || option == b"--sentinel";
            let needs_value = !option.contains(&b' ') && !may_be_bare;
            let is_value = |(index, argument): &(usize, &Vec<u8>)| {
                (needs_value && *index == 0) || !argument.starts_with(b"--")
            };
            let (values, rest) =
                rest.split_at(rest.iter().enumerate().take_while(is_value).count());
            let outcome = match option.strip_prefix(b"--") {
                Some(b"") | None => Err(Cause::NotDirective),
                Some(name) if values.is_empty() && name.eq_ignore_ascii_case(b"save") => {
                    reader.apply_line(name, &[Vec::new()], place)
                }
                Some(line) => reader.apply_line(line, values, place),
            };
            let text = || arguments[..=values.len()].join(&b' ');
            outcome.map_err(|cause| cause.at(place.to_owned(), &text()))?;
            arguments = rest;
        }
        Ok(())
    }
}

struct Reader<'a> {
    config: &'a mut Config,
    files: &'a dyn Files,
    /// How many `include` lines led here.
    depth: usize,
}

impl Reader<'_> {
    fn apply_file(&mut self, name: &Path, content: &[u8]) -> Result<(), ConfigError> {
        for (line, number) in words::lines(content).map(<[u8]>::trim_ascii).zip(1..) {
            let place = format!("{}, line {number}", name.display());
            if words::is_cut_short(line) {
                return Err(Cause::ZeroByte.at(place, b""));
            } else if !line.starts_with(b"#") {
                self.apply_line(line, &[], &place).map_err(|cause| cause.at(place, line))?;
            }
        }
        Ok(())
    }

    fn apply_line(
        &mut self,
        line: &[u8],
        more_values: &[Vec<u8>],
        place: &str,
    ) -> Result<(), Cause> {
        let mut words = words::split(line)?;
        words.extend_from_slice(more_values);
        let [name, values @ ..] = words.as_slice() else { return Ok(()) };
        if name.eq_ignore_ascii_case(INCLUDE.as_bytes()) {
            let [pattern] = values else { return Err(Cause::ArgumentCount) };
            return self.include(Path::new(OsStr::from_bytes(pattern)));
        }
        if name.eq_ignore_ascii_case(USER.as_bytes()) {
            let [user, rules @ ..] = values else { return Err(Cause::ArgumentCount) };
            return Ok(self.config.declare_user(user, rules)?);
        }
        if name.eq_ignore_ascii_case(RENAME_COMMAND.as_bytes()) {
            let [old, new] = values else { return Err(Cause::ArgumentCount) };
            return Ok(self.config.renamed_commands.rename(old, new)?);
        }
        if name.eq_ignore_ascii_case(PREFIX.as_bytes()) {
            let [prefix, options @ ..] = values else { return Err(Cause::ArgumentCount) };
            return Ok(self.config.declare_prefix(prefix, options)?);
        }
        if name.eq_ignore_ascii_case(SENTINEL.as_bytes()) {
            let statements = self.config.sentinel_statements.as_mut().ok_or(Cause::NotSentinel)?;
            // Without values it is the option that chooses the mode.
            statements.extend((!values.is_empty()).then(|| (place.to_owned(), values.to_vec())));
            return Ok(());
        }
        let unknown = || Cause::UnknownDirective { nearest: Directive::nearest_name(name) };
        let directive = Directive::find(name).ok_or_else(unknown)?;
        match self.set(directive, values) {
            Err(cause) if directive.was_once_ignored() => {
                let error = cause.at(place.to_owned(), &words.join(&b' '));
                self.config.skipped_lines.push(error.to_string());
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn set(&mut self, directive: &Directive, values: &[Vec<u8>]) -> Result<(), Cause> {
        let may_be_split = directive.is_list || directive.was_once_ignored();
        if values.is_empty() || (values.len() > 1 && !may_be_split) {
            return Err(Cause::ArgumentCount);
        }
        let mut value = match values {
            // Lists of arguments that no shell has read arrive with their quotes, as in `--save '""'`.
            [list] if directive.takes_several_words() => words::split(list)?.join(&b' '),
            _ => values.join(&b' '),
        };
        if directive.name == "save"
            && std::mem::replace(&mut self.config.disk.has_save_line, true)
            && !value.is_empty()
        {
            value = [(directive.print)(self.config).into_bytes(), value].join(&b' ');
        }
        Ok((directive.parse)(self.config, &value)?)
    }

    /// A relative path starts from the `dir` that has been read so far, as in Redis.
    fn include(&mut self, pattern: &Path) -> Result<(), Cause> {
        if self.depth == MAX_INCLUDE_DEPTH {
            return Err(Cause::IncludeDepth);
        }
        let files = self.files.read_matching(&self.config.dir.join(pattern));
        let mut inner = Reader { config: self.config, files: self.files, depth: self.depth + 1 };
        for (name, content) in files.map_err(|error| Cause::Unreadable(error.to_string()))? {
            inner.apply_file(&name, &content).map_err(|error| Cause::Included(error.into()))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A few files, all in `/etc`.
    struct Etc;

    impl Files for Etc {
        fn read_matching(&self, path: &Path) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
            let content = match path.to_str() {
                Some("/etc/ports.conf") => "port 1\ntls-port 2",
                Some("/etc/bad.conf") => "\nport x",
                Some("/etc/loop.conf") => "include /etc/loop.conf",
                _ => return Err(io::ErrorKind::NotFound.into()),
            };
            Ok(vec![(path.into(), content.into())])
        }
    }

    fn from_file(content: &str) -> Result<Config, String> {
        let mut config = Config::default();
        config
            .apply_file(Path::new("a.conf"), content.as_bytes(), &Etc)
            .map_err(|error| error.to_string())?;
        Ok(config)
    }

    fn from_arguments(line: &str) -> Result<Config, String> {
        let mut config = Config::default();
        let arguments = words::split(line.as_bytes()).unwrap();
        config.apply_arguments(&arguments, &Etc).map_err(|error| error.to_string())?;
        Ok(config)
    }

    #[test]
    fn every_spelling_gives_the_same_settings() {
        let mut expected = Config {
            port: 7000,
            bind: vec!["127.0.0.1".into(), "-::1".into()],
            dir: "/var/my data".into(),
            proto_max_bulk_len: 2 << 20,
            lazyfree_lazy_expire: false,
            ..Config::default()
        };
        expected.limits.hash_max_listpack_entries = 4;
        (expected.save, expected.disk.has_save_line) = (Vec::new(), true);
        let spellings = [
            from_file(
                "port 7000\nbind 127.0.0.1 -::1\ndir \"/var/my data\"\nsave \"\"\n\
                 proto-max-bulk-len 2097152\nlazyfree-lazy-expire no\nhash-max-listpack-entries 4\n",
            ),
            from_file(
                "\u{feff}PORT 1\r\n\r\n  # it's a comment\r\n\tPort\t'7000' \r\nbind \"127.0.0.1 -::1\"\r\n\
                 SAVE ''\r\ndir '/var/my data'\r\nproto-max-bulk-len 2MB\r\nlazyfree-lazy-expire NO\r\n\
                 hash-max-ziplist-entries 4",
            ),
            from_arguments(
                "'--port 7000' --save --bind 127.0.0.1 -::1 --dir '/var/my data' --save '' \
                 --proto-max-bulk-len 2048kb --lazyfree-lazy-expire no --hash-max-ziplist-entries 4",
            ),
        ];
        for config in spellings {
            assert_eq!(config.as_ref(), Ok(&expected));
        }
    }

    #[test]
    fn a_bad_line_gives_its_file_number_and_cause() {
        let module = ValueError::Module.to_string();
        let cases = [
            ("prot 1", "unknown directive; the nearest is 'port'"),
            ("Inclde x", "unknown directive; the nearest is 'include'"),
            ("include /etc/none.conf", "entity not found"),
            ("hz often", "argument couldn't be parsed into an integer"),
            ("loadmodule a.so x", &module),
            ("port", "wrong number of arguments"),
            ("port 1 2", "wrong number of arguments"),
            ("port 65536", "argument must be between 0 and 65535 inclusive"),
            ("shards 257", "argument must be between 1 and 256 inclusive"),
            ("dir \"open", "unbalanced quotes"),
            ("enable-debug-command x", "argument(s) must be one of the following: no, yes, local"),
            ("save 60", "Invalid save parameters"),
            ("dbfilename ../a", "dbfilename can't be a path, just a filename"),
        ];
        for (line, cause) in cases {
            let error = from_file(&format!("# first\r\n\r\n{line}\r\n")).unwrap_err();
            assert_eq!(error, format!("a.conf, line 3: '{line}': {cause}"));
        }
    }

    #[test]
    fn save_lines_replace_the_default_rules_and_add_to_each_other() {
        assert_eq!(from_file("save 9 1\nsave 8 2 7 3").unwrap().save, [(9, 1), (8, 2), (7, 3)]);
        assert_eq!(from_file("save 9 1\nsave ''\nsave 8 2").unwrap().save, [(8, 2)]);
    }

    #[test]
    fn an_included_file_is_read_in_its_place() {
        let config = from_file("tls-port 3\ndir /etc\nINCLUDE ports.conf\nport 4").unwrap();
        assert_eq!((config.port, config.tls.port), (4, 2));
        assert_eq!(
            from_arguments("--include /etc/bad.conf").unwrap_err(),
            "/etc/bad.conf, line 2: 'port x': argument couldn't be parsed into an integer"
        );
        assert!(from_file("include /etc/loop.conf").unwrap_err().ends_with("more than 16 deep"));
    }

    #[test]
    fn a_bad_argument_is_quoted() {
        assert_eq!(
            from_arguments("--port 1 --databases x --shards 2").unwrap_err(),
            "the command line: '--databases x': argument couldn't be parsed into an integer"
        );
        assert_eq!(from_arguments("--dir --odd").unwrap().dir.to_str(), Some("--odd"));
    }
}
