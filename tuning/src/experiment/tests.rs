//! What files are read as, and what is said of bad ones.

use super::*;

const MIX: &str = "[mix]\nreads = 'GET __key__'\n";

fn parse(text: &str) -> Result<Experiment> {
    let defaults =
        Defaults { programs: vec![(Product::Valkey, "bin/valkey".into())], config: None, cpus: 8 };
    Experiment::parse(text.as_bytes(), Path::new("dir/x.toml"), &defaults)
}

#[test]
fn the_shipped_experiments_read_alike_however_they_are_saved() {
    for text in [
        include_str!("../../experiments/session-cache.toml"),
        include_str!("../../experiments/job-queue.toml"),
        include_str!("../../experiments/leaderboard.toml"),
        include_str!("../../experiments/scaling.toml"),
    ] {
        let clean = parse(text).unwrap();
        assert!(clean.sweeps.len() >= 2);
        let from_windows = parse(&format!("\u{feff}\r\n{}", text.replace('\n', "\r\n"))).unwrap();
        assert_eq!(format!("{from_windows:?}"), format!("{clean:?}"));
    }
}

#[test]
fn a_template_may_span_lines_that_end_in_crlf() {
    let experiment = parse("[mix]\r\nm = '''GET a ;\r\nGET b'''").unwrap();
    assert_eq!(experiment.mixes["m"], ["GET a ;\nGET b"]);
}

#[test]
fn a_sweep_is_every_combination_that_means_something() {
    let sweep = "[sweep]\nbackend = ['epoll', 'IO_URING']\nmaxmemory = ['1MB', 1048576, 0]";
    let experiment = parse(&format!("{MIX}{sweep}")).unwrap();
    let cases = &experiment.sweeps[0].cases;
    let axes = Case::varying(cases.iter());
    let labels: Vec<_> = cases.iter().map(|case| case.label(&axes)).collect();
    assert_eq!(
        labels,
        [
            "Rondo, shards 6, epoll, maxmemory 1 MiB",
            "Rondo, shards 6, epoll, maxmemory unlimited",
            "Rondo, shards 6, io_uring, maxmemory 1 MiB",
            "Rondo, shards 6, io_uring, maxmemory unlimited",
            "Valkey, shards 1, maxmemory 1 MiB",
            "Valkey, shards 1, maxmemory unlimited",
        ]
    );
}

#[test]
fn a_sweep_can_set_the_keys_the_time_and_the_peers_threads() {
    let sweep = "[sweep]\nshards = 4\nio_threads = 2\nkeys = 7\nseconds = 0.5";
    let experiment = parse(&format!("setup = 'HELLO 3'\n{MIX}{sweep}")).unwrap();
    let cases = &experiment.sweeps[0].cases;
    assert_eq!(Vec::from_iter(cases.iter().flat_map(|case| case.count(Axis::Shards))), [4, 2]);
    let load = experiment.load_of(&cases[1]);
    assert_eq!((load.keys, load.seconds, load.setup), (7, 0.5, vec!["HELLO 3".to_owned()]));
}

#[test]
fn a_case_becomes_its_products_directives() {
    let server =
        "[[server]]\nproduct = 'Redis'\nprogram = './r'\ndirectives = { HZ = 50, x = true }";
    let sweep = "[sweep]\nshards = 2\nfsync = 'always'\nconnections = 2e4";
    let experiment = parse(&format!("{MIX}{server}\n{sweep}")).unwrap();
    let ServerKind::Started(launch) = &experiment.servers[0].kind else {
        panic!("it has a product")
    };
    let directives = launch.directives_for(&experiment.sweeps[0].cases[0]);
    let lines: Vec<_> = directives.iter().map(|(name, value)| format!("{name} {value}")).collect();
    let expected =
        "io-threads 2, appendonly yes, appendfsync always, maxclients 21000, hz 50, x yes";
    assert_eq!((lines.join(", ").as_str(), &*launch.program), (expected, Path::new("dir/r")));
}

#[test]
fn a_config_file_gives_its_settings_but_not_its_ports_files_or_master() {
    let dir = tempfile::tempdir().unwrap();
    let config = "\u{feff}# it's live\r\nDIR /var/lib/redis\nreplicaof 10.0.0.1 1\nmasterauth x\n\
                  appendonly yes\nmaxmemory 1mb\nhz 5\ninclude more*.conf\nmaxmemory-policy allkeys-lru";
    std::fs::write(dir.path().join("redis.conf"), config).unwrap();
    std::fs::write(dir.path().join("more.conf"), "port 1\nmaxmemory 2mb\nio-threads 3\nsave 9 1")
        .unwrap();
    let server =
        format!("[[server]]\nproduct = 'redis'\nconfig = '{}/redis.conf'", dir.path().display());
    let experiment = parse(&format!("{MIX}{server}\n[sweep]\npolicy = 'allkeys-lfu'")).unwrap();
    let ServerKind::Started(launch) = &experiment.servers[0].kind else {
        panic!("it has a product")
    };
    assert_eq!(
        launch.arguments_for(&experiment.sweeps[0].cases[0]).join(" "),
        "--io-threads 3 --appendonly yes --appendfsync everysec --maxmemory-policy allkeys-lfu \
         --maxmemory 2097152 --hz 5 --save 9 1"
    );
    assert_eq!(Vec::from_iter(&launch.left_out), ["dir", "masterauth", "port", "replicaof"]);
    assert_eq!(experiment.servers[1].name, "Valkey");
}

#[test]
fn a_bad_file_gets_its_line_and_the_cause() {
    let many: Vec<_> = (1..=40).collect();
    let too_many = format!("[sweep]\ndepth = {many:?}\nconnections = {many:?}");
    let redis = "[[server]]\nproduct = 'redis'\n";
    for (rest, expected) in [
        ("other = 'GET \"a'", "3: bad command template \"GET \\\"a\": a quote is not closed"),
        ("other = ['0: PING']", "3: one operation must have a weight above 0"),
        ("reads = 'PING'", "3: duplicate key"),
        ("[sweep]\nshard = 2", "4: unknown setting \"shard\"; did you mean shards?"),
        ("[sweep]\nrepeats = 2", "4: unknown setting \"repeats\"; sweep takes name, goal, server"),
        ("[sweep]\ndepth = [\n1,\n0]", "6: depth must be a whole number from 1 to 1000000, not 0"),
        ("[sweep]\ndepth = []", "4: depth is an empty list"),
        ("[sweep]\nvalue_size = [1, 2]", "4: value_size would change nothing"),
        ("r = 'SET a:__random__ __value__'\n[sweep]\nmix = 'r'\nskew = 1", "6: skew would change"),
        ("[sweep]\nskew = nan", "4: skew must be a number from 0 to 10, not nan"),
        ("[sweep]\nmix = 'writes'", "4: mix must be one of [\"reads\"], not the text"),
        (
            "[sweep]\nname\u{a0}= 'a'",
            "4: invalid unquoted key, expected letters, numbers, `-`, `_`; \
             the line holds '\\u{a0}'",
        ),
        ("[sweep]\nmaxmemory = 'lots'", "4: maxmemory must be a size such as \"64mb\""),
        ("[sweep]\nname = \"a\\nb\"", "4: name must be one line of text"),
        ("[sweep]\nvalue_size = '64mb'", "3: connections × depth × value_size is more than"),
        (&too_many, "3: this makes more than 1000 cases"),
        ("[sweep]\ntarget = '2x'", "4: target must be such as \">= 1.5x Valkey\", not the text"),
        (
            "[sweep]\ndepth = [1, 2]\ntarget = '>= 2x both'",
            "5: a sweep with a target must have one",
        ),
        ("[capacity]\nkeys = 1", "3: capacity needs fill"),
        ("[capacity]\ndepth = [1, 2]", "4: capacity takes one depth, not a list"),
        ("[[server]]\nname = 'a'", "3: server lacks product"),
        ("[[server]]\naddress = 'nowhere'", "4: address must be a host and a port"),
        (
            "[[server]]\naddress = 'a:1'\n[sweep]\nmaxmemory = 1",
            "6: maxmemory cannot be set on a:1",
        ),
        (&redis.repeat(2), "5: two servers are called Redis"),
        (&format!("{redis}address = 'a:1'"), "4: product is for a server that rondo-tune starts"),
        (&format!("{redis}directives.BIND = '*'"), "5: bind cannot be set"),
        (&format!("{redis}directives.'bind *' = ''"), "5: \"bind *\" is not the name of a"),
        (&format!("{redis}directives.save = '--bind *'"), "5: the value of save would be read"),
        (&format!("{redis}directives.appendonly = true"), "5: appendonly is not a directive here"),
    ] {
        let message = parse(&format!("{MIX}{rest}")).unwrap_err().to_string();
        assert!(message.starts_with(&format!("dir/x.toml, line {expected}")), "{message}");
    }
    assert_eq!(parse("").unwrap_err().to_string(), "dir/x.toml, line 1: the experiment lacks mix");
}
