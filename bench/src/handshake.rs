//! Opens a connection and readies it with plain blocking calls, before the clock starts.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};

use crate::error::excerpt;
use crate::pattern::digits;
use crate::scanner::{Reply, Scanner};
use crate::template::Template;
use crate::{Error, Options, Result};

/// Connects, sends the setup commands and then `last`, and waits for each reply.
///
/// The scanner comes along because a subscriber's first message may follow its last reply at once.
pub fn open(options: &Options, number: u64, last: &str) -> Result<(TcpStream, Scanner)> {
    let templates = options.setup.iter().map(String::as_str).chain([last]);
    let mut request = Vec::new();
    let mut owed = 0;
    for text in templates {
        let template = Template::parse(text, options.value_size as usize)?;
        template.request.render(&mut request, |_| digits(number));
        owed += template.commands.len();
    }

    let mut stream = connect(options).map_err(|cause| Error::Connect {
        host: options.host.clone(),
        port: options.port,
        cause,
    })?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(options.timeout()))?;
    stream.write_all(&request)?;

    let mut scanner = Scanner::default();
    let mut buffer = [0; 1024];
    while owed > 0 {
        let length = match stream.read(&mut buffer) {
            Ok(0) => return Err(Error::Closed),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return Err(Error::Timeout(options.timeout()));
            }
            outcome => outcome?,
        };
        scanner.feed(&buffer[..length], |reply| {
            if let Reply::Error(text) = reply {
                return Err(Error::Refused(excerpt(text)));
            }
            owed = owed.saturating_sub(1);
            Ok(())
        })?;
    }
    Ok((stream, scanner))
}

/// Tries each of the host's addresses in turn.
fn connect(options: &Options) -> io::Result<TcpStream> {
    let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
    for address in (options.host.as_str(), options.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, options.timeout()));
    }
    outcome
}
