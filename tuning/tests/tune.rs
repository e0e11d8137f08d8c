//! Runs `rondo-tune` on tiny experiments, against Redis.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rondo_testkit::{Client, Server, wait_until};
use serde_json::Value;
use tempfile::TempDir;

const QUICK: &str = "seconds = 0.05\nkeys = 100\nwarmup_operations = 10\nload_threads = 1\n";
const FILL: &str = "fill = 'SET __key__ __value__'\n";
const READS: &str = "[mix]\nreads = 'GET __key__ => __value__'\n";
const REDIS: &str = "[[server]]\nproduct = 'redis'\n";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn command(&self, arguments: &str, experiment: &str) -> Command {
        fs::write(self.0.path().join("x.toml"), experiment).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_rondo-tune"));
        command.args(arguments.split(' ')).arg("x.toml").current_dir(&self.0);
        if experiment.contains(REDIS) {
            command.arg("--redis").arg(Server::peer("redis/bin/redis-server"));
        }
        command.env("PASSWORD", "it's a secret");
        command
    }

    /// Asserts the exit status and that `expected` is printed, and gives all that was printed.
    #[track_caller]
    fn run(&self, arguments: &str, experiment: &str, status: i32, expected: &str) -> String {
        let output = self.command(arguments, experiment).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(status) && text.contains(expected), "{text}");
        text
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("x-results").join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn server_folders(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("")).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
    }
}

#[test]
fn reports_a_sweep_and_keeps_names_as_text() {
    let folder = Folder::new();
    let sweep = "[sweep]\nname = '=<script>'\nmaxmemory = ['50mb', 0]\nconnections = 2";
    let text = folder.run(
        "run",
        &format!("repeats = 2\n{QUICK}{FILL}{READS}{REDIS}{sweep}"),
        0,
        " instead: ",
    );
    let order =
        text.lines().filter(|line| line.starts_with('[')).map(|line| line.contains("50 MiB"));
    assert_eq!(Vec::from_iter(order), [true, false, false, true]);

    let json: Value = serde_json::from_str(&folder.read("run.json")).unwrap();
    let case = &json["sweeps"][0]["cases"][0];
    assert_eq!((&case["maxmemory"], &case["hit_rate"]), (&(50 << 20).into(), &1.0.into()));
    assert_eq!(case["trials"].as_array().unwrap().len(), 2);
    let csv = folder.read("run.csv");
    assert!(
        csv.lines().nth(1).unwrap().starts_with("'=<script>,Redis,reads,1,,off,,52428800,"),
        "{csv}"
    );
    let page = folder.read("run.html");
    assert!(
        page.contains("=&lt;script&gt;") && !page.contains("<script") && !page.contains("src=")
    );
    assert_eq!(page.matches("<svg").count(), 3);
    assert!(folder.server_folders().is_empty());
}

#[test]
fn a_target_is_judged_by_the_servers_of_those_names() {
    let folder = Folder::new();
    let servers = format!("{REDIS}{REDIS}name = 'Rondo'\n");
    let sweep =
        |target| format!("[[sweep]]\nconnections = 2\ngoal = 'efficiency'\ntarget = '{target}'\n");
    let sweeps = ["<= 1000x Redis", ">= 1000x Redis", ">= 1x Valkey"].map(sweep).concat();
    let experiment = format!("repeats = 1\n{QUICK}{READS}{servers}{sweeps}");
    let text = folder.run("run", &experiment, 0, "operations for each CPU second");
    let verdicts =
        ["meet the target, <= 1000x", "short of the target, >= 1000x", "Valkey, needs a"];
    assert!(verdicts.iter().all(|verdict| text.contains(verdict)), "{text}");
}

#[test]
fn warms_up_until_the_hit_rate_has_settled_or_ranks_nothing() {
    let folder = Folder::new();
    let experiment = |seconds: u32| {
        format!(
            "repeats = 1\nseconds = 0.05\nkeys = 4000\nwarmup_operations = 10\nwarmup_seconds = {seconds}\n\
             mix.m = 'GET __key__ ; SET __key__ v NX'\n{REDIS}[sweep]\ngoal = 'hit_rate'\nconnections = 1"
        )
    };
    folder.run("run", &experiment(0), 0, "No case is ranked, since a hit rate had not settled");
    folder.run("run", &experiment(600), 0, "a hit rate of 100%");
}

#[test]
fn resumes_and_measures_again_only_what_has_changed() {
    let folder = Folder::new();
    let experiment = |more: &str, depths: &str| {
        format!(
            "repeats = 1\n{more}{QUICK}{READS}{REDIS}[sweep]\nconnections = 2\ndepth = {depths}"
        )
    };
    folder.run("run", &experiment("", "[1, 2]"), 0, "[2/2]");
    let log = folder.read("run.trials");
    fs::write(folder.path("run.trials"), &log[..log.len() - 10]).unwrap();
    let text = folder.run("run", &experiment("# remark\n", "[1, 2]"), 0, "1 of 2 trials are done");
    assert!(text.contains("[1/1] Sweep 1: depth 2") && !text.contains("has changed"), "{text}");
    let text = folder.run("run", &experiment("", "[1, 3]"), 0, "has changed since the last run");
    assert!(text.contains("[1/1] Sweep 1: depth 3"), "{text}");
    folder.run("run", &experiment(FILL, "[1, 3]"), 0, "[2/2]");
    fs::write(folder.path("run.trials"), "rubbish\n").unwrap();
    folder.run("run", &experiment("", "1"), 1, "is damaged");
    folder.run("run --restart", &experiment("", "1"), 0, "[1/1]");
}

#[test]
fn writes_to_a_running_server_only_when_told_to() {
    let (folder, server) = (Folder::new(), Server::redis(&["--requirepass", "it's a secret"]));
    let mut client = server.client();
    client.check_all("AUTH \"it's a secret\"\nSET precious 1");
    let experiment = |fill: &str, mix: &str| {
        let address = format!("address = '127.0.0.1:{}'\npassword_env = 'PASSWORD'", server.port());
        format!("repeats = 1\n{QUICK}{fill}{mix}[[server]]\n{address}\n[sweep]\nconnections = 2")
    };
    folder.run("run", &experiment(FILL, READS), 1, "does not know SET as read-only");
    for command in ["FLUSHALL", "CONFIG SET maxmemory 1", "EVAL 'return 1' 0"] {
        let mix = format!("[mix]\nm = \"GET a ; {command}\"\n");
        folder.run("run", &experiment("", &mix), 1, "Pass --allow-writes");
    }
    folder.run("run", &experiment("", READS), 0, "In 1 of 1 cases every read missed.");
    assert_eq!(client.info("rdb_changes_since_last_save"), "1");
    folder.run("run --allow-writes", &experiment(FILL, READS), 0, "operations a second.");
    assert_eq!(client.call("DBSIZE").integer(), 101);
    let statistics = client.call("INFO commandstats").text();
    assert!(!statistics.contains("config") && !statistics.contains("flush"), "{statistics}");
    assert!(!["run.json", "run.html"].iter().any(|name| folder.read(name).contains("a secret")));
}

#[test]
fn a_signal_stops_the_server() {
    let folder = Folder::new();
    let experiment = format!("seconds = 100\n{READS}{REDIS}[sweep]\nrate = 10\nconnections = 1");
    let mut tune = folder.command("run", &experiment).stderr(Stdio::null()).spawn().unwrap();
    let mut port = None;
    wait_until(|| {
        port = folder.server_folders().first().and_then(|dir| port_when_ready(dir));
        port.is_some()
    });
    let mut client = Client::connect(port.unwrap()).unwrap();
    assert_eq!(client.call("CONFIG GET bind").texts(), ["bind", "127.0.0.1"]);
    folder.run("run", &experiment, 1, "another rondo-tune is using");
    kill(Pid::from_raw(tune.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(tune.wait().unwrap().code(), Some(130));
    client.expect_closed();
    assert!(folder.server_folders().is_empty());
}

fn port_when_ready(dir: &Path) -> Option<u16> {
    let log =
        fs::read_to_string(dir.join("server.log")).ok().filter(|log| log.contains("Ready"))?;
    log.split_once("port=")?.1.split_once('.')?.0.parse().ok()
}

#[test]
fn an_error_names_its_case_and_leaves_no_server() {
    let folder = Folder::new();
    let experiment = format!("{QUICK}{FILL}{READS}{REDIS}[sweep]\nmaxmemory = [1, 0]");
    let text = folder.run("run", &experiment, 1, "Sweep 1: maxmemory 1 B: ");
    assert!(text.contains("OOM") && folder.server_folders().is_empty(), "{text}");
    folder.run("run", &format!("{QUICK}key = 1"), 1, "x.toml, line 5: unknown setting \"key\"");
    folder.run("run --config /dev/null", &experiment, 1, "holds no directives");
    let misnamed = format!("run --valkey {}", Server::peer("redis/bin/redis-server").display());
    let sweep = format!("{QUICK}{READS}{REDIS}[sweep]\nserver = ['Valkey', 'Redis']");
    folder.run(&misnamed, &sweep, 1, ", not Valkey");
}

#[test]
fn capacity_forecasts_memory_and_prints_a_file_that_a_server_takes() {
    let folder = Folder::new();
    let server = format!("{REDIS}directives.client-output-buffer-limit = 'normal 0 0 0'\n");
    let demand = "[capacity]\np99_ms = 60000\nkeys = 12800\nsample_keys = 3200\nvalue_size = '16kb'\n\
                  connections = 2\nnode_memory = '1gb'\nreplicas = 2\npolicy = 'allkeys-lfu'";
    // Whether any rate is reached depends on the machine's load, so the status is not checked.
    let experiment = format!("repeats = 1\n{QUICK}{FILL}{READS}{server}{demand}");
    let output = folder.command("capacity --verify", &experiment).output().unwrap();
    let expected =
        if output.status.success() { folder.read("capacity.conf") } else { String::new() };
    assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
    let plan = &serde_json::from_str::<Value>(&folder.read("capacity.json")).unwrap()["capacity"];
    let bytes = |name: &str| plan["memory"][name].as_f64().unwrap();
    assert!((bytes("resident_bytes") / bytes("measured_bytes") - 1.0).abs() < 0.1, "{plan}");
    assert_eq!(plan["nodes"]["total"], 3);

    let mut command = Command::new(Server::peer("redis/bin/redis-server"));
    command.arg(folder.path("capacity.conf"));
    let server = Server::from_command(command, &[]);
    assert_eq!(server.client().info("maxmemory"), (512 << 20).to_string());
    assert_eq!(server.client().info("maxmemory_policy"), "allkeys-lfu");
}

#[test]
fn doctor_leaves_the_folder_as_it_was() {
    let dir = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rondo-tune"));
    let output = command.args(["doctor", "--json", "--dir"]).arg(dir.path()).output().unwrap();
    let json: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(json["findings"][13]["found"].as_str().unwrap().ends_with("at worst"), "{json}");
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}
