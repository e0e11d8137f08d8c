//! Users as files declare them: the `user` lines of a configuration file, and the ACL file.
//!
//! Errors here reach the log, so they quote no rule that could be a password or part of one.

use std::collections::BTreeMap;
use std::path::Path;

use rondo_model::error::{FileError, LineError, Quoted, UserError};

use super::{Channels, DEFAULT_NAME, Secret, User, Users};
use crate::file::without_byte_order_mark;
use crate::given;
use crate::prelude::*;

/// A `user` line. It takes effect only when the whole configuration is read, since
/// `acl-pubsub-default` and `requirepass` may come after it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declaration {
    name: Vec<u8>,
    rules: Vec<Secret>,
}

impl Config {
    pub(crate) fn declare_user(&mut self, name: &[u8], rules: &[Vec<u8>]) -> Result<(), LineError> {
        if self.declared_users.iter().any(|earlier| earlier.name == name) {
            return Err(LineError::Duplicate(name.into()));
        }
        declared(name, rules.iter().map(Vec::as_slice), self.acl_pubsub_default)?;
        let rules = rules.iter().cloned().map(Secret).collect();
        self.declared_users.push(Declaration { name: name.to_vec(), rules });
        Ok(())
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
        for Declaration { name, rules } in std::mem::take(&mut self.declared_users) {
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
    let lines = without_byte_order_mark(&content).split(|b| *b == b'\n');
    for (line, number) in lines.zip(1..) {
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
    let mut words = list_words(line);
    let name = match (words.next(), words.next()) {
        (None | Some([b'#', ..]), _) => return Ok(()),
        (Some(keyword), Some(name)) if keyword.eq_ignore_ascii_case(b"user") => name,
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
    User::new(name, channels).changed(rules, channels).map_err(|error| match error {
        UserError::Name => LineError::Name,
        UserError::OpenSelector(_) => LineError::OpenSelector,
        UserError::Rule { rule, cause: RuleError::UnknownName } => LineError::UnknownName(rule),
        UserError::Rule { cause, .. } => LineError::Rule(cause),
    })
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
