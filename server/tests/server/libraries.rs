//! Real client libraries, with their default settings. The tests for JavaScript and Python are in
//! `tests/libraries`, and `scripts/install-clients` installs what they need.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::support::*;
use redis::{Commands, RedisResult};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub fn clients_folder() -> PathBuf {
    env::var_os("RONDO_CLIENTS").map_or(Path::new(PROJECT).join("target/clients"), Into::into)
}

fn run_tests(interpreter: &str, file: &str) {
    with_server(|server| run_tests_on(server, interpreter, file));
}

/// Runs a file of tests, which finds the server at `RONDO_PORT` and the manual at `RONDO_DOCS`.
pub fn run_tests_on(server: &Server, interpreter: &str, file: &str) {
    let (project, clients) = (Path::new(PROJECT), clients_folder());
    let program = clients.join(interpreter);
    assert!(program.exists(), "{} is missing: run scripts/install-clients", program.display());
    // Node looks for packages only in the folders above a file.
    let folder = tempfile::tempdir_in(&clients).unwrap();
    let copy = folder.path().join(file);
    fs::copy(project.join("server/tests/libraries").join(file), &copy).unwrap();
    let mut command = Command::new(&program);
    command.arg(copy).env("RONDO_DOCS", project.join("docs"));
    output_of(command.env("RONDO_PORT", server.port().to_string()));
}

#[test]
fn bullmq_runs_delayed_retried_and_dependent_jobs() {
    run_tests("bin/node", "bullmq.test.mjs");
}

#[test]
fn node_redis_and_ioredis_work() {
    run_tests("bin/node", "clients.test.mjs");
}

#[test]
fn redis_py_works() {
    run_tests("python/bin/python", "test_redis_py.py");
}

#[test]
fn the_manuals_recipes_for_leases_work() {
    let server = Server::start(BINARY, 2, &[]);
    run_tests_on(&server, "bin/node", "leases.test.mjs");
    run_tests_on(&server, "python/bin/python", "test_leases.py");
}

#[test]
fn redis_rs_works_in_both_protocols() {
    with_server(|server| {
        for protocol in ["resp2", "resp3"] {
            let address = format!("redis://127.0.0.1:{}/2?protocol={protocol}", server.port());
            use_redis_rs(&redis::Client::open(address).unwrap()).unwrap();
        }
    });
}

fn use_redis_rs(client: &redis::Client) -> RedisResult<()> {
    let mut connection = client.get_connection()?;
    connection.hset_multiple::<_, _, _, ()>("user", &[("age", 7), ("visits", 2)])?;
    let user: HashMap<String, i64> = connection.hgetall("user")?;
    assert_eq!(user, HashMap::from([("age".into(), 7), ("visits".into(), 2)]));

    connection.set::<_, _, ()>("from", 5)?;
    let (moved,): (i64,) = redis::transaction(&mut connection, &["from"], |connection, pipe| {
        let amount: i64 = connection.get("from")?;
        pipe.del("from").ignore().set("to", amount).ignore().get("to").query(connection)
    })?;
    assert_eq!(moved, 5);

    let script = redis::Script::new("return redis.call('incrby', KEYS[1], ARGV[1])");
    assert_eq!(script.key("to").arg(2).invoke::<i64>(&mut connection)?, 7);
    Ok(())
}
