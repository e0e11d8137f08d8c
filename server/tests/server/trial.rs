//! The trial start, as the manual gives it.

use std::fs;
use std::process::Command;

use crate::support::*;
use tempfile::TempDir;

/// The manual's arguments after the name of the file.
fn documented_arguments() -> Vec<String> {
    let page = include_str!("../../../docs/migrating.md");
    let line = page.lines().find(|it| it.starts_with("rondo-server") && it.contains("--dir trial"));
    words(line.unwrap()).into_iter().skip(2).map(|it| String::from_utf8(it).unwrap()).collect()
}

#[test]
fn it_keeps_clear_of_the_live_server() {
    let (master, taken) = (Server::redis(&[]), MockServer::listen());
    let (master_port, taken) = (master.port(), taken.port());
    let roles = [
        format!("replicaof 127.0.0.1 {master_port}"),
        format!("cluster-enabled yes\ncluster-port {taken}\ncluster-config-file LIVE/nodes.conf"),
    ];
    for role in roles {
        let (live, work, port) =
            (TempDir::new().unwrap(), TempDir::new().unwrap(), Port::reserve());
        let lines = format!(
            "bind 127.0.0.1\nport {taken}\nmetrics-port {taken}\ndir LIVE\nshards 2\n{role}\n\
             unixsocket LIVE/socket\npidfile LIVE/pid\nlogfile LIVE/log\naclfile LIVE/users.acl\n\
             appendonly yes\ndbfilename live.rdb\n"
        );
        let lines = lines.replace("LIVE", live.path().to_str().unwrap());
        let (file, users) = (live.path().join("redis.conf"), live.path().join("users.acl"));
        fs::write(&file, &lines).unwrap();
        fs::write(&users, "user app on nopass").unwrap();
        master.client().check_all("SET copied 1\nSAVE");
        fs::create_dir(work.path().join("trial")).unwrap();
        fs::copy(master.dir().join("dump.rdb"), work.path().join("trial/dump.rdb")).unwrap();

        let (mut arguments, mut command) = (documented_arguments(), Command::new(BINARY));
        let port_index = arguments.iter().position(|it| it == "--port").unwrap() + 1;
        arguments[port_index] = port.number().to_string();
        command.current_dir(work.path()).arg(&file);
        let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
        let _trial = Server::from_command(command, &arguments);

        let mut client = Client::connect(port.number()).unwrap();
        client
            .check_all("GET copied => 1\nSET a 1 => +OK\nSAVE => +OK\nACL USERS => [app, default]");
        assert_eq!([client.info("role"), client.info("cluster_enabled")], ["master", "0"]);
        for line in ["CONFIG REWRITE", "ACL SAVE"] {
            client.check_start(line, "-ERR");
        }
        assert_eq!(fs::read_dir(live.path()).unwrap().count(), 2);
        assert_eq!(fs::read_to_string(&file).unwrap(), lines);
        assert_eq!(master.client().info("connected_slaves"), "0");

        let refusal = startup_error(
            with_config_file(&file),
            &["--trial", "--dir", live.path().to_str().unwrap()],
        );
        assert!(refusal.contains("A trial needs a --dir"), "{refusal}");
    }
}
