//! The lab's second door. A page that the command has opened draws nothing: it runs one job, and sends back its outcome.

use std::rc::Rc;

use contract::config::Config;
use contract::failure::Failure;
use contract::job::Job;
use contract::order::{Ending, Named, Word};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use lab::host::Host;
use lab::{Address, Event, Lab, LocalFile, Model, Subject, Unfetched};
use leptos::prelude::{window, window_event_listener};
use wasm_bindgen_futures::spawn_local;

use crate::host::Browser;
use crate::host::browser::blob_of;
use crate::host::terminal::Terminal;

struct Errand<'a> {
    terminal: &'a Terminal,
    lab: Lab,
    job: Job,
    words: UnboundedSender<Word>,
}

pub async fn run(terminal: Terminal) {
    let (watching, listening) = (terminal.clone(), terminal.clone());
    spawn_local(async move {
        watching.until_gone().await;
        // Or a browser would outlive a command that was killed.
        _ = window().close();
    });
    window_event_listener(leptos::ev::error, move |event| {
        if event.error().is_object() {
            let (terminal, failure) = (listening.clone(), Failure::PageCrashed(port::describe(&event.error())));
            spawn_local(async move { terminal.tell("ending", &Ending::from(failure)).await });
        }
    });
    let (words, to_tell) = unbounded();
    let work = async {
        let outcome = work(&terminal, words.clone()).await;
        words.close_channel();
        outcome.unwrap_or_else(|ending| ending)
    };
    let telling = to_tell.for_each(async |word| terminal.tell("word", &word).await);
    terminal.tell("ending", &futures::join!(work, telling).0).await;
}

async fn work(terminal: &Terminal, words: UnboundedSender<Word>) -> Result<Ending, Ending> {
    let job = Job::from_query(&terminal.order.query).0.resolved();
    let browser = Rc::new(Browser::new(job.config.hub.as_deref(), Some(terminal.clone())));
    if job.config.device.uses_gpu() {
        let refuse =
            |why| Ending::Refused(format!("WebGPU cannot be used, since {why}. Use --device cpu, or another browser."));
        browser.adapter().await.map_err(refuse)?;
    }
    let sender = words.clone();
    let lab = Lab::new(browser, move |event| match event {
        Event::Step(doing) => _ = sender.unbounded_send(Word::Step(doing)),
        Event::Progress(doing, _) => _ = sender.unbounded_send(Word::Progress(doing)),
        Event::Note(_) | Event::Text(_) | Event::Samples(_) | Event::Cells(_) => {}
    });
    let errand = Errand { terminal, lab, job, words };
    let finished = errand.lab.run(&errand.subject().await?, &errand.job).await?;
    if let Some(files) = finished.files.filter(|_| terminal.order.wants_the_build) {
        let sent = terminal.send("build", blob_of(&files.model)).await;
        sent.map_err(|why| Ending::Failed(format!("The build could not be saved ({why}).")))?;
    }
    Ok(Ending::Done(finished.outcome.to_compact_json()))
}

fn not_fetched(model: Unfetched) -> Ending {
    let message = Failure::refused(&model.refusal).about(&model.name).to_string();
    if model.refusal.is_outage() { Ending::Failed(message) } else { Ending::Refused(message) }
}

impl Errand<'_> {
    fn remark(&self, lines: impl IntoIterator<Item = String>) {
        lines.into_iter().for_each(|line| _ = self.words.unbounded_send(Word::Remark(line)));
    }

    async fn subject(&self) -> Result<Subject, Ending> {
        let (lab, config) = (&self.lab, &self.job.config);
        let (first, others) = self.terminal.order.models.split_first().expect("the command names a model");
        let mut model = match self.open(first, config).await? {
            Ok(model) => model,
            Err(model) if model.refusal.simulates() && (model.guess.is_some() || config.simulate.is_some()) => {
                self.remark([format!("{} is only simulated. {}", model.name, model.refusal)]);
                return Ok(Subject::Unfetched(model.into()));
            }
            Err(model) => return Err(not_fetched(model)),
        };
        let brought = self.terminal.files(&self.terminal.order.examples).await?;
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
            self.remark(remark);
            examples = dropped;
        }
        let (model, examples) = (Rc::new(model), lab::Examples::from(examples));
        if !examples.is_empty() {
            self.remark(lab.survey(&model, &examples, config).await?.remarks);
        }
        Ok(Subject::Model { model, examples })
    }

    async fn open(&self, named: &Named, config: &Config) -> Result<Result<Model, Unfetched>, Failure> {
        if named.files.is_empty() {
            return self.lab.fetch(config).await;
        }
        let opening = async {
            let files = self.terminal.files(&named.files).await?;
            self.lab.open(&files, 0).await.map_err(|refused| refused.failure)
        };
        self.lab.open_for(Some(&self.job), opening).await.map(Ok)
    }
}
