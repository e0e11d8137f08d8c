//! Channels, patterns and shard channels.

use rondo_model::Targets;

use crate::prelude::*;

pub fn family() -> Family {
    let anytime = Flags::PUBSUB | Flags::LOADING | Flags::STALE;
    let publishes = anytime | Flags::FAST | Flags::MAY_REPLICATE | Flags::PUBLISHES;
    let channels = KeySpec::from(1, KeyFlags::NOT_KEY);
    let leaves = |name, arity, handler| {
        let flags =
            Flags::NOSCRIPT | Flags::SESSION | Flags::ALLOW_SUBSCRIBED | Flags::ALWAYS_REPLIES;
        session_row(name, arity, handler).route(Route::Gathered).flags(anytime | flags)
    };
    let joins = |name, handler| leaves(name, -2, handler).flags(Flags::DENYOOM);
    let commands = vec![
        joins("subscribe", |cx, args, reply| subscribe(cx, args, reply, Topic::Channel)).about(
            "2.0.0",
            "channel...",
            "Listens to channels.",
        ),
        joins("psubscribe", |cx, args, reply| subscribe(cx, args, reply, Topic::Pattern)).about(
            "2.0.0",
            "pattern:pattern...",
            "Listens to the channels that match patterns.",
        ),
        joins("ssubscribe", |cx, args, reply| subscribe(cx, args, reply, Topic::ShardChannel))
            .about("7.0.0", "shardchannel...", "Listens to shard channels.")
            .keys(channels),
        leaves("unsubscribe", -1, |cx, args, reply| unsubscribe(cx, args, reply, Topic::Channel))
            .about("2.0.0", "[channel...]", "Stops listening to channels."),
        leaves("punsubscribe", -1, |cx, args, reply| unsubscribe(cx, args, reply, Topic::Pattern))
            .about("2.0.0", "[pattern:pattern...]", "Stops listening to patterns."),
        leaves("sunsubscribe", -1, |cx, args, reply| {
            unsubscribe(cx, args, reply, Topic::ShardChannel)
        })
        .about("7.0.0", "[shardchannel...]", "Stops listening to shard channels.")
        .keys(channels),
        session_row("publish", 3, |cx, args, reply| publish(cx, args, reply, Topic::Channel))
            .about("2.0.0", "channel message", "Sends a message to a channel.")
            .flags(publishes),
        session_row("spublish", 3, |cx, args, reply| publish(cx, args, reply, Topic::ShardChannel))
            .about("7.0.0", "shardchannel message", "Sends a message to a shard channel.")
            .flags(publishes)
            .keys(KeySpec::at(1, KeyFlags::NOT_KEY)),
        Row::container("pubsub", "2.8.0", "Inspects subscriptions."),
        session_row("pubsub|channels", -2, |cx, args, reply| list(cx, args, reply, Topic::Channel))
            .about("2.8.0", "[pattern:pattern]", "Lists the channels that have subscribers.")
            .flags(anytime),
        session_row("pubsub|shardchannels", -2, |cx, args, reply| {
            list(cx, args, reply, Topic::ShardChannel)
        })
        .about("7.0.0", "[pattern:pattern]", "Lists the shard channels that have subscribers.")
        .flags(anytime),
        session_row("pubsub|numsub", -2, |cx, args, reply| count(cx, args, reply, Topic::Channel))
            .about("2.8.0", "[channel...]", "Counts the subscribers of channels.")
            .flags(anytime),
        session_row("pubsub|shardnumsub", -2, |cx, args, reply| {
            count(cx, args, reply, Topic::ShardChannel)
        })
        .about("7.0.0", "[shardchannel...]", "Counts the subscribers of shard channels.")
        .flags(anytime),
        session_row("pubsub|numpat", 2, numpat)
            .about("2.8.0", "", "Counts the patterns that have subscribers.")
            .flags(anytime),
    ];
    Family { group: "pubsub", categories: Categories::empty(), commands }
}

fn subscribe(cx: &mut Context, args: &mut Args, reply: &mut Reply, topic: Topic) -> Result<()> {
    if topic == Topic::ShardChannel && cx.is_nested() {
        return Err(SessionError::ShardSubscribeInTransaction.into());
    }
    let (client, kind) = (cx.client().clone(), args.command().name);
    cx.change_subscriber_table(|subscriber_table| {
        for name in args.rest() {
            subscriber_table.subscribe(&client, topic, name);
            confirm(reply, kind, Some(name), subscriber_table.recount(&client, topic));
        }
    });
    Ok(())
}

fn unsubscribe(cx: &mut Context, args: &mut Args, reply: &mut Reply, topic: Topic) -> Result<()> {
    let (client, kind) = (cx.client().clone(), args.command().name);
    cx.change_subscriber_table(|subscriber_table| {
        let names: Vec<Arc<[u8]>> = if args.is_empty() {
            subscriber_table
                .subscriptions(client.id(), topic)
                .into_iter()
                .flatten()
                .cloned()
                .collect()
        } else {
            args.rest().map(Arc::from).collect()
        };
        for name in &names {
            subscriber_table.unsubscribe(client.address, topic, name);
            confirm(reply, kind, Some(name), subscriber_table.recount(&client, topic));
        }
        if names.is_empty() {
            confirm(reply, kind, None, subscriber_table.recount(&client, topic));
        }
    });
    Ok(())
}

fn confirm(reply: &mut Reply, kind: &str, name: Option<&[u8]>, count: usize) {
    reply.push(3);
    reply.bulk(kind);
    reply.bulk_or_null(name);
    reply.integer(count);
}

fn publish(cx: &mut Context, args: &mut Args, reply: &mut Reply, topic: Topic) -> Result<()> {
    let (channel, message) = (args.bytes(), args.bytes());
    reply.integer(cx.publish(topic, channel, message));
    if let Ok(cluster) = cx.server.cluster() {
        // The bus reaches the replicas too.
        cx.forward_in_order(topic, (channel, message), |topic, channel, message| {
            cluster.forward(topic, channel, message)
        });
        return Ok(());
    }
    let name = args.command().name;
    cx.effect_for(Targets::REPLICAS, |effect| _ = effect.arg(name).args([channel, message]));
    Ok(())
}

fn list(cx: &mut Context, args: &mut Args, reply: &mut Reply, topic: Topic) -> Result<()> {
    let (pattern, None) = (args.optional(), args.optional()) else {
        return Err(args.wrong_subcommand());
    };
    let names = cx
        .subscriber_table()
        .into_iter()
        .flat_map(|subscriber_table| subscriber_table.topic(topic).keys());
    let wanted = names.filter(|name| pattern.is_none_or(|pattern| glob::matches(pattern, name)));
    reply.bulks(wanted.collect::<Vec<_>>());
    Ok(())
}

fn count(cx: &mut Context, args: &mut Args, reply: &mut Reply, topic: Topic) -> Result<()> {
    reply.array(args.len() * 2);
    for name in args.rest() {
        let subscribers = cx
            .subscriber_table()
            .and_then(|subscriber_table| subscriber_table.topic(topic).get(name));
        reply.bulk(name);
        reply.integer(subscribers.map_or(0, |subscribers| subscribers.count()));
    }
    Ok(())
}

fn numpat(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(
        cx.subscriber_table()
            .map_or(0, |subscriber_table| subscriber_table.topic(Topic::Pattern).len()),
    );
    Ok(())
}
