//! Whether a connection is served at all.

use crate::prelude::*;

/// Gives a new connection the default user, unless it is turned away.
pub(crate) fn welcome(config: &Config, client: &Client, client_count: usize) -> Result<()> {
    config.users.log_out(client);
    if client_count >= config.maxclients {
        Err(SessionError::TooManyClients.into())
    } else if config.is_protected() && !client.endpoints.is_local {
        Err(AclError::ProtectedMode.into())
    } else {
        Ok(())
    }
}

/// Whether this is a line of an HTTP request. A web page can make a browser send one to a port on
/// its own host, with commands as its body.
#[cold]
pub(crate) fn is_http(request: &Arguments) -> bool {
    let name = request.get(0).unwrap_or_default();
    name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:")
}

#[cfg(test)]
mod tests {
    use super::*;
    use rondo_model::Endpoints;
    use rondo_model::client::Address;

    fn is_welcome(config: &Config, is_local: bool) -> bool {
        let client =
            Client::new(Address::default(), Endpoints { is_local, ..Endpoints::default() }, 0);
        let refusal = welcome(config, &client, 0).err();
        refusal.inspect(|error| assert!(error.to_string().starts_with("DENIED "))).is_none()
    }

    #[test]
    fn protected_mode_keeps_other_hosts_out_until_there_is_a_password() {
        let mut config = Config::default();
        assert!(is_welcome(&config, true) && !is_welcome(&config, false));
        assert!(is_welcome(&Config { protected_mode: false, ..Config::default() }, false));
        config.users.require_password(b"secret");
        assert!(is_welcome(&config, false));
    }
}
