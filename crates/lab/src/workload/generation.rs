//! A prefill and then greedy steps, after an encoder if there is one.

mod prompt;

use std::rc::Rc;

use async_trait::async_trait;
use contract::protocol::Failure;
use contract::protocol::evaluator::RunKind;
use contract::reports::{self, Check, Data, Notice, Reply, Report, Warning, WarningKind};
use contract::settings::{Config, Kernels, Lowering, USUAL_NEW_TOKENS};
use data::workloads::parts::{DECODER, ENCODER, WITH_PAST};
use data::workloads::{WorkloadError, decoding};
use futures::future::OptionFuture;
use runner::calls::RunWorkload;
use runner::decoder::Decoding;
use runner::workload::{self, Cache, Supply, WorkloadRun, WorkloadSpec};

use super::looping::{self, InputSource, Loop, Ran, WorkloadInput, typical, typical_steps_ms};
use super::scoring::Scoring;
use super::{Answer, Score, Source, Step, Workload, joining};
use crate::host::{Event, Placement, Runner};
use crate::parts::{BoundPart, ModelSet, Part, RunPurpose, has_own_inputs};
use crate::source::{ExampleSet, TokenizerClient};

/// Whisper's own limit for 30 seconds of sound.
const MOST_TRANSCRIBED_TOKENS: usize = 224;

pub(super) struct Generation {
    tokens: Loop,
    spec: workload::Generation,
    /// The part that runs first.
    lead: usize,
    tokenizer: Rc<TokenizerClient>,
    /// Of a run that is judged. A transcript is judged whole, however much of it is timed.
    most_judged_tokens: usize,
    /// Whether the user set the prompt.
    has_prompt: bool,
    /// All but its times.
    made: reports::Generation,
}

impl Generation {
    pub async fn plan(
        models: &ModelSet,
        parts: &[BoundPart],
        config: &Config,
        purpose: RunPurpose,
    ) -> Result<Self, Failure> {
        let tokenizer = models.tokenizer.clone().expect("the parts were found for a generation");
        let part = |name: &str| parts.iter().position(|part| part.spec.name == name);
        let summary = |at: usize| &parts[at].model.identity.summary;
        let decoder = part(DECODER).ok_or(WorkloadError::NoDecoder)?;
        let lead = part(ENCODER).unwrap_or(decoder);
        let stage = |at: usize| decoding::decoder(at, summary(at), &parts[at].model.bound.plan, summary(decoder));
        let known = tokenizer.generation_config().await?;
        let mut spec = workload::Generation {
            encoder: part(ENCODER).map(|at| decoding::encoder(at, summary(at))),
            decoder: stage(decoder)?,
            with_past: part(WITH_PAST).map(stage).transpose()?,
            prompt: None,
            start: Some(known.start.clone()).filter(|start| !start.is_empty()).unwrap_or(vec![0]),
            languages: Vec::new(),
            most_tokens: config.work.max_new_tokens.unwrap_or(USUAL_NEW_TOKENS),
            ends: known.ends.clone(),
            suppressed: known.suppressed.clone(),
            suppressed_first: known.suppressed_first.clone(),
        };
        prompt::choose_language(&mut spec, &config.work, known)?;
        let has_sizes = has_own_inputs(&config.of_part(&parts[lead].spec.name, lead == 0));
        let (data, words) = prompt::choose(&mut spec, &parts[lead], has_sizes, &tokenizer).await?;
        let ends = if purpose == RunPurpose::Comparison { Vec::new() } else { spec.ends.clone() };
        let timed = WorkloadSpec::Generation(workload::Generation { ends, ..spec.clone() }.into());
        let input = WorkloadInput { spec: timed, source: InputSource::Bound(lead) };
        let tokens = Loop::new(input, data, parts[lead].model.examples.clone(), purpose);
        let made = reports::Generation { prompted_by: words.into(), ..reports::Generation::default() };
        let room = known.most_positions.map(|most| most.saturating_sub(spec.start.len()).min(MOST_TRANSCRIBED_TOKENS));
        let whole = room.filter(|_| data == Data::Sound && config.work.max_new_tokens.is_none());
        let most_judged_tokens = spec.most_tokens.max(whole.unwrap_or_default());
        let has_prompt = config.work.prompt.is_some();
        Ok(Self { tokens, spec, lead, tokenizer, most_judged_tokens, has_prompt, made })
    }

    fn scoring(&self) -> Scoring<'_> {
        let data = self.tokens.data;
        let timed = self.examples().filter(|all| all.are_own() && !(data == Data::Text && self.has_prompt));
        let kind = if data == Data::Sound { RunKind::Transcript } else { RunKind::Text };
        Scoring { of: &self.tokens, kind, timed_example: timed.map(|all| all.timed_example()) }
    }

    /// Whether the timed reply comes of the user's text, sound or image. Their features may come as tensors too.
    fn is_of_examples(&self) -> bool {
        match self.tokens.data {
            Data::Text => !self.has_prompt,
            Data::Sound | Data::Images => true,
            Data::Tensors => {
                self.spec.encoder.iter().flat_map(|stage| &stage.inputs).any(|input| input.supply == Supply::Given)
            }
            Data::Synthetic | Data::BuiltIn => false,
        }
    }

    /// `None` for an example that is no text.
    async fn prompt_of(&self, example: usize, config: &Config) -> Result<Option<Vec<i64>>, Failure> {
        let line = OptionFuture::from(self.examples().map(|all| all.line(example))).await.transpose()?.flatten();
        OptionFuture::from(line.map(|line| self.tokenizer.prompt(line, config.work.raw_prompt))).await.transpose()
    }

    /// A text ends where the model ends it.
    async fn input_for(&self, parts: &[Part], example: Option<usize>) -> Result<WorkloadInput, Failure> {
        let mut spec = workload::Generation { most_tokens: self.most_judged_tokens, ..self.spec.clone() };
        let mut source = self.tokens.input.source;
        if let Some(example) = example.filter(|_| self.examples().is_some()) {
            match self.prompt_of(example, &parts[0].config).await? {
                Some(prompt) => spec.prompt = Some(prompt),
                None => source = InputSource::Example(example, self.lead),
            }
        }
        Ok(WorkloadInput { spec: WorkloadSpec::Generation(spec.into()), source })
    }

    /// A token at a time, so that the user sees the text come. The timed runs go undisturbed.
    async fn run_in_sight(&mut self, parts: &[Part]) -> Result<f64, Failure> {
        let lab = &parts[0].lab;
        self.tokens.set_up(parts, &self.tokens.input).await?;
        lab.step("Generating");
        let mut run = WorkloadRun::default();
        while !run.is_over {
            // Each answer repeats all the steps so far, so a long text comes in longer pieces.
            let pauses_at = Some(run.tokens.len() + 1 + run.tokens.len() / 200);
            (run, _) = looping::run(parts, RunWorkload { pauses_at, ..RunWorkload::default() }).await?;
            lab.send(Event::Text(self.tokenizer.decode(&run.tokens).await?));
        }
        Ok(self.tokens.keep(vec![run]))
    }

    fn caches(&self) -> &[Cache] {
        &self.spec.with_past.as_ref().unwrap_or(&self.spec.decoder).caches
    }

    async fn note_first_run(&mut self, first: WorkloadRun, part: &Part) -> Result<(), Failure> {
        let widens = part.placement.engine.row().lowering == Lowering::Cpu;
        let (cache_slots, fixed_bytes) = part.build.built.layout.fixed_cache.unzip();
        let length = first.begun_with + first.tokens.len() - 1;
        let bytes = |cache: &Cache| {
            let dtype = if widens { cache.dtype.on_cpu() } else { cache.dtype };
            dtype.bytes_for(decoding::cache_elements(cache, length, first.encoded))
        };
        let language = first.language.or(self.spec.start.get(1).copied());
        let languages = &self.tokenizer.generation_config().await?.languages;
        self.made = reports::Generation {
            language: languages.iter().find(|(_, token)| Some(*token) == language).map(|(code, _)| code.clone()),
            prompt_tokens: first.prompt_tokens,
            new_tokens: first.tokens.len(),
            has_ended: first.tokens.last().is_some_and(|last| self.spec.ends.contains(last)),
            first_context: first.begun_with,
            cache_bytes: fixed_bytes.unwrap_or(self.caches().iter().map(bytes).sum()),
            cache_slots,
            reply: Reply {
                text: self.tokenizer.decode(&first.tokens).await?,
                token_ids: first.tokens,
                source_text: None,
            },
            ..self.made.clone()
        };
        Ok(())
    }

    fn add_times(&self, made: &mut reports::Generation, report: &mut Report, runs: &[&WorkloadRun]) {
        let Some(last) = runs.first() else { return };
        let steps = last.steps_ms.len();
        let later_ms = |run: &WorkloadRun| run.steps_ms[1..].iter().sum::<f64>();
        let encoder_ms = typical(runs, |run| Some(run.encoder_ms));
        let prefill_ms = typical(runs, |run| Some(run.steps_ms[0]));
        let each_ms =
            typical(runs, |run| (run.steps_ms.len() > 1).then(|| later_ms(run) / (run.steps_ms.len() - 1) as f64));
        made.steps_ms = typical_steps_ms(runs);
        made.encoder_ms = (last.encoded > 0).then_some(encoder_ms);
        made.first_token_ms = typical(runs, |run| Some(run.encoder_ms + run.language_ms + run.steps_ms[0]));
        made.prefill_tokens_per_second =
            if prefill_ms > 0.0 { made.first_context as f64 * 1000.0 / prefill_ms } else { 0.0 };
        made.tokens_per_second = (steps > 1 && each_ms > 0.0).then(|| 1000.0 / each_ms);
        let decode_ms = typical(runs, |run| Some(later_ms(run)));
        let first_calls = 1 + usize::from(last.language.is_some());
        let first_ms = prefill_ms + typical(runs, |run| Some(run.language_ms));
        let times = report.parts.iter().map(|part| match part.name.as_str() {
            ENCODER => (1, encoder_ms),
            WITH_PAST => (steps - 1, decode_ms),
            _ if self.spec.with_past.is_some() => (first_calls, first_ms),
            _ => (first_calls + steps - 1, first_ms + decode_ms),
        });
        let times = times.collect();
        joining::add_times(report, times);
    }
}

#[async_trait(?Send)]
impl Workload for Generation {
    async fn start(&mut self, parts: &[Part]) -> Result<Option<f64>, Failure> {
        let is_first = self.tokens.first.is_none();
        let ms = match is_first && self.tokens.purpose == RunPurpose::Benchmark {
            true => Some(self.run_in_sight(parts).await?),
            false => self.tokens.start(parts).await?,
        };
        if let Some(first) = self.tokens.first.clone().filter(|_| is_first) {
            self.note_first_run(first, &parts[0]).await?;
        }
        Ok(ms)
    }

    fn copy(&self) -> Box<dyn Workload> {
        let Self { tokens, spec, tokenizer, made, .. } = self;
        Box::new(Self {
            tokens: tokens.copy(),
            spec: spec.clone(),
            tokenizer: tokenizer.clone(),
            made: made.clone(),
            ..*self
        })
    }

    async fn first_answer_ms(&self, parts: &[Part], runner: &Runner, slots: Vec<usize>) -> Result<f64, Failure> {
        self.tokens.first_step_ms(parts, runner, slots).await
    }

    async fn time(&mut self, parts: &[Part], samples: usize, runs_per_sample: usize) -> Result<Vec<f64>, Failure> {
        self.tokens.time(parts, samples, runs_per_sample).await
    }

    async fn check(&mut self, parts: &mut [Part]) -> Result<Check, Failure> {
        let compare = async |_: &Part, (run, _): Ran, tolerance: f64, _: &mut Check| {
            // Each of two logits may be off by the tolerance.
            let wrong = run.gaps.iter().position(|&gap| gap > 2.0 * tolerance);
            self.made.near_ties = run.gaps.iter().filter(|&&gap| gap > 0.0 && wrong.is_none()).count();
            Ok(wrong.map(|at| {
                format!("New token {} is not the one that the reference chooses, and is no near tie.", at + 1)
            }))
        };
        self.tokens.check(parts, compare).await
    }

    async fn answer(
        &self,
        parts: &[Part],
        example: Option<usize>,
        forced: Option<Vec<i64>>,
    ) -> Result<Answer, Failure> {
        let call = RunWorkload { forced, keeps_logits: true, ..RunWorkload::default() };
        Ok(self.tokens.run_once(parts, &self.input_for(parts, example).await?, call).await?.0)
    }

    async fn score(&self, parts: &[Part], source: Option<Source<'_>>, set_aside: Vec<usize>) -> Result<Score, Failure> {
        let scoring = self.scoring();
        if source.is_none() && !scoring.has_labels().await? {
            return Ok(scoring.of_source());
        }
        let build = Source { workload: self, parts, id: None };
        let (mut score, timed) = scoring.score(self.tokenizer.evaluator().await?, build, source, &set_aside).await?;
        if let Some(tokens) = timed.filter(|_| source.is_some()) {
            score.source_text = Some(self.tokenizer.decode(&tokens[..tokens.len().min(self.spec.most_tokens)]).await?);
        }
        Ok(score)
    }

    async fn inputs(&self) -> Result<Vec<Option<usize>>, Failure> {
        Ok(self.scoring().inputs(&[]).await?.0)
    }

    async fn steps(&self, parts: &[Part], example: Option<usize>, records: usize) -> Result<Vec<Step>, Failure> {
        // Only with its tokens known can the steps be spaced evenly.
        let forced = Some(match example {
            Some(_) => self.answer(parts, example, None).await?.tokens,
            None => self.made.reply.token_ids.clone(),
        });
        let call = RunWorkload { forced, records, ..RunWorkload::default() };
        Ok(self.tokens.run_once(parts, &self.input_for(parts, example).await?, call).await?.1)
    }

    /// The decoder is given its whole reply at once.
    async fn widest_steps(&self, parts: &[Part], example: usize, samples: usize) -> Result<Vec<Step>, Failure> {
        let mut input = self.input_for(parts, Some(example)).await?;
        let (answer, _) = self.tokens.run_once(parts, &input, RunWorkload::default()).await?;
        if let WorkloadSpec::Generation(spec) = &mut input.spec {
            let reply = answer.tokens.split_last().map_or(&[][..], |(_, fed)| fed);
            let start = if spec.has_encoder() { Some(&mut spec.start) } else { spec.prompt.as_mut() };
            start.into_iter().for_each(|start| start.extend(reply));
            spec.most_tokens = 1;
        }
        let (_, mut steps) =
            self.tokens.run_once(parts, &input, RunWorkload { records: 1, ..RunWorkload::default() }).await?;
        if let Some(with_past) = &self.spec.with_past {
            steps.extend(
                self.steps(parts, Some(example), samples).await?.into_iter().filter(|step| step.part == with_past.part),
            );
        }
        Ok(steps)
    }

    fn describe(&self, parts: &[Part], samples_ms: &[f64], runs_per_sample: usize, score: Option<&Score>) -> Report {
        let lead = parts[self.lead].report();
        let mut report = Report {
            timed_on: Some(self.tokens.data),
            sound: lead.sound,
            inputs: lead.inputs,
            ..joining::report(parts, None)
        };
        let mut made = self.made.clone();
        made.reply.source_text = score.and_then(|score| score.source_text.clone());
        if self.is_of_examples() && !parts[0].config.report_text {
            made.withheld = Some(std::mem::take(&mut made.reply));
        }
        self.add_times(&mut made, &mut report, &self.tokens.timed_runs(samples_ms, runs_per_sample));
        report.quality = score.map(|score| score.quality.clone()).or(report.quality);
        report.warnings.extend(self.caches().is_empty().then(|| Warning::NoCache.into()));
        // The sizes that were guessed are those of the check, unless they are the lead's and it is fed them.
        let is_fed = self.spec.prompt.is_none();
        let is_of_sizes = |notice: &Notice| notice.is(WarningKind::GuessedSizes) || notice.is(WarningKind::SizeFound);
        report.warnings.retain(|notice| !is_of_sizes(notice) || (is_fed && lead.warnings.contains(notice)));
        report.inputs.axes.retain(|_| is_fed);
        report.inputs.items_per_run = made.new_tokens as u64;
        report.inputs.unit = "tokens/s".into();
        report.gpu_read_backs = report.gpu_read_backs.map(|_| made.new_tokens);
        Report { generation: Some(made), ..report }
    }

    async fn at_fixed_shapes(&self, parts: &[BoundPart], placement: Placement) -> Result<Option<Decoding>, Failure> {
        let BoundPart { config, model, .. } = &parts[0];
        let stage = &self.spec.decoder;
        let obstacle = match () {
            () if self.spec.has_encoder() => {
                Some("a decoder that follows an encoder, since it keeps only a decoder's own cache on the GPU")
            }
            () if stage.caches.is_empty() || parts.len() > 1 => Some("a decoder that is not one file with a cache"),
            () if stage.supplied(Supply::Mask).next().is_none() => Some("a decoder with no mask for its cache"),
            () if placement.kernels(config) == Kernels::Stock => Some(
                "a generation with kernels=stock or no optimizer, since only our shaders keep its cache on the GPU",
            ),
            () => None,
        };
        obstacle.map_or(Ok(()), |what| Err(Failure::NoLoops(placement.engine, what.into())))?;
        // The part is first checked on the inputs that it is bound to.
        let bound = |supply: Supply| {
            let name = &stage.supplied(supply).next()?.name;
            model.bound.plan.inputs.iter().find(|input| input.name == *name)?.shape.last().copied()
        };
        let timed = self.spec.prompt.as_ref().map(Vec::len).or(bound(Supply::Ids)).unwrap_or(1);
        let mut longest = timed;
        for example in self.inputs().await?.into_iter().flatten() {
            // One that cannot be read is left out when it is judged.
            let prompt = self.prompt_of(example, config).await.ok().flatten();
            longest = longest.max(prompt.map_or(0, |prompt| prompt.len()));
        }
        let longest = (longest + self.most_judged_tokens - 1).max(bound(Supply::Mask).unwrap_or(0));
        let positions = self.tokenizer.generation_config().await?.most_positions;
        let positions = positions.or(decoding::most_positions(&model.identity.summary));
        Ok(Some(Decoding::new(stage.clone(), timed, longest, positions)))
    }

    fn examples(&self) -> Option<&Rc<ExampleSet>> {
        self.tokens.examples.as_ref()
    }

    fn loop_spec(&self) -> Option<WorkloadSpec> {
        Some(WorkloadSpec::Generation(self.spec.clone().into()))
    }
}
