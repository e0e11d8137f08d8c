//! One user: its passwords, its selectors, and the rules that change them.

use rondo_model::error::{Quoted, UserError};

use super::password::PasswordHash;
use super::pattern::{Rights, is_word};
use super::selector::{Channels, Selector};
use super::{DEFAULT_NAME, SelectorDenial};
use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    name: Box<[u8]>,
    is_enabled: bool,
    /// `None` takes any password.
    passwords: Option<Vec<PasswordHash>>,
    /// This flag is only reported, since every payload of `RESTORE` is checked anyway.
    skips_sanitizing: bool,
    root: Selector,
    selectors: Vec<Selector>,
}

impl User {
    /// A user that is off and may do nothing.
    pub fn new(name: &[u8], channels: Channels) -> Self {
        User {
            name: name.into(),
            is_enabled: false,
            passwords: Some(Vec::new()),
            skips_sanitizing: false,
            root: Selector::new(channels),
            selectors: Vec::new(),
        }
    }

    pub(super) fn open_default() -> Self {
        let user = User::new(DEFAULT_NAME, Channels::All);
        User { is_enabled: true, passwords: None, root: Selector::full(), ..user }
    }

    /// Applies ACL rules to this user. A selector in parentheses may span several words.
    pub fn changed<'a>(
        mut self,
        mut words: impl Iterator<Item = &'a [u8]>,
        channels: Channels,
    ) -> Result<User, UserError> {
        if !is_word(&self.name) {
            return Err(UserError::Name);
        }
        while let Some(first) = words.next() {
            let mut rule = first.to_vec();
            while rule.starts_with(b"(") && !rule.ends_with(b")") {
                rule.push(b' ');
                rule.extend(words.next().ok_or_else(|| UserError::OpenSelector(first.into()))?);
            }
            self.apply(&rule, channels)
                .map_err(|cause| UserError::Rule { rule: Quoted::whole(&rule), cause })?;
        }
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], channels: Channels) -> Result<(), RuleError> {
        match (rule.to_ascii_lowercase().as_slice(), rule) {
            (b"", _) => {}
            (b"on", _) => self.is_enabled = true,
            (b"off", _) => self.is_enabled = false,
            (b"nopass", _) => self.passwords = None,
            (b"resetpass", _) => self.passwords = Some(Vec::new()),
            (b"sanitize-payload", _) => self.skips_sanitizing = false,
            (b"skip-sanitize-payload", _) => self.skips_sanitizing = true,
            (b"clearselectors", _) => self.selectors.clear(),
            (b"reset", _) => *self = User::new(&self.name, channels),
            (_, [b'>', password @ ..]) => self.add_password(PasswordHash::of(password)),
            (_, [b'#', digits @ ..]) => self.add_password(PasswordHash::parse(digits)?),
            (_, [b'<', password @ ..]) => self.remove_password(PasswordHash::of(password))?,
            (_, [b'!', digits @ ..]) => self.remove_password(PasswordHash::parse(digits)?)?,
            (_, [b'(', rules @ .., b')']) => {
                let mut selector = Selector::new(channels);
                list_words(rules).try_for_each(|rule| selector.apply(rule))?;
                self.selectors.push(selector);
            }
            _ => self.root.apply(rule)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: PasswordHash) {
        let hashes = self.passwords.get_or_insert_default();
        if !hashes.contains(&hash) {
            hashes.push(hash);
        }
    }

    fn remove_password(&mut self, hash: PasswordHash) -> Result<(), RuleError> {
        let hashes = self.passwords.as_mut().filter(|hashes| hashes.contains(&hash));
        hashes.ok_or(RuleError::NoSuchPassword)?.retain(|known| *known != hash);
        Ok(())
    }

    pub(super) fn require_password(&mut self, password: &[u8]) {
        self.passwords = (!password.is_empty()).then(|| vec![PasswordHash::of(password)]);
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn takes_any_password(&self) -> bool {
        self.passwords.is_none()
    }

    /// Whether anyone can log in as this user.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_enabled && self.takes_any_password()
    }

    pub fn accepts(&self, password: &[u8]) -> bool {
        let is_known = |hashes| PasswordHash::of(password).is_among(hashes);
        self.passwords.as_deref().is_none_or(is_known) && self.is_enabled
    }

    #[inline]
    pub(crate) fn may_do_everything(&self) -> bool {
        self.root.is_full()
    }

    /// Judges a whole request. If no selector allows it, the one that got furthest says why.
    #[inline]
    pub fn check<'a>(
        &self,
        command: &'static Command,
        request: &Arguments<'a>,
    ) -> Result<(), SelectorDenial<'a>> {
        let Err(mut furthest) = self.root.check(command, request) else { return Ok(()) };
        for selector in &self.selectors {
            let Err(selector_denial) = selector.check(command, request) else { return Ok(()) };
            furthest = furthest.max(selector_denial);
        }
        Err(furthest)
    }

    /// Whether one selector allows both the request and the reading of any key.
    pub fn may_read_all_keys(&self, command: &'static Command, request: &Arguments) -> bool {
        self.all_selectors().any(|selector| {
            selector.allows_all_keys(Rights::READ) && selector.check(command, request).is_ok()
        })
    }

    /// Whether a report, such as `HOTKEYS GET`, may show this key's name to the user.
    pub fn may_read(&self, key: &[u8]) -> bool {
        self.all_selectors().any(|selector| selector.allows_key(key, Rights::READ))
    }

    /// Whether one selector allows both the request and a write to a key that it does not name.
    pub fn may_write(&self, command: &'static Command, request: &Arguments, key: &[u8]) -> bool {
        self.all_selectors().any(|selector| {
            selector.allows_key(key, Rights::WRITE) && selector.check(command, request).is_ok()
        })
    }

    pub fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        self.all_selectors().any(|selector| selector.allows_channel(name, is_pattern))
    }

    fn all_selectors(&self) -> impl Iterator<Item = &Selector> {
        [&self.root].into_iter().chain(&self.selectors)
    }

    pub fn root(&self) -> &Selector {
        &self.root
    }

    /// The selectors other than the root.
    pub fn selectors(&self) -> &[Selector] {
        &self.selectors
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let mut flags = vec![if self.is_enabled { "on" } else { "off" }];
        flags.extend(self.takes_any_password().then_some("nopass"));
        let payload =
            if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" };
        flags.push(payload);
        flags
    }

    pub fn password_hashes(&self) -> Vec<String> {
        self.passwords.iter().flatten().map(|hash| hash.to_hex()).collect()
    }

    /// The name, then the rules that make this user out of a new one. A selector is one word.
    pub(crate) fn declaration(&self) -> Vec<Vec<u8>> {
        let mut words = vec![self.name.to_vec()];
        words.extend(self.flags().into_iter().map(Vec::from));
        words.extend(self.password_hashes().iter().map(|hash| format!("#{hash}").into()));
        words.extend(self.root.rules());
        let enclose = |selector: &Selector| [b"(", &*selector.rules().join(&b' '), b")"].concat();
        words.extend(self.selectors.iter().map(enclose));
        words
    }

    /// The user's line in `ACL LIST` and in the ACL file.
    pub fn line(&self) -> Vec<u8> {
        [b"user ", &*self.declaration().join(&b' ')].concat()
    }
}
