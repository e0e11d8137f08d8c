//! Users as files declare them: the `user` lines of a configuration file, and the ACL file.
//!
//! Errors here reach the log, so they quote no rule that could be a password or part of one.

use std::collections::BTreeMap;
use std::path::Path;

use rondo_model::error::{FileError, LineError, Quoted, UserError};
use rondo_resp::words;

use super::{Channels, DEFAULT_NAME, Secret, User, Users};
use crate::given;
use crate::prelude::*;

/// A `user` line. It takes effect only when the whole configuration is read, since
/// `acl-pubsub-default` and `requirepass` may come after it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declaration {
    name: Vec<u8>,
    rules: Vec<Secret>,
    may_be_replaced: bool,
}

impl Config {
    pub(crate) fn declare_user(&mut self, name: &[u8], rules: &[Vec<u8>]) -> Result<(), LineError> {
        self.declared_users.retain(|earlier| earlier.name != name || !earlier.may_be_replaced);
        if self.declared_users.iter().any(|earlier| earlier.name == name) {
            return Err(LineError::Duplicate(name.into()));
        }
        declared(name, rules.iter().map(Vec::as_slice), self.acl_pubsub_default)?;
        let rules = rules.iter().cloned().map(Secret).collect();
        self.declared_users.push(Declaration {
            name: name.to_vec(),
            rules,
            may_be_replaced: false,
        });
        Ok(())
    }

    /// The command line wins over the file, to which `CONFIG REWRITE` may have copied its users.
    pub(crate) fn let_users_be_redeclared(&mut self) {
        self.declared_users.iter_mut().for_each(|earlier| earlier.may_be_replaced = true);
    }

    /// The declarations of the users that `included` does not declare. A user can be declared only
    /// once, so this fails with the name of one that is no longer as `included` says.
    pub(crate) fn users_beside(&self, included: &Config) -> Result<Vec<Vec<Vec<u8>>>, Quoted> {
        let mut declarations = Vec::from_iter(self.users.all().iter().map(|it| it.declaration()));
        for Declaration { name, rules, .. } in &included.declared_users {
            let user = declared(name, rules.iter().map(|rule| &*rule.0), self.acl_pubsub_default);
            let declaration = user.ok().map(|user| user.declaration());
            let place = declarations.iter().position(|it| Some(it) == declaration.as_ref());
            declarations.remove(place.ok_or_else(|| Quoted::from(&**name))?);
        }
        Ok(declarations)
    }

    /// Creates the users of the `user` lines or of the ACL file, once the configuration is read.
    pub fn settle_users(
        &mut self,
        read: impl FnOnce(&Path) -> std::io::Result<Vec<u8>>,
    ) -> Result<(), FileError> {
        if let Some(path) = given(&self.aclfile) {
            if !self.declared_users.is_empty() {
                return Err(FileError::TwoSources);
            }
            self.users = load(self, read(path))?;
        }
        for Declaration { name, rules, .. } in std::mem::take(&mut self.declared_users) {
            let user = declared(&name, rules.iter().map(|rule| &*rule.0), self.acl_pubsub_default);
            self.users.put(user.map_err(|cause| FileError::Declaration((*name).into(), cause))?);
        }
        Ok(())
    }
}

/// Returns the users that `config` has after loading `content`, the result of reading its ACL file.
pub fn load(config: &Config, content: std::io::Result<Vec<u8>>) -> Result<Users, FileError> {
    let path = || config.aclfile.display().to_string().into();
    let content =
        content.map_err(|cause| FileError::Unreadable(path(), cause.to_string().into()))?;
    let mut found = BTreeMap::new();
    for (line, number) in words::lines(&content).zip(1..) {
        read_line(line, config.acl_pubsub_default, &mut found)
            .map_err(|cause| FileError::Line { path: path(), number, cause })?;
    }
    let mut users = config.users.clone();
    for old in config.users.all().iter().filter(|old| !found.contains_key(old.name())) {
        users.remove(old.name());
    }
    // Redis would drop `requirepass` here, and leave the server open.
    if !found.contains_key(DEFAULT_NAME) {
        users.put(User::open_default());
        users.require_password(&config.requirepass.0);
    }
    found.into_values().for_each(|user| users.put(user));
    Ok(users)
}

fn read_line<'a>(
    line: &'a [u8],
    channels: Channels,
    found: &mut BTreeMap<&'a [u8], User>,
) -> Result<(), LineError> {
    if line.contains(&0) && !line.trim_ascii_start().starts_with(b"#") {
        return Err(LineError::ZeroByte);
    }
    let mut words = list_words(line);
    let name = match (words.next(), words.next()) {
        (None | Some([b'#', ..]), _) => return Ok(()),
        (Some(keyword), Some(name)) if keyword.eq_ignore_ascii_case(b"user") => name,
        (Some(word), _) if is_plainly_no_password(word) && !word.eq_ignore_ascii_case(b"user") => {
            return Err(LineError::FirstWord(word.into()));
        }
        _ => return Err(LineError::Keyword),
    };
    match found.insert(name, declared(name, words, channels)?) {
        Some(_) => Err(LineError::Duplicate(name.into())),
        None => Ok(()),
    }
}

fn declared<'a>(
    name: &[u8],
    rules: impl Iterator<Item = &'a [u8]>,
    channels: Channels,
) -> Result<User, LineError> {
    let (rules, mut read_count) = (Vec::from_iter(rules), 0);
    let counted = rules.iter().copied().inspect(|_| read_count += 1);
    let outcome = User::new(name, channels).changed(counted, channels);
    outcome.map_err(|error| match error {
        UserError::Name => LineError::Name,
        UserError::OpenSelector(_) => LineError::OpenSelector,
        UserError::Rule { rule, cause } => {
            let is_safe =
                !rule.to_string().contains(['>', '<']) && may_show(&rules, read_count - 1);
            if is_safe {
                LineError::Rule(rule, cause)
            } else {
                LineError::SecretRule(read_count, cause)
            }
        }
    })
}

/// An unknown word may be the rest of a password that has a space, or one that lacks its `>`.
fn may_show(rules: &[&[u8]], index: usize) -> bool {
    let is_password = |word: &&[u8]| matches!(word, [b'>' | b'<' | b'#' | b'!', ..]);
    let has_login =
        rules.iter().any(|word| is_password(word) || word.eq_ignore_ascii_case(b"nopass"));
    let is_near_password = rules[index.saturating_sub(1)..=index].iter().any(is_password);
    is_plainly_no_password(rules[index]) || has_login && !is_near_password
}

/// Whether it has the form of a permission, or is a keyword with a slip or two.
fn is_plainly_no_password(word: &[u8]) -> bool {
    const KEYWORDS: &str = "user on off nopass resetpass reset allkeys resetkeys allchannels \
        resetchannels allcommands nocommands clearselectors sanitize-payload skip-sanitize-payload";
    let text = String::from_utf8_lossy(word).to_lowercase();
    let is_near = |keyword: &str| strsim::osa_distance(keyword, &text) <= 1 + keyword.len() / 8;
    text.starts_with(['+', '-', '~', '&', '%', '(', '@', '*'])
        || !text.starts_with(['>', '<']) && KEYWORDS.split(' ').any(is_near)
}

impl Users {
    /// The content of an ACL file. The format has no quoting, so this fails on a user whose line
    /// would be read as something else: one with no name, or with a `)` that ends a selector early.
    pub fn to_file(&self) -> Result<Vec<u8>, FileError> {
        let mut content = Vec::new();
        for user in self.all() {
            let (line, mut found) = (user.line(), BTreeMap::new());
            let is_read = read_line(&line, Channels::None, &mut found).is_ok();
            if !is_read || found.get(user.name()).is_none_or(|read| read.line() != line) {
                return Err(FileError::Unwritable(Quoted::from(user.name())));
            }
            content.extend(line.iter().chain(b"\n"));
        }
        Ok(content)
    }
}
