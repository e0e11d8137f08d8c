//! Reports that name keys.

use super::*;

#[test]
fn a_report_names_only_keys_that_the_user_may_read() {
    with_clients(|[admin, user]| {
        admin.check_all(&format!(
            "ACL SETUSER app on nopass +@all ~mine:* %W~drop:* (%R~shared:*)
            HOTKEYS START METRICS 2 CPU NET
            SET secret:1 {}
            SET drop:1 {}
            SET shared:1 value
            SET mine:1 v",
            "x".repeat(900),
            "x".repeat(900),
        ));
        user.check("AUTH app x", "+OK");
        for line in ["MEMORY BIGKEYS COUNT 2", "HOTKEYS GET"] {
            let report = user.call(line).to_string();
            assert!(report.contains("mine:1") && report.contains("shared:1"), "{report}");
            assert!(!report.contains("secret:1") && !report.contains("drop:1"), "{report}");
            assert!(admin.call(line).to_string().contains("secret:1"));
        }
    });
}
