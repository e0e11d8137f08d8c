//! Users and their rights.

use crate::support::*;
mod checks;
mod files;
mod reports;
mod rules;

const NO_KEY: &str = "-NOPERM No permissions to access a key";
const NO_CHANNEL: &str = "-NOPERM No permissions to access a channel";

/// Makes a user, and returns a connection of its.
fn log_in(server: &Server, name: &str, rules: &str) -> Client {
    server.client().check(&format!("ACL SETUSER {name} on >secret {rules}"), "+OK");
    let mut client = server.client();
    client.check(&format!("AUTH {name} secret"), "+OK");
    client
}
