//! The operations that a run's options ask for.

use std::sync::Arc;

use rand_distr::weighted::WeightedIndex;

use crate::pattern::Source;
use crate::template::{Command, MAX_REQUEST_BYTES, Template};
use crate::values::Values;
use crate::word::Word;
use crate::{Distribution, Error, Options, Result, trace};

pub struct Mix {
    pub templates: Vec<Template>,
    pub weights: WeightedIndex<u64>,
    /// The indices of `--trace`.
    pub trace: Option<Vec<u32>>,
    /// The name of each tally that a template counts in.
    pub labels: Vec<String>,
    pub values: Arc<Values>,
}

/// The label of a read that missed, together with the write that followed it.
pub const FILLED_READ: &str = "GET, then SET";

impl Mix {
    pub fn new(options: &Options) -> Result<Self> {
        let values = Arc::new(Values::new(options)?);
        let mut templates = Self::templates(options, &values)?;

        let in_flight = (options.connections * options.depth) as usize;
        if templates.iter().any(|template| template.max_len() > MAX_REQUEST_BYTES / in_flight) {
            return Error::refuse(
                "over 4 GiB would be in flight: lower --connections, --depth or --value-size",
            );
        }
        if options.cluster && !templates.iter().all(|it| it.has_one_slot(options.keys)) {
            return Error::refuse(
                "with --cluster, the keys of one operation must share a slot: \
                 give them one {tag}, or give each command its own --command",
            );
        }
        let Ok(weights) = WeightedIndex::new(templates.iter().map(|t| u64::from(t.weight))) else {
            return Error::refuse("one --command must have a weight above 0");
        };

        let mut labels = Vec::new();
        let mut tally_of = |label: String| {
            labels.iter().position(|known| *known == label).unwrap_or_else(|| {
                labels.push(label);
                labels.len() - 1
            })
        };
        for template in &mut templates {
            template.tally = tally_of(template.label());
            if let Some(fill) = &mut template.on_miss {
                fill.tally = tally_of(FILLED_READ.into());
            }
        }
        let trace = options.trace.as_deref().map(trace::read_trace).transpose()?;
        Ok(Self { templates, weights, trace, labels, values })
    }

    fn templates(options: &Options, values: &Arc<Values>) -> Result<Vec<Template>> {
        if let Some(path) = &options.replay {
            return trace::read_capture(path, options.dbnum);
        }
        if let Some(verbatim) = &options.verbatim {
            let word = |text: &Vec<u8>| Word::verbatim(text, verbatim.is_random, options.cluster);
            return Ok(vec![match &verbatim.words[..] {
                [] => return Error::refuse("the command is empty"),
                [name] if verbatim.is_inline => Template::inline(name),
                words => Template::new(vec![Command::new(words.iter().map(word).collect())]),
            }]);
        }
        let sets = if options.fill { 100 } else { options.set_percent };
        let deadline = if values.has_ttls() { " EX __ttl__" } else { "" };
        let standard = [
            format!("{}: GET __key__ => __value__", 100 - sets),
            format!("{sets}: SET __key__ __value__{deadline} => OK"),
        ];
        let texts = if options.commands.is_empty() { &standard[..] } else { &options.commands };
        let parse = |text: &String| Template::parse(text, values);
        let mut templates = texts.iter().map(parse).collect::<Result<Vec<_>>>()?;

        if options.read_through {
            const NEEDS: &str = "--read-through needs a lone GET, and a lone SET of the same \
                                 key, which may have the weight 0";
            let key_of = |template: &Template, name| {
                let key = template.words().nth(1).filter(|_| template.label() == name);
                key.filter(|key| !key.is_fresh()).cloned()
            };
            let set_keys = Vec::from_iter(templates.iter().map(|it| key_of(it, "SET")));
            for read in templates.iter_mut().filter(|template| template.label() == "GET") {
                let key = key_of(read, "GET");
                let place = set_keys.iter().position(|set_key| key.is_some() && *set_key == key);
                let Some(place) = place else { return Error::refuse(NEEDS) };
                read.on_miss = Some(Box::new(parse(&texts[place])?));
            }
            if templates.iter().all(|template| template.on_miss.is_none()) {
                return Error::refuse(NEEDS);
            }
        }
        Ok(templates)
    }

    fn any_word(&self, test: fn(&Word) -> bool) -> bool {
        self.templates.iter().flat_map(Template::words).any(test)
    }

    pub fn follows_distribution(&self) -> bool {
        self.any_word(|word| word.shows(Source::Index) || word.shows(Source::Drawn))
    }

    pub fn has_values(&self) -> bool {
        self.any_word(Word::has_value)
    }

    /// Refuses options that no operation would be affected by.
    pub fn check_use_of(&self, options: &Options) -> Result<()> {
        let is_skewed = options.distribution != Distribution::Uniform;
        if options.trace.is_some() && !self.any_word(|word| word.shows(Source::Index))
            || is_skewed && !self.follows_distribution()
        {
            return Error::refuse(
                "no command would follow the trace or the distribution: use __key__, __index__ \
                 or __id__, since __random__ is always uniform",
            );
        }
        if self.values.has_ttls() && !self.any_word(Word::has_ttl) {
            return Error::refuse("--ttls needs a command with __ttl__");
        }
        let replies = self.templates.iter().flat_map(|template| &template.commands);
        let is_checked = replies.into_iter().any(|command| command.expected.is_some());
        if self.values.padded_size().is_none() && !self.has_values() && !is_checked {
            return Error::refuse("the options for values need a command with __value__");
        }
        Ok(())
    }

    /// How many operations a recording holds.
    pub fn recorded_len(&self, options: &Options) -> Option<u64> {
        let captured = options.replay.as_ref().map(|_| self.templates.len());
        self.trace.as_ref().map(Vec::len).or(captured).map(|len| len as u64)
    }

    pub fn command_names(self) -> Vec<String> {
        let commands = self.templates.into_iter().flat_map(|template| template.commands);
        commands.map(|command| command.name).collect()
    }
}
