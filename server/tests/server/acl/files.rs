//! Users from the configuration and from the ACL file.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn user_lines_apply_after_all_other_directives() {
    let arguments = [
        "--user u on >p (+publish) ~a +get",
        "--user default on >d +@all",
        "--requirepass ignored",
        "--acl-pubsub-default allchannels",
    ];
    let server = Server::start(BINARY, 2, &arguments);
    server
        .client()
        .check_all(&format!("AUTH u p\n PUBLISH c x => :0\n GET b => {NO_KEY}\n AUTH d"));
}

#[test]
fn loading_keeps_the_clients_of_the_users_that_stay() {
    let (_file, path) = temporary_file("\u{feff}# users\r\n\r\nUSER  u\ton >p ~a +get\r\n");
    let server = Server::start(BINARY, 3, &["--aclfile", &path]);
    let [mut admin, mut kept] = server.clients();
    kept.check_all(&format!("AUTH u p\n GET b => {NO_KEY}"));
    let mut removed = log_in(&server, "v", "");
    fs::write(&path, "user u on >p ~b +get").unwrap();
    admin.check_all("ACL LOAD\n ACL USERS => [default, u]");
    kept.check("GET b", "nil");
    removed.expect_closed();
}

#[test]
fn a_bad_file_changes_nothing_and_shows_no_password() {
    let (_file, path) = temporary_file("user u on");
    let server = Server::start(BINARY, 1, &["--aclfile", &path]);
    for (line, cause) in [
        ("user v >hunter2 hunter2", "Syntax error"),
        ("user v >hunter2 +nope", "Error in applying operation '+nope'"),
        ("user v >hunter2 allkey", "Error in applying operation 'allkey': Syntax error"),
        ("user v >hunter2 ~* ~a", "Error in applying operation '~a': Adding a pattern"),
        ("user v (~a >hunter2)", "Syntax error, in word 2 after the username"),
        (
            "usr v >hunter2",
            "should start with user keyword followed by the username, not with 'usr'",
        ),
        ("u\0s\0e\0r\0", "the line has a zero byte"),
        ("user v (>hunter2", "Unmatched parenthesis"),
        ("user v +get\0", "the line has a zero byte"),
        ("user w", "Duplicate user 'w'"),
        (">hunter2", "should start with user"),
    ] {
        fs::write(&path, format!("user w\n{line}\n")).unwrap();
        let at_start = startup_error(Server::command(BINARY, 1), &["--aclfile", &path]);
        for error in [at_start, server.client().call("ACL LOAD").to_string()] {
            assert!(error.contains(&format!("{path}:2: {cause}")), "{error}");
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
    server.client().check("ACL USERS", "[default, u]");
    let both = ["--aclfile", &path, "--user", "u"];
    assert!(startup_error(Server::command(BINARY, 1), &both).contains("both are given"));
}

#[test]
fn redis_reads_a_saved_file_as_the_same_users() {
    let (_file, path) = temporary_file("");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    let server = Server::start(BINARY, 2, &["--aclfile", &path]);
    let mut admin = server.client();
    admin.check_all(
        "ACL SETUSER u on >p \"%R~\\xff*\" &c +@read -get +select|0 (+set ~k &*)
         ACL SAVE",
    );
    let saved = admin.call("ACL LIST").to_string();
    admin.check_all(&format!("ACL DELUSER u\n ACL LOAD\n ACL LIST => {saved}"));
    Server::redis(&["--aclfile", &path]).client().check("ACL LIST", &saved);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);

    admin.check_all(&format!(
        "ACL SETUSER v '(~a) +get)'
         ACL SAVE => -ERR The user 'v' has a name or a selector that an ACL file cannot hold
         ACL LOAD\n ACL LIST => {saved}"
    ));
}

#[test]
fn a_file_without_the_default_user_leaves_its_password_required() {
    let (_file, path) = temporary_file("user u on");
    let server = Server::start(BINARY, 1, &["--aclfile", &path, "--requirepass", "p"]);
    server.client().check_all("PING => -NOAUTH Authentication required.\n AUTH p => +OK");
}
