//! The memory limit of this process's control group.

use std::fs;
use std::path::Path;

/// The tightest limit of this process's cgroup and those above it, in either version. `root` holds
/// `proc` and `sys`.
pub fn memory_limit_bytes(root: &Path) -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(root.join(path)).ok();
    let tightest = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = if controllers.is_empty() {
            ("sys/fs/cgroup", "memory.max")
        } else if controllers.split(',').any(|name| name == "memory") {
            ("sys/fs/cgroup/memory", "memory.limit_in_bytes")
        } else {
            return None;
        };
        let limit = |group| read(&Path::new(mount).join(group).join(file))?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(limit).min()
    };
    read(Path::new("proc/self/cgroup"))?.lines().filter_map(tightest).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_of(groups: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        let files = files.iter().map(|(path, text)| (format!("sys/fs/cgroup/{path}"), *text));
        for (path, text) in files.chain([("proc/self/cgroup".into(), groups)]) {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        memory_limit_bytes(root.path())
    }

    #[test]
    fn the_tightest_ancestor_counts_in_either_version() {
        let nested =
            [("a/memory.max", "700"), ("a/b/memory.max", "max"), ("a/b/c/memory.max", "900")];
        assert_eq!(limit_of("0::/a/b/c", &nested), Some(700));
        assert_eq!(limit_of("0::/other", &nested), None);
        // In a container, the group that the host names is mounted as the root.
        let mounted = [("memory/memory.limit_in_bytes", "500")];
        assert_eq!(limit_of("5:cpu:/\n4:blkio,memory:/docker/1", &mounted), Some(500));
    }
}
