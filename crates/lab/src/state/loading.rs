//! The loading of a model, as a state machine. The page tells it what happens, and does what it answers.
//!
//! Run measures what the page shows: an id in the field is loaded first, and a model that lacks its data is not passed over.

use contract::protocol::Failure;

use crate::source::{Address, LocalFile};

#[derive(Clone, Default)]
pub struct Loading {
    /// The text in the field for an id.
    typed: String,
    /// Of the model that is open. That of a dropped one is empty.
    open: Option<Address>,
    /// The last that was asked for, with the file and the revision that the field does not show.
    asked: Address,
    stage: Stage,
    /// A model that lacks its data, with what came with it, and the message that names the missing file.
    waiting: Option<(Vec<LocalFile>, Failure)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Settled,
    /// The field may be edited meanwhile, and the edit then stays.
    Busy {
        is_edited: bool,
    },
    Refused,
}

pub enum Action {
    Type(String),
    /// The Load button.
    Load,
    /// A link or a sample.
    Follow(Address),
    /// Another file of the repo, from the list.
    Pick(Address),
    /// Files were dropped or chosen.
    Read,
    /// The Run button, or a form's.
    Run,
    /// A button on a result, which is about the model that is open.
    RunOpenModel,
    Cancel,
    /// The user closed the error.
    Dismiss,
    Opened(Address),
    /// The files held no model, and were taken as examples or as reports.
    Taken,
    LacksData(Vec<LocalFile>, Failure),
    /// With the address, if the list of its repo's files is on show.
    Failed(Option<Address>),
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Nothing,
    Fetch(Address),
    FetchAndRun(Address),
    Run,
    /// Shows the message again.
    AskForData(Failure),
}

impl Loading {
    pub fn typed(&self) -> &str {
        &self.typed
    }

    /// The model that lacks its data comes first. Files that are dropped now join these.
    pub fn waiting_files(&self) -> &[LocalFile] {
        self.waiting.as_ref().map_or(&[], |(files, _)| files)
    }

    pub fn apply(&mut self, action: Action) -> Effect {
        let is_unedited = self.stage == Stage::Busy { is_edited: false };
        match action {
            Action::Type(text) => {
                self.typed = text;
                self.stage = if matches!(self.stage, Stage::Busy { .. }) {
                    Stage::Busy { is_edited: true }
                } else {
                    Stage::Settled
                };
            }
            Action::Load => return Effect::Fetch(self.ask(self.on_show())),
            Action::Follow(address) => return Effect::Fetch(self.ask(address)),
            Action::Pick(address) => {
                // Until it has loaded, the list goes back to the file that it had.
                let asked = Some(self.asked.clone()).filter(|asked| asked.model == address.model);
                self.ask(address.clone());
                self.asked = asked.unwrap_or(Address { file: None, ..address.clone() });
                return Effect::Fetch(address);
            }
            Action::Read => self.stage = Stage::Busy { is_edited: false },
            Action::Run if self.names_another() => return Effect::FetchAndRun(self.ask(self.on_show())),
            Action::Run | Action::RunOpenModel => {
                self.show_open_model();
                self.stage = Stage::Settled;
                return self.asking_for_data().unwrap_or(Effect::Run);
            }
            Action::Cancel if matches!(self.stage, Stage::Busy { .. }) => {
                self.settle(is_unedited);
                return self.asking_for_data().unwrap_or(Effect::Nothing);
            }
            Action::Cancel => {}
            Action::Dismiss => {
                self.waiting = None;
                self.settle(self.stage == Stage::Refused);
            }
            Action::Opened(address) => {
                self.open = Some(address);
                self.waiting = None;
                self.settle(self.stage != Stage::Busy { is_edited: true });
            }
            Action::Taken => self.stage = Stage::Settled,
            Action::LacksData(files, failure) => {
                self.waiting = Some((files, failure));
                self.settle(is_unedited);
            }
            Action::Failed(listed) => {
                self.waiting = None;
                self.asked = listed.unwrap_or(self.asked.clone());
                self.stage = if is_unedited { Stage::Refused } else { Stage::Settled };
            }
        }
        Effect::Nothing
    }

    fn open_id(&self) -> &str {
        self.open.as_ref().and_then(|open| open.model.as_deref()).unwrap_or_default()
    }

    fn names_another(&self) -> bool {
        !["", self.open_id()].contains(&self.typed.trim())
    }

    /// The same id again means the same file and revision.
    fn on_show(&self) -> Address {
        let model = Some(self.typed.trim().to_string());
        let known = self.open.iter().chain([&self.asked]).find(|address| address.model == model);
        known.cloned().unwrap_or(Address { model, ..Address::default() })
    }

    fn ask(&mut self, address: Address) -> Address {
        self.typed = address.model.clone().unwrap_or_default();
        self.asked = address.clone();
        self.waiting = None;
        self.stage = Stage::Busy { is_edited: false };
        address
    }

    /// With no model open, the id stays for another try.
    fn show_open_model(&mut self) {
        if self.open.is_some() {
            self.typed = self.open_id().into();
        }
    }

    fn settle(&mut self, shows_open_model: bool) {
        if shows_open_model {
            self.show_open_model();
        }
        self.stage = Stage::Settled;
    }

    fn asking_for_data(&self) -> Option<Effect> {
        self.waiting.as_ref().map(|(_, failure)| Effect::AskForData(failure.clone()))
    }
}
