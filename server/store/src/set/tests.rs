//! Sets against a standard one, and the points at which they change form.

use std::collections::BTreeSet;

use super::*;

fn set_of(members: impl IntoIterator<Item: ToString>) -> Set {
    let mut set = Set::default();
    for member in members {
        set.insert(member.to_string().as_bytes(), &Limits::default());
    }
    set
}

fn texts(set: &Set) -> Vec<String> {
    set.iter().map(|member| String::from_utf8_lossy(&member).into()).collect()
}

#[test]
fn popping_whole_chunks_favours_no_member_and_leaves_a_sound_set() {
    let (mut whole, mut rng) = (Set::default(), fastrand::Rng::with_seed(1));
    let members = Vec::from_iter((0..8_400).map(|number| format!("m{number}").into_bytes()));
    members.iter().for_each(|member| _ = whole.insert(member, &Limits::default()));
    let mut stays = [0; 100];
    for _ in 0..60 {
        let mut set = whole.clone();
        let popped: usize = set.pop_chunks(4_200, &mut rng).iter().map(Chunk::len).sum();
        assert!((4_200 - Chunk::MAX_LEN..=4_200).contains(&popped));
        assert_eq!([set.len(), set.iter().count()], [8_400 - popped; 2]);
        stays.iter_mut().zip(&members).for_each(|(count, it)| *count += u8::from(set.contains(it)));
    }
    assert!(stays.iter().all(|count| (5..=55).contains(count)), "{stays:?}");
    whole.pop_chunks(8_399, &mut rng);
    while whole.pop(&mut rng, |_| ()).is_some() {}
    assert_eq!(whole.iter().count(), 0);
}

#[test]
fn integers_stay_sorted_as_they_widen() {
    let set = set_of([5, -3, 70_000, i64::MIN, 5, i64::MAX]);
    assert_eq!(set.encoding(), "intset");
    assert_eq!(texts(&set), [i64::MIN, -3, 5, 70_000, i64::MAX].map(|value| value.to_string()));
    assert!(!set.contains(b"05"));
}

#[test]
fn forms_change_at_the_limits() {
    assert_eq!(set_of(0..512).encoding(), "intset");
    assert_eq!(set_of(0..513).encoding(), "hashtable");
    assert_eq!(texts(&set_of(["2", "1", "b", "0"])), ["1", "2", "b", "0"]);
    for (integers, member, encoding) in [
        (127, "a".repeat(64), "listpack"),
        (128, "a".into(), "hashtable"),
        (1, "a".repeat(65), "hashtable"),
    ] {
        let mut set = set_of(0..integers);
        assert!(set.insert(member.as_bytes(), &Limits::default()));
        assert_eq!((set.encoding(), set.len()), (encoding, integers + 1));
    }
}

#[test]
fn reserving_picks_the_form_in_advance() {
    for (first, count, encoding) in [
        ("1", 512, "intset"),
        ("1", 513, "hashtable"),
        ("a", 128, "listpack"),
        ("a", 129, "hashtable"),
    ] {
        let mut set = Set::default();
        set.reserve(first.as_bytes(), count, &Limits::default());
        assert_eq!(set.encoding(), encoding);
    }
}

#[test]
fn every_form_follows_a_standard_set_and_leaves_clones_alone() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (prefix, range, encoding) in
        [("", 300, "intset"), ("m", 60, "listpack"), ("", 3000, "hashtable")]
    {
        let (mut set, mut model, mut clones) = (Set::default(), BTreeSet::new(), Vec::new());
        for step in 0..4000 {
            let member = format!("{prefix}{}", rng.i64(-range / 2..range / 2).pow(5)).into_bytes();
            assert_eq!(set.contains(&member), model.contains(&member));
            match rng.u8(..8) {
                0 => assert_eq!(set.remove(&member), model.remove(&member)),
                1 => assert_ne!(set.pop(&mut rng, |member| model.remove(member)), Some(false)),
                2 => assert!(set.random(&mut rng).is_none_or(|member| model.contains(&*member))),
                _ => assert_eq!(set.insert(&member, &Limits::default()), model.insert(member)),
            }
            if step % 500 == 0 {
                clones.push((set.clone(), model.clone()));
            }
        }
        assert_eq!(set.encoding(), encoding);
        for (set, model) in clones {
            assert_eq!(set.len(), model.len());
            assert_eq!(set.iter().map(|member| member.to_vec()).collect::<BTreeSet<_>>(), model);
        }
    }
}
