//! Chooses each operation's template and key, and writes its request.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::Zipf;
use rand_distr::weighted::WeightedIndex;

use crate::pattern::{Digits, Source, digits};
use crate::template::{MAX_REQUEST_BYTES, Template};
use crate::{Distribution, Error, Options, Result};

const GET: &str = "GET __key__ => __value__";
const SET: &str = "SET __key__ __value__ => OK";

/// The templates of a run, and their weights.
pub struct Mix {
    templates: Vec<Template>,
    weights: WeightedIndex<u64>,
}

impl Mix {
    pub fn new(options: &Options) -> Result<Self> {
        let sets = if options.fill { 100 } else { options.set_percent };
        let standard = [format!("{}: {GET}", 100 - sets), format!("{sets}: {SET}")];
        let texts = if options.commands.is_empty() { &standard[..] } else { &options.commands };
        let templates = texts
            .iter()
            .map(|text| Template::parse(text, options.value_size as usize))
            .collect::<Result<Vec<_>>>()?;

        let in_flight = (options.connections * options.depth) as usize;
        if templates.iter().any(|t| t.request.len() > MAX_REQUEST_BYTES / in_flight) {
            return Err(Error::Options(
                "over 4 GiB would be in flight: lower --connections, --depth or --value-size"
                    .into(),
            ));
        }
        let weights = WeightedIndex::new(templates.iter().map(|t| u64::from(t.weight)))
            .map_err(|_| Error::Options("one --command must have a weight above 0".into()))?;
        Ok(Self { templates, weights })
    }

    pub fn command_names(self) -> Vec<String> {
        let commands = self.templates.into_iter().flat_map(|template| template.commands);
        commands.map(|command| command.name).collect()
    }
}

/// An operation that was sent, with what it takes to check its replies.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub template: &'a Template,
    pub index: Digits,
}

enum Indices {
    Uniform,
    /// Rejection sampling takes constant time and no table, however many keys there are.
    Zipf(Zipf<f64>),
    /// Threads take turns, so that together they visit every key once.
    InOrder {
        next: u64,
        step: u64,
    },
}

/// One thread's endless supply of operations.
pub struct Workload<'a> {
    mix: &'a Mix,
    keys: u64,
    indices: Indices,
    random: SmallRng,
}

impl<'a> Workload<'a> {
    pub fn new(options: &Options, mix: &'a Mix, thread: u64) -> Result<Self> {
        let indices = match options.distribution {
            _ if options.fill => Indices::InOrder { next: thread, step: options.threads },
            Distribution::Uniform => Indices::Uniform,
            Distribution::Zipf => Zipf::new(options.keys as f64, options.zipf_exponent)
                .map(Indices::Zipf)
                .map_err(|error| Error::Options(error.to_string()))?,
        };
        let random = SmallRng::seed_from_u64(options.seed ^ (thread << 48));
        Ok(Self { mix, keys: options.keys, indices, random })
    }

    /// Appends the next operation's request to `output`.
    #[inline]
    pub fn write_next(&mut self, connection: Digits, output: &mut Vec<u8>) -> Operation<'a> {
        let template = &self.mix.templates[self.random.sample(&self.mix.weights)];
        let index = digits(self.next_index());
        template.request.render(output, |source| match source {
            Source::Index => index,
            Source::Random => digits(self.random.random_range(0..self.keys)),
            Source::Connection => connection,
        });
        Operation { template, index }
    }

    #[inline]
    fn next_index(&mut self) -> u64 {
        match &mut self.indices {
            Indices::Uniform => self.random.random_range(0..self.keys),
            Indices::Zipf(ranks) => (self.random.sample(*ranks) as u64).clamp(1, self.keys) - 1,
            Indices::InOrder { next, step } => std::mem::replace(next, *next + *step),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of operations that pass `test`.
    fn share(options: &Options, test: impl Fn(&Operation) -> bool) -> f64 {
        let mix = Mix::new(options).unwrap();
        let mut workload = Workload::new(options, &mix, 0).unwrap();
        let operations = (0..20_000).map(|_| workload.write_next(digits(0), &mut Vec::new()));
        operations.filter(test).count() as f64 / 20_000.0
    }

    #[test]
    fn a_tenth_of_the_standard_mix_is_set() {
        let sets = share(&Options::default(), |sent| sent.template.commands[0].name == "SET");
        assert!((sets - 0.1).abs() < 0.01, "{sets}");
    }

    #[test]
    fn keys_follow_their_distribution() {
        // Of four keys under Zipf's law, the first gets 1 / (1 + 1/2 + 1/3 + 1/4).
        for (distribution, expected) in [(Distribution::Uniform, 0.25), (Distribution::Zipf, 0.48)]
        {
            let options =
                Options { keys: 4, distribution, zipf_exponent: 1.0, ..Options::default() };
            let first = share(&options, |sent| sent.index == digits(0));
            assert!((first - expected).abs() < 0.01, "{first}");
            assert_eq!(share(&options, |sent| sent.index < digits(4)), 1.0);
        }
    }
}
