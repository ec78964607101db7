//! Seeded sequences of what a person does to the page, against the state machine of loading.

use contract::protocol::Failure;
use rand::{Rng, SeedableRng};
use workbench_lab::Address;
use workbench_lab::state::{Action, Effect, Loading};

use crate::fixtures::file;

fn address(id: &str, file: Option<&str>) -> Address {
    Address { model: Some(id.into()), file: file.map(String::from), revision: None }
}

fn missing_data() -> Failure {
    Failure::Refused("It lacks its data.".into(), None)
}

/// What is under way.
#[derive(Clone, Debug)]
enum Task {
    Fetch(Address, bool),
    WholeModel,
    ModelWithoutData,
    Data,
    Examples,
}

/// The page around the machine, with what its user can see.
#[derive(Default)]
struct Page {
    loading: Loading,
    /// A dropped model has no address.
    open: Option<Address>,
    task: Option<Task>,
    has_error: bool,
    /// Whether a model was dropped without its data, and the user has not turned from it.
    awaits_data: bool,
    runs: usize,
    loads_by_run: usize,
    asks: usize,
}

impl Page {
    fn open_id(&self) -> &str {
        self.open.as_ref().and_then(|open| open.model.as_deref()).unwrap_or_default()
    }

    fn act(&mut self, action: Action) {
        let is_load = matches!(action, Action::Load);
        let is_run = matches!(action, Action::Run);
        let typed = self.loading.typed().trim().to_string();
        let effect = self.loading.apply(action);
        let then_runs = matches!(effect, Effect::FetchAndRun(_));
        match effect {
            Effect::Nothing => assert!(!is_load && !is_run),
            Effect::Fetch(asked) | Effect::FetchAndRun(asked) => {
                assert!(!(is_load || is_run) || asked.model.as_deref() == Some(&typed));
                // The list of files shows the open one.
                assert!(!is_load || typed != self.open_id() || Some(&asked) == self.open.as_ref());
                assert_eq!(is_run, then_runs);
                self.loads_by_run += usize::from(then_runs);
                self.task = Some(Task::Fetch(asked, then_runs));
                self.awaits_data = false;
                self.has_error = false;
            }
            Effect::Run => {
                assert!(!self.awaits_data && self.loading.typed() == self.open_id());
                assert!(!is_run || typed.is_empty() || typed == self.open_id());
                self.runs += 1;
                self.has_error = false;
            }
            Effect::AskForData(_) => {
                assert!(self.awaits_data);
                self.asks += 1;
                self.has_error = true;
            }
        }
        assert_eq!(self.awaits_data, !self.loading.waiting_files().is_empty());
    }

    fn drop_files(&mut self, task: Task) {
        self.act(Action::Read);
        self.task = Some(task);
        self.has_error = false;
    }

    fn opened(&mut self, address: Address) {
        self.open = Some(address.clone());
        self.awaits_data = false;
        self.act(Action::Opened(address));
    }

    fn finish(&mut self, fails: bool) {
        match (self.task.take(), self.awaits_data) {
            (None, _) => {}
            (Some(Task::Fetch(asked, _)), _) if fails => {
                self.has_error = true;
                self.act(Action::Failed(Some(asked)));
            }
            (Some(Task::Fetch(asked, then_runs)), _) => {
                self.opened(asked);
                self.runs += usize::from(then_runs);
            }
            (Some(Task::WholeModel), _) | (Some(Task::Data), true) => self.opened(Address::default()),
            (Some(Task::ModelWithoutData), _) | (Some(Task::Examples), true) => {
                self.awaits_data = true;
                self.has_error = true;
                self.act(Action::LacksData(vec![file("model.onnx", "")], missing_data()));
            }
            (Some(Task::Data | Task::Examples), false) => self.act(Action::Taken),
        }
    }

    /// The address bar names the open model.
    fn reload(&mut self) {
        let linked = self.open.take().filter(|open| open.model.is_some());
        *self = Self { runs: self.runs, loads_by_run: self.loads_by_run, asks: self.asks, ..Self::default() };
        linked.into_iter().for_each(|linked| self.act(Action::Follow(linked)));
    }
}

#[test]
fn run_measures_what_the_page_shows_whatever_came_before() {
    let mut page = Page::default();
    for seed in 0..200 {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
        page.open = None;
        page.reload();
        for _ in 0..60 {
            let can_run = page.task.is_none() && page.open.is_some();
            match rng.random_range(0..16) {
                0 | 1 => page.act(Action::Type(["a/one", " a/two ", ""][rng.random_range(0..3)].into())),
                2 if !page.loading.typed().trim().is_empty() => page.act(Action::Load),
                3 if !page.open_id().is_empty() => {
                    page.act(Action::Pick(address(page.open_id(), Some(["q4", "int8"][rng.random_range(0..2)]))))
                }
                4 => page.drop_files(
                    [Task::WholeModel, Task::ModelWithoutData, Task::Data, Task::Examples][rng.random_range(0..4)]
                        .clone(),
                ),
                5..=7 if can_run => page.act(Action::Run),
                8 if can_run => page.act(Action::RunOpenModel),
                9 if page.task.take().is_some() => page.act(Action::Cancel),
                10 if std::mem::take(&mut page.has_error) => {
                    page.awaits_data = false;
                    page.act(Action::Dismiss);
                }
                11 if rng.random_bool(0.3) => page.reload(),
                _ => page.finish(rng.random_bool(0.25)),
            }
        }
    }
    assert!(
        page.runs > 200 && page.loads_by_run > 50 && page.asks > 20,
        "{} {} {}",
        page.runs,
        page.loads_by_run,
        page.asks
    );
}

#[test]
fn a_link_keeps_its_file_for_another_try_and_a_cancelled_pick_does_not() {
    let mut loading = Loading::default();
    let linked = address("a/gated", Some("int8"));
    loading.apply(Action::Follow(linked.clone()));
    loading.apply(Action::Failed(Some(linked.clone())));
    assert_eq!(loading.apply(Action::Load), Effect::Fetch(linked.clone()));
    loading.apply(Action::Opened(linked.clone()));
    loading.apply(Action::Pick(address("a/gated", Some("q4"))));
    loading.apply(Action::Cancel);
    assert_eq!(loading.apply(Action::Load), Effect::Fetch(linked.clone()));
    loading.apply(Action::Type("b/next".into()));
    loading.apply(Action::Opened(linked));
    assert_eq!(loading.apply(Action::Run), Effect::FetchAndRun(address("b/next", None)));
}
