//! Runs scripts and libraries against a small stand-in for the server.

mod functions;
mod key_check;
mod limits;
mod scripts;

use std::sync::Arc;

use rondo_lua::{
    AclCheck, Interpreter, Invocation, KeyPositions, Killed, Library, Propagation, RunError,
    ScriptHost,
};
use rondo_resp::{Arguments, Output, Protocol, Reply, Requests};

const ALLOWANCE_BYTES: usize = 8 << 20;

/// Knows `ECHO`, and `RAW`, whose argument is its whole reply.
#[derive(Default)]
struct Server {
    call_count: usize,
    propagation: Option<Propagation>,
    is_killing: bool,
    /// The polls since the last command.
    poll_count: usize,
    /// It kills at this many, once a command has run.
    poll_count_max: Option<usize>,
}

impl ScriptHost for Server {
    fn call(&mut self, command: Arguments, reply: &mut Reply) {
        (self.call_count, self.poll_count) = (self.call_count + 1, 0);
        match command.collect::<Vec<_>>()[..] {
            [b"echo", text] => reply.bulk(text),
            [b"raw", frames] => reply.output().push(frames),
            _ => reply.error("ERR unknown"),
        }
    }

    fn effect_bytes(&self) -> usize {
        0
    }

    fn permission(&mut self, command: Arguments) -> AclCheck {
        match command.collect::<Vec<_>>()[..] {
            [b"echo", _] => AclCheck::Granted,
            [b"echo", ..] => AclCheck::WrongArity,
            [b"raw", ..] => AclCheck::Denied,
            _ => AclCheck::UnknownCommand,
        }
    }

    fn set_propagation(&mut self, propagation: Propagation) {
        self.propagation = Some(propagation);
    }

    fn poll(&mut self) -> Result<(), Killed> {
        self.poll_count += 1;
        let is_overdue = self.call_count > 0 && Some(self.poll_count) == self.poll_count_max;
        if self.is_killing || is_overdue { Err(Killed) } else { Ok(()) }
    }
}

fn key_table(name: &[u8], subcommand: Option<&[u8]>) -> Option<KeyPositions> {
    let range = |first, last, step| Some(KeyPositions::Range { first, last, step });
    match (name, subcommand) {
        (b"get" | b"set" | b"hexists" | b"hincrby" | b"pexpire" | b"pttl", _) => range(1, 1, 1),
        (b"del" | b"exists", _) => range(1, -1, 1),
        (b"mset", _) => range(1, -1, 2),
        (b"blpop", _) => range(1, -2, 1),
        (b"rename", _) => range(1, 2, 1),
        (b"object", Some(b"encoding")) => range(2, 2, 1),
        (b"publish", _) => Some(KeyPositions::Publishes),
        (b"time", _) => Some(KeyPositions::None),
        _ => None,
    }
}

struct Core {
    interpreter: Interpreter,
    server: Server,
}

impl Core {
    fn new() -> Core {
        let mut interpreter = Interpreter::new(Arc::new(rondo_lua::Random::new(1)));
        interpreter.set_allowance(ALLOWANCE_BYTES);
        Core { interpreter, server: Server::default() }
    }

    fn eval(&mut self, source: &str) -> String {
        self.eval_with(source, &[], &[])
    }

    /// The RESP3 reply in printable form, with `SHA` for the script's digest.
    fn eval_with(&mut self, source: &str, keys: &[&str], arguments: &[&str]) -> String {
        let script = self.interpreter.load_script(source.as_bytes(), key_table);
        let reply = printed(keys, arguments, |invocation, reply| {
            self.interpreter.run_script(&script?, invocation, &mut self.server, reply)
        });
        reply.replace(
            str::from_utf8(rondo_lua::ScriptSha::of(source.as_bytes()).as_ref()).unwrap(),
            "SHA",
        )
    }

    fn load(&mut self, code: &str) -> Result<Arc<Library>, String> {
        let source = format!("#!lua name=library\n{code}");
        self.interpreter
            .load_library(source.as_bytes(), key_table, true)
            .map_err(|error| error.to_string())
    }

    fn fcall(&mut self, library: &Arc<Library>, index: usize) -> String {
        printed(&["key"], &["argument"], |invocation, reply| {
            self.interpreter.run_function(library, index, invocation, &mut self.server, reply)
        })
    }
}

fn printed(
    keys: &[&str],
    arguments: &[&str],
    run: impl FnOnce(Invocation, &mut Reply) -> Result<(), RunError>,
) -> String {
    let (keys, arguments) = (Requests::from_iter(keys), Requests::from_iter(arguments));
    let mut output = Output::default();
    let reply = &mut Reply::new(&mut output, Protocol::Resp3);
    if let Err(error) = run(Invocation { keys: keys.all(), arguments: arguments.all() }, reply) {
        reply.error(error.text);
    }
    let printable = |byte: &u8| match byte {
        b'"' | b'\'' => char::from(*byte).to_string(),
        _ => byte.escape_ascii().to_string(),
    };
    output.contiguous().iter().map(printable).collect()
}
