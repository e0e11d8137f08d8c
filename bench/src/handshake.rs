//! Opens a connection and readies it with plain blocking calls, before the clock starts.

use std::io::ErrorKind;
use std::sync::Arc;

use crate::cluster::Address;
use crate::error::excerpt;
use crate::pattern::digits;
use crate::scanner::{Reply, Scanner};
use crate::stream::{Connector, Stream};
use crate::template::{Command, Template};
use crate::values::Values;
use crate::{Error, Options, Result};

/// What each new connection sends first.
pub fn setup(options: &Options, values: &Arc<Values>) -> Result<Vec<Template>> {
    let auth = options.password.as_deref().map(|password| auth(&options.user, password));
    let database = options.dbnum.to_string();
    let select = (options.dbnum != 0).then(|| Command::literal(["SELECT", &database]));
    let hello = options.resp3.then(|| Command::literal(["HELLO", "3"]));
    let own = options.setup.iter().map(|text| {
        let template = Template::parse(text, values)?;
        if template.words().any(|word| word.is_fresh()) {
            let reason = "--setup cannot hold a fresh number; use __connection__";
            return Err(Error::Template { template: text.clone(), reason });
        }
        Ok(template)
    });
    let first = [auth, select, hello].into_iter().flatten();
    first.map(|command| Ok(Template::new(vec![command]))).chain(own).collect()
}

fn auth(user: &Option<String>, password: &str) -> Command {
    Command::literal(["AUTH"].into_iter().chain(user.as_deref()).chain([password]))
}

pub struct Opened {
    pub stream: Stream,
    /// It may already hold the start of a subscriber's first message.
    pub scanner: Scanner,
    /// The last reply that was a string.
    pub text: String,
}

/// Connects, sends the setup commands and then `last`, and waits for each reply.
pub fn open(connector: &Connector, to: &Address, number: u64, last: &[&str]) -> Result<Opened> {
    open_with(connector, to, &connector.setup, number, last)
}

pub fn open_with(
    connector: &Connector,
    to: &Address,
    setup: &[Template],
    number: u64,
    last: &[&str],
) -> Result<Opened> {
    let options = connector.options;
    let is_probe = last == ["PING"];
    let last = Template::new(vec![Command::literal(last.iter().copied())]);
    let templates = || setup.iter().chain([&last]);
    let (mut request, number) = (Vec::new(), digits(number));
    templates().for_each(|template| template.render(&mut request, |_| number));
    let mut pending = templates().flat_map(|template| &template.commands).peekable();

    let mut stream = connector.connect(to).map_err(|cause| {
        let path = options.socket.as_ref().map(|path| path.display().to_string());
        Error::Connect { address: path.unwrap_or(format!("{}:{}", to.host, to.port)), cause }
    })?;
    stream.write_all(&request)?;

    let (mut scanner, mut last_text) = (Scanner::default(), String::new());
    // This holds a whole TLS record, so that no text is left behind in the session.
    let mut buffer = [0; 16 * 1024];
    while pending.peek().is_some() {
        let length = match stream.read(&mut buffer) {
            Ok(0) => return Err(Error::Closed),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return Err(Error::Timeout(options.timeout()));
            }
            outcome => outcome?,
        };
        scanner.feed(&buffer[..length], |reply| {
            let expected = pending.next().and_then(|command| command.expected.as_ref());
            match reply {
                // Many users may only read and write. Their refusal shows a live server as well.
                Reply::Error(text)
                    if is_probe && pending.peek().is_none() && text.starts_with(b"NOPERM") => {}
                Reply::Error(text) => return Err(Error::Refused(excerpt(text))),
                Reply::Text(text) if expected.is_some_and(|it| !it.matches(text, |_| &number)) => {
                    return Err(Error::Refused(excerpt(text)));
                }
                Reply::Text(text) => last_text = String::from_utf8_lossy(text).into(),
                _ => {}
            }
            Ok(())
        })?;
    }
    Ok(Opened { stream, scanner, text: last_text })
}

/// The server to load: the one that the options name, or the master that a Sentinel there names.
pub fn find_server(connector: &Connector) -> Result<Address> {
    let (options, given) = (connector.options, Address::of(connector.options));
    let Some(name) = &options.sentinel else { return Ok(given) };
    let password = options.sentinel_password.as_deref();
    let login = password.map(|it| Template::new(vec![auth(&options.sentinel_user, it)]));
    let info = open_with(connector, &given, login.as_slice(), 0, &["INFO", "sentinel"])
        .map_err(|cause| Error::Sentinel(cause.into()))?
        .text;
    let address = info.lines().find_map(|line| {
        let (_, fields) = line.split_once(&format!(":name={name},"))?;
        Address::parse(fields.split(',').find_map(|it| it.strip_prefix("address="))?, options)
    });
    let address = address
        .ok_or_else(|| Error::Options(format!("no Sentinel there knows a master {name:?}")))?;
    // In a failover a Sentinel goes on naming the old master for a moment.
    match open(connector, &address, 0, &["INFO", "replication"]) {
        Ok(opened) if opened.text.contains("role:slave") => Err(Error::Demoted),
        Ok(_) | Err(Error::Refused(_)) => Ok(address),
        Err(error) => Err(error),
    }
}
