//! One mix of the main commands, through each way that a command can reach a server.
//!
//! Pinned, for each CPU second: `GET`, `SET`, `INCR`, `HGET`, `HSET` and `ZADD` on 100,000 keys of
//! each kind.

use rondo_testkit::Authority;

use super::*;

const KEYS: u64 = 100_000;

/// Each has a weight, a name, a key and further arguments.
const MIX: [(u32, &str, &str, &str); 6] = [
    (10, "GET", "__key__", ""),
    (2, "SET", "__key__", "__value__"),
    (2, "INCR", "count:__index__", ""),
    (3, "HGET", "user:__index__", "name"),
    (1, "HSET", "user:__index__", "name __value__"),
    (2, "ZADD", "scores:__index__", "__random__ member"),
];

const SCRIPT: &str = "return redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))";
/// The server has to check both the command and the key of each of this user's requests.
const RESTRICTED_USER: &str = "ACL SETUSER app on >secret +@read +@write +ping -@dangerous \
                               ~key:* ~count:* ~user:* ~scores:*";

pub fn run(bench: &Benchmark) -> Result<()> {
    let (authority, dir) = (Authority::generate(), tempfile::tempdir()?);
    let start = |directives| bench.start_all(Setup { directives, ..Setup::PINNED }, fill);
    let row = |name, servers: &[Server], load: &dyn Fn(&Server) -> Result<Options>| {
        bench.compare(name, servers, AtLeast(1.5, FasterPeer), |server| {
            server.run(&load(server)?).map(Sample::efficiency)
        })
    };
    let after = |setup: &'static [&str]| {
        move |server: &Server| {
            Ok(Options { setup: setup.iter().map(|&line| line.into()).collect(), ..plain(server) })
        }
    };

    let servers = start(&[])?;
    row("RESP2", &servers, &after(&[]))?;
    row("RESP3", &servers, &after(&["HELLO 3"]))?;
    row("MULTI", &servers, &|server| {
        Ok(mix(server, |name, key, rest| format!("MULTI ; {name} {key} {rest} ; EXEC")))
    })?;
    row("a script", &servers, &|server| {
        let call = scripts::evalsha(server, SCRIPT)?;
        Ok(mix(server, |name, key, rest| format!("{call} 1 {key} {name} {rest}")))
    })?;
    row("a restricted user", &servers, &|server| {
        server.client()?.call(RESTRICTED_USER)?;
        after(&["AUTH app secret"])(server)
    })?;
    // This comes last on its servers, since they remember the keys of clients that have left.
    row("a tracking client", &servers, &after(&["HELLO 3", "CLIENT TRACKING ON"]))?;
    drop(servers);

    let socket_of = |product: Product| dir.path().join(product.to_string());
    let on_socket = |product| {
        let directives = &["--unixsocket", &socket_of(product).display().to_string()];
        filled(Server::start(bench, product, Setup { directives, ..Setup::PINNED })?)
    };
    row("the Unix socket", &each_product(on_socket)?, &|server| {
        Ok(Options { socket: Some(socket_of(server.product)), ..plain(server) })
    })?;

    let directives = authority.arguments(&["--tls-auth-clients", "no"]);
    let servers = start(&directives)?;
    servers.iter().try_for_each(Server::switch_to_tls)?;
    row("TLS", &servers, &|server| Ok(production::over_tls(plain(server), &authority)))?;
    drop(servers);

    let node =
        |product| filled(cluster::start_cluster(bench, product, Setup::PINNED, (1, 0))?.remove(0));
    row("a cluster node", &each_product(node)?, &after(&[]))
}

fn mix(server: &Server, template: impl Fn(&str, &str, &str) -> String) -> Options {
    let commands =
        MIX.map(|(weight, name, key, rest)| format!("{weight}: {}", template(name, key, rest)));
    Options { commands: commands.into(), keys: server.bench.size(KEYS), ..server.standard_load() }
}

fn plain(server: &Server) -> Options {
    mix(server, |name, key, rest| format!("{name} {key} {rest}"))
}

/// Runs each write of the mix on every key.
fn fill(server: &Server) -> Result<()> {
    let load = plain(server);
    let mut writes = load.commands.iter().filter(|template| !template.contains("GET"));
    writes.try_for_each(|write| {
        server.fill(Options { commands: vec![write.clone()], ..load.clone() }).map(drop)
    })
}

fn filled(server: Server) -> Result<Server> {
    fill(&server).map(|()| server)
}
