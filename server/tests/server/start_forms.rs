//! The ways in which images, charts and editors start the server, and the files that it leaves.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::Command;

use crate::support::*;

fn write(folder: &Folder, name: &str, content: &str) -> String {
    fs::write(folder.path(name), content).unwrap();
    folder.path(name).display().to_string()
}

fn set_mode(folder: &Folder, mode: u32) {
    fs::set_permissions(folder.path(""), Permissions::from_mode(mode)).unwrap();
}

/// Rondo, unable to make files in `folder` even if the tests run as root.
fn barred_from(folder: &Folder) -> Command {
    set_mode(folder, 0o555);
    if fs::metadata(folder.path("")).unwrap().uid() != 0 {
        return Command::new(BINARY);
    }
    let mut command = Command::new("setpriv");
    command.args(["--bounding-set=-all", "--inh-caps=-all", BINARY]);
    command
}

#[test]
fn no_line_is_lost_to_line_endings_or_byte_order_marks() {
    let folder = Folder::new();
    for (mark, ending) in [("", "\r"), ("\u{feff}", "\r"), ("\u{feff}", "\r\n"), ("", "\r\r\n")] {
        let saved = |text: &str| format!("{mark}{}", text.replace('\n', ending));
        let users = write(&folder, "users", &saved("# ours\nuser app on >b +ping\n"));
        let text = saved("# ours\nrequirepass a\n") + &saved(&format!("aclfile {users}\n"));
        let server = Server::from_command(with_config_file(write(&folder, "conf", &text)), &[]);
        server.client().check_start("GET a", "-NOAUTH");
        server.client().check_all("AUTH a\nCONFIG REWRITE\nAUTH app b");
        let rewritten = fs::read_to_string(folder.path("conf")).unwrap();
        assert!(rewritten.lines().any(|line| line == "requirepass a"), "{rewritten:?}");
    }
    for (text, cause) in [("#\r\rprot 1", "line 3: 'prot 1'"), ("#\0 \0\n\0a\0", "not UTF-16")] {
        let error = startup_error(with_config_file(write(&folder, "conf", text)), &[]);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_list_argument_may_keep_its_quotes_and_bloom_filters_need_no_module() {
    let arguments = [
        ["--save", "\"\""],
        ["--client-output-buffer-limit", "'normal' 1 2 3"],
        ["--syslog-ident", "\"a\""],
        ["--loadmodule", "/opt/redis-stack/lib/redisbloom.so"],
    ];
    let server = Server::start(BINARY, 1, arguments.as_flattened());
    let get = |name| server.client().call_args(&["CONFIG", "GET", name]).texts().remove(1);
    assert_eq!([get("save"), get("syslog-ident")], ["", "\"a\""]);
    assert!(get("client-output-buffer-limit").starts_with("normal 1 2 3 "));
    server.client().check("BF.ADD filter a", ":1");
    for module in ["/bloom/rejson.so", "redisbloom.so ERROR_RATE 0.1"] {
        let error = startup_error(Server::command(BINARY, 1), &["--loadmodule", module]);
        assert!(error.contains("modules cannot be loaded"), "{error}");
    }
}

#[test]
fn a_rewritten_file_starts_both_rondo_and_redis() {
    let (folder, absent) = (Folder::new(), Port::reserve());
    write(&folder, "a.part", "user app on >secret ~* +get\nsave 900 1\n");
    let text = format!("replicaof 127.0.0.1 {}\ninclude *.part\n", absent.number());
    let path = write(&folder, "conf", &text);
    let start = |program: &std::ffi::OsStr, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.arg(&path).current_dir(folder.path(""));
        Server::from_command(command, arguments)
    };
    let own = ["--user", "probe", "on", "nopass", "+ping"];
    let first = start(BINARY.as_ref(), &own);
    let mut client = first.client();
    client.check_all(
        r#"REPLICAOF NO ONE
           CONFIG SET save "60 5" tls-protocols "TLSv1.2 TLSv1.3" proc-title-template "{title} a"
           ACL SETUSER worker on >other +set
           CONFIG REWRITE
           CONFIG REWRITE"#,
    );
    let text = fs::read_to_string(&path).unwrap();
    let rules = Vec::from_iter(text.lines().filter(|line| line.starts_with("save")));
    assert!(!text.contains("replicaof") && rules == ["save \"\"", "save 60 5"], "{text}");
    let redis = Server::peer("redis/bin/redis-server");
    for next in [start(BINARY.as_ref(), &own), start(redis.as_ref(), &[])] {
        for line in ["ACL USERS", "CONFIG GET tls-protocols", "CONFIG GET proc-title-template"] {
            next.client().check(line, &client.call(line).to_string());
        }
    }
    for change in ["ACL SETUSER app off", "ACL DELUSER app"] {
        client.call(change);
        let error = client.call("CONFIG REWRITE").to_string();
        assert!(error.contains("'user app': this user has been changed"), "{error}");
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[test]
fn a_diskless_replica_syncs_in_a_folder_that_it_cannot_write() {
    let (master, folder) = (Server::redis(&["--repl-diskless-sync-delay", "0"]), Folder::new());
    master.client().check("DEBUG POPULATE 20000", "+OK");
    let port = master.port().to_string();
    let own = ["--repl-diskless-load", "swapdb", "--replicaof", "127.0.0.1", &port];
    let replica = Server::from_command(barred_from(&folder), &folder.args(&own));
    replica.client().await_reply("DBSIZE", ":20000");
    assert!(replica.client().info_number("total_net_repl_input_bytes") > 20000 * 10);
    set_mode(&folder, 0o700);
}

#[test]
fn a_cluster_node_keeps_its_file_in_a_folder_that_it_cannot_write() {
    let (folder, [bus, other_bus]) = (Folder::new(), [(); 2].map(|()| Port::reserve()));
    let path = write(&folder, "nodes.conf", "");
    let [bus, other_bus] = [&bus, &other_bus].map(|port| port.number().to_string());
    let own =
        |bus| ["--cluster-enabled", "yes", "--cluster-config-file", &path, "--cluster-port", bus];
    let mut node = Server::from_command(barred_from(&folder), &own(&bus));
    node.client().check_all("CLUSTER ADDSLOTS 1 3 5 7\nCLUSTER DELSLOTS 3 5 7");
    let id = node.client().call("CLUSTER MYID").text();
    assert!(startup_error(barred_from(&folder), &own(&other_bus)).contains("nodes.conf"));
    node.restart(barred_from(&folder), &own(&bus));
    let nodes = node.client().call("CLUSTER NODES").text();
    assert!(nodes.starts_with(&id) && nodes.ends_with(" connected 1\n"), "{nodes}");
    set_mode(&folder, 0o700);
}

#[test]
fn a_sentinel_takes_statements_from_anywhere_and_keeps_what_it_has_learnt() {
    let (folder, [old, new]) = (Folder::new(), [(); 2].map(|()| Port::reserve()));
    let monitor = format!("# ours\rsentinel monitor main 127.0.0.1 {} 2\r", old.number());
    let included = write(&folder, "included", &monitor);
    let path = write(&folder, "conf", &format!("# ours\rinclude {included}\r"));
    symlink(BINARY, folder.path("valkey-sentinel")).unwrap();
    let start = |mut command: Command, statement: &[&str]| {
        command.arg(&path);
        let sentinel = Server::spawn(command, statement);
        sentinel.await_log("Ready to accept");
        sentinel
    };
    let address = |port: &Port| format!("[127.0.0.1, {}]", port.number());
    let first = start(Command::new(folder.path("valkey-sentinel")), &[]);
    first.client().check("SENTINEL GET-MASTER-ADDR-BY-NAME main", &address(&old));
    let moved = format!("SENTINEL REMOVE main\nSENTINEL MONITOR main 127.0.0.1 {} 2", new.number());
    first.client().check_all(&moved);
    drop(first);

    let second = start(barred_from(&folder), &["--sentinel", "parallel-syncs", "main", "7"]);
    second.client().check("SENTINEL GET-MASTER-ADDR-BY-NAME main", &address(&new));
    assert!(fs::read_to_string(&path).unwrap().contains("sentinel parallel-syncs main 7\n"));
    second.client().check("SENTINEL REMOVE main", "+OK");
    let text = fs::read_to_string(&path).unwrap();
    assert!(text.ends_with("sentinel current-epoch 0\n"), "{text}");
    set_mode(&folder, 0o700);
    let error = startup_error(with_config_file(&included), &[]);
    assert!(error.contains("start it with --sentinel"), "{error}");
}

/// Bitnami's charts give a server arguments and two included files, and a Sentinel a file that a
/// script has appended to.
#[test]
fn a_group_starts_and_is_probed_as_in_bitnamis_charts() {
    let (folder, peer) = (Folder::new(), Port::reserve());
    let common = write(&folder, "common", "appendonly yes\nsave \"\"\nrepl-diskless-sync-delay 0");
    let own = write(&folder, "own", "rename-command FLUSHDB \"\"\nrename-command FLUSHALL \"\"");
    let shared =
        ["--requirepass", "a", "--primaryauth", "a", "--include", &common, "--include", &own];
    let master = Server::start(BINARY, 2, &shared);
    let port = master.port().to_string();
    let replica =
        Server::start(BINARY, 2, &[&["--replicaof", "127.0.0.1", &port], &shared[..]].concat());
    let text = format!(
        "sentinel monitor main 127.0.0.1 {port} 2\nsentinel auth-pass main a\nrequirepass a\n\
         sentinel myid {}\nsentinel known-sentinel main 127.0.0.1 {} {}\n\
         sentinel known-replica main 127.0.0.1 {}\n\
         sentinel announce-hostnames yes\nsentinel resolve-hostnames yes",
        "1".repeat(40),
        peer.number(),
        "2".repeat(40),
        replica.port()
    );
    let sentinel = Server::spawn(with_config_file(write(&folder, "conf", &text)), &["--sentinel"]);
    sentinel.await_log("Ready to accept");
    let ask = |server: &Server, line: &str| {
        output_of(redis_cli(server.port()).env("REDISCLI_AUTH", "a").args(line.split(' ')))
    };
    wait_until(|| ask(&replica, "role").contains("connected"));
    for server in [&master, &replica, &sentinel] {
        assert_eq!(ask(server, "ping"), "PONG\n");
    }
    let address = ask(&sentinel, "sentinel get-primary-addr-by-name main");
    assert_eq!(address, format!("127.0.0.1\n{port}\n"));
    assert_eq!(ask(&master, "CLIENT PAUSE 22000 WRITE"), "OK\n");
}
