//! Sets.

use crate::support::*;
use std::collections::HashSet;

#[test]
fn sets_combine_wherever_they_lie() {
    check_transcript(
        "SADD a 1 2 3 4 4 => :4
         SADD b 3 4 5 => :3
         SINTER a b => [3, 4]
         SINTERCARD 2 a b LIMIT 1 => :1
         SDIFF a missing b => [1, 2]
         SUNIONSTORE c a b => :5
         OBJECT ENCODING c => intset
         SINTERSTORE c a missing => :0
         EXISTS c => :0
         SMOVE b c 5 => :1
         SMISMEMBER c 5 4 => [:1, :0]
         SSCAN a 0 MATCH [12] => [0, [1, 2]]
         SPOP a 9 => [1, 2, 3, 4]
         EXISTS a => :0",
    );
}

#[test]
fn random_members_are_distinct_unless_the_count_is_negative() {
    with_client(|client| {
        client.pipeline((0..200).map(|number| format!("SADD s m{number}")));
        for count in [1, 11, 150, 200, 300] {
            let members = client.call(&format!("SRANDMEMBER s {count}")).texts();
            assert_eq!(members.len(), count.min(200));
            assert_eq!(members.iter().collect::<HashSet<_>>().len(), members.len());
        }
        assert_eq!(client.call("SRANDMEMBER s -300").items().len(), 300);
        assert_eq!(client.call("SPOP s 150").items().len(), 150);
        client.check_all(
            "SCARD s => :50
             SRANDMEMBER s -16777217 => \
             -ERR value is out of range, at most 16777216 repeating draws fit in a reply",
        );
    });
}
