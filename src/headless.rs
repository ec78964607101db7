//! A page that the command has opened draws nothing: it runs one job, and sends back its outcome.

use std::rc::Rc;

use contract::protocol::command::{JobOutput, JobResult, NamedModel, ProgressMessage, Save, SaveForm};
use contract::protocol::{Failure, UserError};
use contract::reports::Outcome;
use contract::settings::{Artifact, Config, Job, JobKind};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::future::OptionFuture;
use lab::host::Host;
use lab::{Address, Event, Finished, Lab, LocalFile, Model, Subject, Unfetched, export};
use leptos::prelude::{window, window_event_listener};
use wasm_bindgen_futures::spawn_local;

use crate::host::Browser;
use crate::host::cli_client::CliClient;

struct HeadlessRun<'a> {
    cli_client: &'a CliClient,
    lab: Lab,
    job: Job,
    progress: UnboundedSender<ProgressMessage>,
}

pub async fn run(cli_client: CliClient) {
    let watching = cli_client.clone();
    let listening = cli_client.clone();
    spawn_local(async move {
        watching.until_gone().await;
        // Or a browser would outlive a command that was killed.
        _ = window().close();
    });
    window_event_listener(leptos::ev::error, move |event| {
        if event.error().is_object() {
            let cli_client = listening.clone();
            let failure = Failure::PageCrashed(port::describe(&event.error()));
            spawn_local(async move { cli_client.tell("result", &JobResult::from(failure)).await });
        }
    });
    let (progress, to_tell) = unbounded();
    let work = async {
        let outcome = work(&cli_client, progress.clone()).await;
        progress.close_channel();
        outcome.unwrap_or_else(|result| result)
    };
    let telling = to_tell.for_each(async |message| cli_client.tell("progress", &message).await);
    cli_client.tell("result", &futures::join!(work, telling).0).await;
}

async fn work(cli_client: &CliClient, progress: UnboundedSender<ProgressMessage>) -> Result<JobResult, JobResult> {
    let job = Job::from_query(&cli_client.request.query).0.resolved();
    let browser = Rc::new(Browser::new(job.config.hub.as_deref(), Some(cli_client.clone())));
    if job.config.device.uses_gpu() {
        let refuse = |why| {
            JobResult::Refused(
                format!("WebGPU cannot be used, since {why}. Use --device cpu, or another browser."),
                None,
            )
        };
        browser.adapter().await.map_err(refuse)?;
    }
    let sender = progress.clone();
    let lab = Lab::new(browser, move |event| match event {
        Event::Step(doing) => _ = sender.unbounded_send(ProgressMessage::Step(doing)),
        Event::Progress(doing, _) => _ = sender.unbounded_send(ProgressMessage::Progress(doing)),
        Event::Cells(mut sweep) if sweep.has_a_result() => {
            sweep.cancel();
            _ = sender.unbounded_send(ProgressMessage::Partial(Outcome::Sweep(sweep).to_compact_json()));
        }
        Event::Note(_) | Event::Text(_) | Event::Samples(_) | Event::Cells(_) => {}
    });
    let headless = HeadlessRun { cli_client, lab, job, progress };
    let finished = headless.lab.run(&headless.subject().await?, &headless.job).await?;
    let save = cli_client.request.save;
    let saved = OptionFuture::from(save.map(|save| headless.send(&finished, save))).await;
    Ok(JobResult::Done(Box::new(JobOutput {
        outcome: finished.outcome.to_compact_json(),
        not_saved: saved.and_then(Result::err).map(|failure| failure.cause()),
        worst_examples: finished.worst_examples(save.and_then(|save| save.runtime)),
        left_out: finished.left_out(),
        withheld: finished.outcome.report().and_then(|report| report.generation.as_ref()?.withheld.clone()),
    })))
}

#[derive(Debug, thiserror::Error)]
enum NotSaved {
    #[error("This build has several parts, and is no single ONNX file. End the path with .zip or /.")]
    SeveralParts,
    #[error("The command did not take it ({0}).")]
    NotTaken(String),
}

impl UserError for NotSaved {}

fn not_fetched(model: Unfetched) -> JobResult {
    let result = if model.refusal.is_outage() { JobResult::Failed } else { JobResult::Refused };
    let offer = if model.refusal.simulates() {
        " Nothing was measured, and only --simulate auto would predict its time."
    } else {
        ""
    };
    let failure = Failure::from(model.refusal).about(&model.name);
    result(failure.cause() + offer, failure.remedy())
}

impl HeadlessRun<'_> {
    fn remark(&self, lines: impl IntoIterator<Item = String>) {
        lines.into_iter().for_each(|line| _ = self.progress.unbounded_send(ProgressMessage::Remark(line)));
    }

    async fn send(&self, finished: &Finished, Save { artifact, runtime, form }: Save) -> Result<(), Failure> {
        let profiled = match (finished.chosen(runtime), &finished.subject) {
            (Some((winner, _)), Some(subject)) if artifact == Artifact::Trace && self.job.kind == JobKind::Best => {
                Some(self.lab.profile(subject, winner).await?)
            }
            _ => None,
        };
        let export = export(profiled.as_ref().unwrap_or(finished), runtime, artifact)?;
        let files = match form {
            SaveForm::Folder => self.lab.files_of(&export).await?,
            SaveForm::Zip => vec![(String::new(), self.lab.zip_of(&export).await?)],
            SaveForm::Onnx if export.is_zip() => return Err(NotSaved::SeveralParts.into()),
            SaveForm::Onnx | SaveForm::Any => vec![(String::new(), self.lab.file_of(&export).await?)],
        };
        for (path, file) in files {
            self.cli_client.save(&path, &file).await.map_err(NotSaved::NotTaken)?;
        }
        Ok(())
    }

    async fn subject(&self) -> Result<Subject, JobResult> {
        let lab = &self.lab;
        let config = &self.job.config;
        let (first, others) = self.cli_client.request.models.split_first().expect("the command names a model");
        let mut model = match self.open(first, config).await? {
            Ok(model) => model,
            Err(model) if config.simulate.is_some() && (model.refusal.simulates() || model.refusal.is_outage()) => {
                self.remark([format!("{} is only simulated. {}", model.name, model.refusal)]);
                return Ok(Subject::Unfetched(model.into()));
            }
            Err(model) => return Err(not_fetched(model)),
        };
        let brought = self.cli_client.files(&self.cli_client.request.examples).await?;
        let (companions, mut examples) = LocalFile::split_companions(brought);
        if !companions.is_empty() {
            model = lab.add_companions(&model, companions).await;
        }
        for other in others {
            let address = Address { model: Some(other.name.clone()), ..Address::default() };
            let challenger = self.open(other, &address.within(config)).await?.map_err(not_fetched)?;
            challenger.set_aside();
            model.challengers.push((other.name.clone(), challenger.into()));
        }
        if examples.is_empty() {
            let (dropped, remark) = model.dropped_examples();
            self.remark(model.unused_note(&dropped).into_iter().chain(remark));
            examples = dropped;
        }
        let model = Rc::new(model);
        let examples = lab::Examples::from(examples);
        if !examples.is_empty() {
            self.remark(lab.survey(&model, &examples, config).await?.remarks);
        }
        Ok(Subject::Model { model, examples })
    }

    async fn open(&self, named: &NamedModel, config: &Config) -> Result<Result<Model, Unfetched>, Failure> {
        if named.files.is_empty() {
            return self.lab.fetch(config).await;
        }
        let opening = async {
            let files = self.cli_client.files(&named.files).await?;
            self.lab.open(&files, 0, config).await.map_err(|refused| refused.failure)
        };
        self.lab.open_for(Some(&self.job), opening).await.map(Ok)
    }
}
