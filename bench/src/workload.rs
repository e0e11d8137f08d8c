//! Chooses each operation's template and key, and writes its request.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::Zipf;

use crate::mix::Mix;
use crate::pattern::{Digits, Source, digits};
use crate::template::Template;
use crate::{Distribution, Error, Options, Result};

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
    /// The operations come from a trace or a capture, and `indices` gives places in that.
    is_recorded: bool,
    keys: u64,
    /// The distribution of `__drawn__`, unless it is uniform.
    zipf: Option<Zipf<f64>>,
    indices: Indices,
    random: SmallRng,
}

impl<'a> Workload<'a> {
    pub fn new(options: &Options, mix: &'a Mix, thread: u64) -> Result<Self> {
        let is_recorded = mix.recorded_len(options).is_some();
        let zipf = (options.distribution == Distribution::Zipf)
            .then(|| Zipf::new(options.keys as f64, options.zipf_exponent))
            .transpose()
            .map_err(|error| Error::Options(error.to_string()))?;
        let indices = if options.fill || is_recorded {
            Indices::InOrder { next: thread, step: options.threads }
        } else {
            zipf.map_or(Indices::Uniform, Indices::Zipf)
        };
        let random = SmallRng::seed_from_u64(options.seed ^ (thread << 48));
        Ok(Self { mix, is_recorded, keys: options.keys, zipf, indices, random })
    }

    /// Appends the next operation's request to `output`.
    #[inline]
    pub fn write_next(&mut self, connection: Digits, output: &mut Vec<u8>) -> Operation<'a> {
        let operation = self.next();
        self.write(&operation, connection, output);
        operation
    }

    #[inline(always)]
    pub fn next(&mut self) -> Operation<'a> {
        let mut place = self.random.sample(&self.mix.weights);
        let mut index = match &mut self.indices {
            Indices::Uniform => self.random.random_range(0..self.keys),
            Indices::Zipf(ranks) => index_of(self.random.sample(*ranks), self.keys),
            Indices::InOrder { next, step } => std::mem::replace(next, *next + *step),
        };
        if self.is_recorded {
            match &self.mix.trace {
                Some(trace) => index = trace[index as usize].into(),
                None => place = index as usize,
            }
        }
        Operation { template: &self.mix.templates[place], index: digits(index) }
    }

    #[inline(always)]
    pub fn write(&mut self, operation: &Operation, connection: Digits, output: &mut Vec<u8>) {
        let mut tag = None;
        operation.template.render(
            output,
            #[inline(always)]
            |source| match source {
                Source::Index => operation.index,
                Source::Connection => connection,
                Source::Random => digits(self.random.random_range(0..self.keys)),
                Source::Drawn => self.draw(),
                Source::Tag => *tag.get_or_insert_with(|| self.draw_tag()),
            },
        );
    }

    #[cold]
    fn draw(&mut self) -> Digits {
        digits(match self.zipf {
            Some(ranks) => index_of(self.random.sample(ranks), self.keys),
            None => self.random.random_range(0..self.keys),
        })
    }

    #[cold]
    fn draw_tag(&mut self) -> Digits {
        digits(self.random.random::<u32>().into())
    }

    /// Where to send an operation that has no key.
    pub fn any_slot(&mut self) -> usize {
        self.random.random_range(0..rondo_resp::slot::SLOT_COUNT)
    }
}

#[inline]
fn index_of(rank: f64, keys: u64) -> u64 {
    (rank as u64).clamp(1, keys) - 1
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
