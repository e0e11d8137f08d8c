//! Strings that are received as the chunks in which they are stored.

use crate::support::*;

const LENGTHS: [usize; 8] = [16_384, 16_385, 20_000, 65_535, 65_536, 65_537, 131_072, 1_500_000];

fn text_of(len: usize, rng: &mut fastrand::Rng) -> String {
    let pattern = String::from_iter((0..997).map(|_| rng.alphanumeric()));
    pattern.repeat(len / pattern.len() + 1)[..len].to_owned()
}

fn frame(words: &[&str]) -> String {
    let bulks = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len()));
    format!("*{}\r\n{}", words.len(), String::from_iter(bulks))
}

#[test]
fn a_long_string_is_the_same_however_it_arrives() {
    with_clients(|[writer, other]| {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut input, mut replies) = (String::new(), Vec::new());
        for (number, len) in LENGTHS.repeat(4).into_iter().enumerate() {
            let (key, text) = (format!("key:{number}"), text_of(len, &mut rng));
            let (request, reply): (&[&str], _) = match rng.u8(..5) {
                0 => (&["SET", &key, &text], "+OK"),
                1 => (&["set", &key, &text, "EX", "1000", "GET"], "nil"),
                2 => (&["SETEX", &key, "1000", &text], "+OK"),
                3 => (&["SET", &text, &text], "+OK"),
                _ => (
                    &["SET", &key, &text, "EX", "soon"],
                    "-ERR value is not an integer or out of range",
                ),
            };
            let is_stored = !reply.starts_with('-');
            input += &(frame(request) + &frame(&["GET", request[1]]));
            replies.extend([reply.to_owned(), if is_stored { text.clone() } else { "nil".into() }]);
        }
        let mut stream = writer.stream().try_clone().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut rest = input.as_bytes();
                while !rest.is_empty() {
                    let most = [3, 2000, 70_000, 400_000][rng.usize(..4)].min(rest.len());
                    let piece = rest.split_off(..rng.usize(1..=most)).unwrap();
                    std::io::Write::write_all(&mut stream, piece).unwrap();
                    // A change of the settings makes rounds void, and lets the piece be read alone.
                    other.check(&format!("CONFIG SET slowlog-max-len {}", rng.u8(1..)), "+OK");
                }
            });
            replies.iter().for_each(|reply| writer.expect(reply));
        });
    });
}

#[test]
fn a_long_string_is_whole_in_a_transaction_and_for_those_who_watch() {
    with_clients(|[client, monitor]| {
        let text = text_of(200_000, &mut fastrand::Rng::with_seed(2));
        client.check("CONFIG SET slowlog-log-slower-than 0", "+OK");
        monitor.check("MONITOR", "+OK");
        client.check(&format!("SET direct {text}"), "+OK");
        assert!(monitor.read().to_string().contains(&text));
        let logged = client.call("SLOWLOG GET 1").to_string();
        assert!(logged.contains(&format!("{}... (199872 more bytes)", &text[..128])), "{logged}");

        client.check("MULTI", "+OK");
        client.check(&format!("SET queued {text}"), "+QUEUED");
        client.check("APPEND direct !", "+QUEUED");
        client.check("EXEC", "[+OK, :200001]");
        client.check("MGET queued direct", &format!("[{text}, {text}!]"));
    });
}
