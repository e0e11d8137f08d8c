//! Lists.

use crate::support::*;

#[test]
fn elements_are_found_and_changed_by_index_and_by_value() {
    check_transcript(
        "RPUSH l a b c b 7 => :5
         LPUSHX missing a => :0
         LRANGE l -9223372036854775808 9223372036854775807 => [a, b, c, b, 7]
         LRANGE l 0 -6 => []
         LINDEX l -1 => 7
         LPOS l b RANK -1 COUNT 0 => [:3, :1]
         LPOS l c MAXLEN 2 => nil
         LSET l 5 x => -ERR index out of range
         LINSERT l AFTER c d => :6
         LREM l -1 b => :1
         LTRIM l 1 -2 => +OK
         RPOP l 9 => [d, c, b]
         RPOP l 9 => *nil",
    );
}

#[test]
fn a_move_or_pop_takes_nothing_unless_it_succeeds() {
    check_transcript(
        "RPUSH a 1 2 3
         SET text x
         LMOVE a text LEFT LEFT => -WRONGTYPE Operation against a key holding the wrong kind of value
         LMPOP 1 a LEFT COUNT 0 => -ERR count should be greater than 0
         LMPOP 9223372036854775807 a LEFT => -ERR syntax error
         RPOPLPUSH a a => 3
         LMOVE a b LEFT RIGHT => 3
         LMPOP 3 missing a b RIGHT COUNT 5 => [a, [2, 1]]
         EXISTS a b => :1",
    );
}
