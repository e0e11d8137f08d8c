//! Opens a connection and readies it with plain blocking calls, before the clock starts.

use std::io::ErrorKind;

use crate::cluster::Address;
use crate::error::excerpt;
use crate::pattern::digits;
use crate::scanner::{Reply, Scanner};
use crate::stream::{Connector, Stream};
use crate::template::Template;
use crate::{Error, Result};

/// Connects, sends the setup commands and then `last`, and waits for each reply.
///
/// It returns the scanner too, which may already hold the start of a subscriber's first message.
/// `on_text` is given each reply that is a string.
pub fn open(
    connector: &Connector,
    to: &Address,
    number: u64,
    last: &str,
    mut on_text: impl FnMut(&[u8]),
) -> Result<(Stream, Scanner)> {
    let options = connector.options;
    let templates = options.setup.iter().map(String::as_str).chain([last]);
    let mut request = Vec::new();
    let mut pending_replies = 0;
    for text in templates {
        let template = Template::parse(text, options.value_size as usize)?;
        template.request.render(&mut request, |_| digits(number));
        pending_replies += template.commands.len();
    }

    let mut stream = connector.connect(to).map_err(|cause| {
        let path = options.socket.as_ref().map(|path| path.display().to_string());
        Error::Connect { address: path.unwrap_or(format!("{}:{}", to.host, to.port)), cause }
    })?;
    stream.write_all(&request)?;

    let mut scanner = Scanner::default();
    // This holds a whole TLS record, so that no text is left behind in the session.
    let mut buffer = [0; 16 * 1024];
    while pending_replies > 0 {
        let length = match stream.read(&mut buffer) {
            Ok(0) => return Err(Error::Closed),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return Err(Error::Timeout(options.timeout()));
            }
            outcome => outcome?,
        };
        scanner.feed(&buffer[..length], |reply| {
            match reply {
                Reply::Error(text) => return Err(Error::Refused(excerpt(text))),
                Reply::Text(text) => on_text(text),
                _ => {}
            }
            pending_replies = pending_replies.saturating_sub(1);
            Ok(())
        })?;
    }
    Ok((stream, scanner))
}
