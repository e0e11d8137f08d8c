//! A Sentinel's state as the `sentinel` lines of its configuration file, in Redis's format.

use rondo_resp::words::{self, lines, quoted};

use crate::Sentinel;
use crate::address::Address;
use crate::error::{Error, StartError};
use crate::group::MasterGroup;
use crate::instance::Role;
use crate::local::{ID_LEN, LocalSentinel};
use crate::options::SentinelOptions;
use crate::text::{self, keyword};

/// The statements that record what the Sentinel has learnt, and not what it was told to do.
const LEARNT: [&str; 8] = [
    "myid",
    "current-epoch",
    "monitor",
    "known-replica",
    "known-slave",
    "known-sentinel",
    "config-epoch",
    "leader-epoch",
];

struct Statement {
    place: String,
    name: String,
    values: Vec<Vec<u8>>,
}

impl Statement {
    /// `words` are those after `sentinel`.
    fn new(place: String, words: &[Vec<u8>]) -> Statement {
        let name = words.first().map(|name| keyword(name)).unwrap_or_default();
        Statement { place, name, values: words.get(1..).unwrap_or_default().to_vec() }
    }

    /// Whether this line of the Sentinel's own file shows that the file knows better than `given`.
    fn supersedes(&self, given: &Statement) -> bool {
        LEARNT.contains(&&*given.name)
            && match &*given.values {
                [master, _, ..] => self.name == "monitor" && self.values.first() == Some(master),
                _ => self.name == given.name,
            }
    }
}

fn is_directive(line: &[u8], name: &str) -> bool {
    let first_word = line.trim_ascii_start().split(u8::is_ascii_whitespace).next();
    first_word.is_some_and(|word| word.eq_ignore_ascii_case(name.as_bytes()))
}

/// The file with its `sentinel` lines blanked, so that the others keep their numbers.
pub fn without_state(file: &[u8]) -> Vec<u8> {
    let kept = lines(file).map(|line| if is_directive(line, "sentinel") { b"" } else { line });
    kept.collect::<Vec<_>>().join(&b'\n')
}

/// The file with `state` at its end, in place of the lines that it replaces.
pub fn with_state(file: &[u8], state: &str) -> Vec<u8> {
    let has_level = lines(state.as_bytes()).any(|line| is_directive(line, "loglevel"));
    let is_replaced = |line: &[u8]| {
        is_directive(line, "sentinel") || (has_level && is_directive(line, "loglevel"))
    };
    let kept = lines(file).filter(|line| !is_replaced(line)).collect::<Vec<_>>().join(&b'\n');
    [kept.trim_ascii_end(), b"\n\n", state.as_bytes()].concat()
}

impl Sentinel {
    /// Lines may come in any order: the options are read first, then the masters, then the rest.
    pub(crate) fn load(&mut self, file: &[u8]) -> Result<(), StartError> {
        let mut statements = Vec::new();
        for (line, number) in lines(file).zip(1..).filter(|it| is_directive(it.0, "sentinel")) {
            let place = format!("line {number}");
            match words::split(line) {
                Ok(words) => statements.push(Statement::new(place, &words[1..])),
                Err(error) => return Err(StartError::Statement { place, cause: error.into() }),
            }
        }
        let own_count = statements.len();
        for (place, words) in std::mem::take(&mut self.local.setup.statements) {
            let given = Statement::new(place, &words);
            if !statements[..own_count].iter().any(|own| own.supersedes(&given)) {
                statements.push(given);
            }
        }
        statements.sort_by_key(|it| (it.values.len() > 1, it.name != "monitor"));
        for Statement { place, name, values } in statements {
            self.apply(name, &values).map_err(|cause| StartError::Statement { place, cause })?;
        }
        let epochs = self.groups.values().map(|group| group.config_epoch.max(group.vote.epoch));
        self.local.current_epoch = epochs.fold(self.local.current_epoch, u64::max);
        Ok(())
    }

    fn apply(&mut self, name: String, values: &[Vec<u8>]) -> Result<(), Error> {
        match values {
            _ if name == "monitor" => {
                let group = MasterGroup::parse(&mut self.local, values)?;
                self.insert(group)
            }
            [] => Err(Error::Statement(name)),
            [value] => apply_option(&mut self.local, name, value),
            [master, values @ ..] => {
                let (group, local) = self.group(master)?;
                apply_to_group(group, local, name, values)
            }
        }
    }

    pub(crate) fn state(&self) -> String {
        let local = &self.local;
        let mut state = StateLines::default();
        if let Some(level) = &local.options.log_level {
            state.0 += &format!("loglevel {level}\n");
        }
        state.add("myid", &[local.id.as_bytes()]);
        state.add("current-epoch", &[local.current_epoch.to_string().as_bytes()]);
        if !local.denies_script_changes {
            state.add("deny-scripts-reconfig", &[b"no"]);
        }
        let defaults = SentinelOptions::default().values();
        for (name, value) in local.options.values().iter().filter(|it| !defaults.contains(it)) {
            state.add(name, &[value]);
        }
        self.groups.values().for_each(|group| state.add_group(local, group));
        state.0
    }
}

fn apply_option(local: &mut LocalSentinel, name: String, value: &[u8]) -> Result<(), Error> {
    let applied = match &*name {
        "myid" => text::word(value).filter(|id| id.len() == ID_LEN).map(|id| local.id = id.into()),
        "current-epoch" => text::number(value).map(|epoch| local.current_epoch = epoch),
        "deny-scripts-reconfig" => {
            text::yes_or_no(value).map(|denies| local.denies_script_changes = denies)
        }
        _ if local.options.has(&name) => local.options.set(&name, value),
        _ => return Err(Error::Statement(name)),
    };
    applied.ok_or(Error::StatementValue(name))
}

fn apply_to_group(
    group: &mut MasterGroup,
    local: &mut LocalSentinel,
    name: String,
    values: &[Vec<u8>],
) -> Result<(), Error> {
    let mut add = |host: &[u8], port: &[u8], id| {
        let address = Address::new(local, host, text::number(port)?)?;
        group.add(local, address, id);
        Some(())
    };
    let applied = match (&*name, values) {
        ("known-replica" | "known-slave", [host, port]) => add(host, port, None),
        ("known-sentinel", [host, port, id]) => {
            text::word(id).and_then(|id| add(host, port, Some(id)))
        }
        ("config-epoch", [epoch]) => text::number(epoch).map(|epoch| group.config_epoch = epoch),
        ("leader-epoch", [epoch]) => text::number(epoch).map(|epoch| group.vote.epoch = epoch),
        _ => match group.settings.set(&*local.host, name.as_bytes(), values) {
            Err(Error::Setting(..)) => return Err(Error::Statement(name)),
            Err(Error::SettingValue { .. }) => None,
            outcome => return outcome,
        },
    };
    applied.ok_or(Error::StatementValue(name))
}

#[derive(Default)]
struct StateLines(String);

impl StateLines {
    fn add(&mut self, name: &str, values: &[&[u8]]) {
        self.0.extend(["sentinel ", name]);
        for value in values {
            let is_bare = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-:/".contains(byte);
            self.0.push(' ');
            if !value.is_empty() && value.iter().all(is_bare) {
                self.0 += &String::from_utf8_lossy(value);
            } else {
                self.0 += &quoted(value);
            }
        }
        self.0.push('\n');
    }

    fn add_group(&mut self, local: &LocalSentinel, group: &MasterGroup) {
        let (name, settings, master) =
            (group.name.as_bytes(), &group.settings, group.current_address());
        let mut add_address = |statement, address: &Address, last: Option<&str>| {
            let (host, port) = (address.announced(local), address.port.to_string());
            let mut values = vec![name, host.as_bytes(), port.as_bytes()];
            values.extend(last.map(str::as_bytes));
            self.add(statement, &values);
        };
        add_address("monitor", master, Some(&settings.quorum.to_string()));
        for member in group.members.iter().filter(|member| !member.address.is(master)) {
            if member.role == Role::Sentinel {
                add_address("known-sentinel", &member.address, member.run_id.as_deref());
            } else {
                add_address("known-replica", &member.address, None);
            }
        }
        for (statement, number) in [
            ("down-after-milliseconds", settings.down_after_ms),
            ("failover-timeout", settings.failover_timeout_ms),
            ("parallel-syncs", settings.parallel_syncs),
            ("master-reboot-down-after-period", settings.reboot_down_after_ms),
            ("config-epoch", group.config_epoch),
            ("leader-epoch", group.vote.epoch),
        ] {
            self.add(statement, &[name, number.to_string().as_bytes()]);
        }
        let texts = [
            ("notification-script", settings.notification_script.as_bytes()),
            ("client-reconfig-script", settings.reconfiguration_script.as_bytes()),
            ("auth-user", &settings.user),
            ("auth-pass", &settings.password),
        ];
        for (statement, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
            self.add(statement, &[name, text]);
        }
        settings
            .renames
            .iter()
            .for_each(|(old, new)| self.add("rename-command", &[name, old, new]));
    }
}
