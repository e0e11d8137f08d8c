//! The cursor through which every handler reads its arguments.

use rondo_resp::number::{parse_f64, parse_i64};
use rondo_resp::{Arguments, Chunk};

use crate::{Command, Error, Result};

/// The arguments that follow a command's name, or its subcommand's.
#[derive(Clone)]
pub struct Args<'a> {
    command: &'static Command,
    rest: Arguments<'a>,
}

impl<'a> Args<'a> {
    #[inline]
    pub fn new(command: &'static Command, rest: Arguments<'a>) -> Self {
        Args { command, rest }
    }

    pub fn command(&self) -> &'static Command {
        self.command
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The next argument, which the command's arity guarantees.
    #[inline]
    pub fn bytes(&mut self) -> &'a [u8] {
        debug_assert!(!self.is_empty(), "the arity of {} is too lax", self.command.name);
        self.rest.next().unwrap_or_default()
    }

    /// The next argument, where the command's row says that it is a key.
    #[inline]
    pub fn key(&mut self) -> &'a [u8] {
        self.bytes()
    }

    /// Takes the next argument if it came in chunks, which only a row that `takes_chunks` gets.
    #[inline]
    pub fn chunks(&mut self) -> Option<&'a [Chunk]> {
        self.rest.next_chunks()
    }

    /// The next argument, whose absence is a syntax error.
    #[inline]
    pub fn value(&mut self) -> Result<&'a [u8]> {
        self.rest.next().ok_or(Error::Syntax)
    }

    #[inline]
    pub fn optional(&mut self) -> Option<&'a [u8]> {
        self.rest.next()
    }

    #[inline]
    pub fn peek(&self) -> Option<&'a [u8]> {
        self.rest.get(0)
    }

    /// Takes the next argument if it is `word`, in any letter case.
    #[inline]
    pub fn flag(&mut self, word: &str) -> bool {
        let is_next = self.peek().is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()));
        if is_next {
            self.rest.next();
        }
        is_next
    }

    /// Takes the next argument if it is one of the words, and gives that word's meaning.
    #[inline]
    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        let next = self.peek()?;
        let (_, meaning) =
            choices.iter().find(|(word, _)| next.eq_ignore_ascii_case(word.as_bytes()))?;
        self.rest.next();
        Some(*meaning)
    }

    #[inline]
    pub fn integer(&mut self) -> Result<i64> {
        self.integer_or(Error::NotInteger)
    }

    /// An integer that fits `T`. Any other argument gives `error`.
    #[inline]
    pub fn integer_or<T: TryFrom<i64>>(&mut self, error: impl Into<Error>) -> Result<T> {
        let integer = parse_i64(self.value()?).and_then(|integer| integer.try_into().ok());
        integer.ok_or_else(|| error.into())
    }

    pub fn integer_between(&mut self, least: i64, most: i64) -> Result<i64> {
        let integer = self.integer()?;
        if (least..=most).contains(&integer) {
            Ok(integer)
        } else {
            Err(Error::NotBetween { least, most })
        }
    }

    /// An integer that is not negative.
    pub fn count(&mut self) -> Result<usize> {
        self.integer_or(Error::NotPositive)
    }

    pub fn double(&mut self) -> Result<f64> {
        parse_f64(self.value()?).ok_or(Error::NotFloat)
    }

    /// A timeout in seconds, as the time at which it ends. Zero means never.
    pub fn timeout_seconds(&mut self, now_ms: u64) -> Result<Option<u64>> {
        let seconds = parse_f64(self.value()?).ok_or(Error::TimeoutNotFloat)?;
        deadline_after((seconds * 1000.0).ceil() as i64, now_ms)
    }

    /// A timeout in milliseconds, as the time at which it ends. Zero means never.
    pub fn timeout_ms(&mut self, now_ms: u64) -> Result<Option<u64>> {
        deadline_after(self.integer_or(Error::TimeoutNotInteger)?, now_ms)
    }

    /// Takes up to `count` arguments.
    #[inline]
    pub fn split(&mut self, count: usize) -> Arguments<'a> {
        self.rest.split_front(count)
    }

    /// Takes all that is left.
    #[inline]
    pub fn rest(&mut self) -> Arguments<'a> {
        self.split(usize::MAX)
    }

    /// Takes the remaining arguments in pairs. An odd count is an arity error.
    #[inline]
    pub fn pairs(
        &mut self,
    ) -> Result<impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone + use<'a>> {
        if self.len() % 2 == 1 {
            return Err(self.wrong_arity());
        }
        Ok(self.rest().pairs())
    }

    /// An argument that is left over is a syntax error.
    #[inline]
    pub fn finish(&self) -> Result<()> {
        if self.is_empty() { Ok(()) } else { Err(Error::Syntax) }
    }

    /// Redis's error for a subcommand with more arguments than it takes.
    pub fn wrong_subcommand(&self) -> Error {
        let (container, name) = self.command.name.split_once('|').unwrap_or_default();
        Error::WrongSubcommand { name: name.as_bytes().into(), container }
    }

    pub fn wrong_arity(&self) -> Error {
        Error::WrongArity(self.command.name)
    }
}

fn deadline_after(timeout_ms: i64, now_ms: u64) -> Result<Option<u64>> {
    if timeout_ms < 0 {
        return Err(Error::TimeoutNegative);
    }
    let deadline_ms = timeout_ms.checked_add_unsigned(now_ms).ok_or(Error::TimeoutOutOfRange)?;
    Ok((timeout_ms > 0).then_some(deadline_ms as u64))
}
