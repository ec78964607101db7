//! Models from the Hub and from URLs. `contract::hub` makes the decisions; this carries them out.

mod field;
mod host;

use std::rc::Rc;

use contract::config::Config;
use contract::hub::{Client, Hub, Listing, Location, Refusal, Token, Variant};
use contract::protocol::Failure;
use contract::report::HubIdentity;
use contract::simulate::Guess;
use leptos::prelude::*;

use crate::loading::{self, LoadedModel};
use crate::pipeline::{Builder, Session, timed};
use crate::simulate::{self, Unfetched};
use crate::workbench::{State, Workbench};
pub use field::HubField;
use host::{Partial, Web};

/// What was last asked for. It enters the config only once it is the workbench's model.
#[derive(Clone, Default, PartialEq)]
pub struct Asked {
    model: Option<String>,
    file: Option<String>,
    revision: Option<String>,
}

impl Asked {
    fn apply(&self, config: &mut Config) {
        let Self { model, file, revision } = self.clone();
        (config.model, config.file, config.revision) = (model, file, revision);
    }

    /// Makes the page's link name this model.
    pub fn enter(&self, workbench: Workbench) {
        workbench.config.update(|config| self.apply(config));
    }
}

/// The ONNX files of a repo.
#[derive(Clone, PartialEq)]
struct Choice {
    asked: Asked,
    repo: HubIdentity,
    variants: Vec<Variant>,
}

#[derive(Clone, Copy)]
struct Fetching {
    asked: RwSignal<Asked>,
    /// Of the repo that the workbench's model came from.
    choice: RwSignal<Option<Choice>>,
    /// Why what was last asked for was not fetched, and the other files of its repo.
    refused: RwSignal<Option<(Refusal, Option<Choice>)>>,
    /// The Hub that last answered, and so the one that a token is entered for.
    hub: RwSignal<Hub>,
    /// Held in memory only.
    token: RwSignal<Option<Token>>,
    partial: StoredValue<Rc<Partial>, LocalStorage>,
}

// Jobs run outside the reactive tree, where no context can be reached.
thread_local!(static FETCHING: Fetching = Fetching {
    asked: RwSignal::default(),
    choice: RwSignal::default(),
    refused: RwSignal::default(),
    hub: RwSignal::default(),
    token: RwSignal::new(None),
    partial: StoredValue::new_local(Rc::default()),
});

fn fetching() -> Fetching {
    FETCHING.with(|fetching| *fetching)
}

fn page_url() -> String {
    window().location().href().unwrap_or_default()
}

/// Called once, inside the app and before anything is loaded, so that the app owns the state.
pub fn provide(workbench: Workbench) {
    fetching().hub.set(Hub::named(workbench.config.read_untracked().hub.as_deref(), &page_url()));
    simulate::offer(None);
}

/// Loads what the config's `model`, `file` and `revision` name.
pub fn start(workbench: Workbench) {
    let Config { model, file, revision, .. } = workbench.config.get_untracked();
    ask(workbench, Asked { model, file, revision });
}

fn ask(workbench: Workbench, asked: Asked) {
    fetching().asked.set(asked.clone());
    fetching().refused.set(None);
    simulate::offer(None);
    workbench.start(State::Loading, load(workbench, asked));
}

async fn load(workbench: Workbench, asked: Asked) -> Result<State, Failure> {
    let builder = Builder::spawn()?;
    let (outcome, choice) = fetch(workbench, &builder, &asked).await?;
    match outcome {
        Ok(model) => {
            fetching().choice.set(choice);
            asked.enter(workbench);
            loading::adopt(workbench, builder, model, None).await
        }
        Err((refusal, unfetched)) => {
            fetching().refused.set(Some((refusal.clone(), choice)));
            if refusal.simulates() {
                return simulate::switch(workbench, unfetched).await;
            }
            let failure = Failure::refused(format!("{}: {refusal}", unfetched.name));
            simulate::offer(refusal.offers_simulation().then_some(unfetched));
            Err(failure)
        }
    }
}

/// The other precisions of the workbench's model in its Hub repo. It is tracked.
pub fn variants(workbench: Workbench) -> Vec<String> {
    let Some(Choice { repo, variants, .. }) = loaded_choice(workbench) else { return Vec::new() };
    let own = repo.variant();
    let is_sibling = |other: &Variant| own.as_ref().is_some_and(|own| own.part == other.part && own.path != other.path);
    variants.into_iter().filter(is_sibling).map(|variant| variant.path).collect()
}

fn loaded_choice(workbench: Workbench) -> Option<Choice> {
    let hub = workbench.model.get()?.hub.clone()?;
    fetching().choice.get().filter(|choice| choice.repo == hub)
}

/// Opens one of [`variants`] at the same commit, and leaves the workbench's model as it is.
pub async fn open_variant(workbench: Workbench, file: &str) -> Result<Session, Failure> {
    let choice = untrack(|| loaded_choice(workbench));
    let Choice { asked, repo, .. } =
        choice.ok_or_else(|| Failure::refused("Only a model from the Hub has other variants."))?;
    let builder = Builder::spawn()?;
    let asked = Asked { file: Some(file.into()), revision: repo.commit.or(asked.revision), ..asked };
    let (outcome, _) = fetch(workbench, &builder, &asked).await?;
    let model = outcome.map_err(|(refusal, _)| Failure::refused(format!("{file}: {refusal}")))?;
    Ok(Session::new(workbench, builder.into(), &model.name, model.opened).await)
}

type Outcome = Result<LoadedModel, (Refusal, Unfetched)>;

/// Fetches a model with its data, and opens it in `builder`. It fails where what was asked for, or what came, is at fault.
async fn fetch(workbench: Workbench, builder: &Builder, asked: &Asked) -> Result<(Outcome, Option<Choice>), Failure> {
    let (state, mut config) = (fetching(), workbench.config.get_untracked());
    asked.apply(&mut config);
    let location = Location::of(&config, &page_url()).map_err(Failure::refused)?;
    let short_name = location.name();
    workbench.step(&format!("Looking up {short_name}"));
    let web = Web::new(workbench, builder, state.partial.get_value(), &short_name, &config).await;
    let mut client = Client::new(&web, location, config.hub.as_deref(), &page_url(), state.token.get_untracked());

    let in_model = |failure: Failure| Failure { message: format!("{short_name}: {failure}"), ..failure };
    let files = match client.model().await {
        Ok(model) => {
            workbench.step(&format!("Reading {}", model.path));
            let (locations, parse_ms) = timed(builder.parse(&model.file)).await.map_err(in_model)?;
            client.data(&model.path, &locations).await.map(|data| (model, data, parse_ms))
        }
        Err(refusal) => Err(refusal),
    };
    let hub = client.identity(files.as_ref().ok().map(|(model, ..)| model.path.as_str()));
    if hub.is_some() && client.hub != state.hub.get_untracked() {
        workbench.note(&format!("Went to the Hub at {}", client.hub.address()));
        state.hub.set(client.hub.clone());
    }
    if client.offline {
        workbench.note("The Hub did not answer, so the repo is taken as it was last seen");
    }
    let variants = client.listing.as_ref().map(Listing::variants).filter(|variants| !variants.is_empty());
    let choice = hub.clone().zip(variants).map(|(repo, variants)| Choice { asked: asked.clone(), repo, variants });
    let name = hub.as_ref().map_or(short_name.clone(), HubIdentity::name);

    let outcome = match files {
        Ok((model, data, parse_ms)) => {
            let (opened, open_ms) = timed(builder.open(&data)).await.map_err(in_model)?;
            let (download_ms, read_ms) = (web.download_ms(), parse_ms + open_ms);
            Ok(LoadedModel { name, file: model.file, data, opened, read_ms, download_ms, hub, dropped: Vec::new() })
        }
        Err(refusal) => {
            let (reason, guess) = (refusal.to_string(), Guess::learn(&client.clues(&refusal).await));
            Err((refusal, Unfetched { asked: asked.clone(), name, hub, reason, guess }))
        }
    };
    Ok((outcome, choice))
}
