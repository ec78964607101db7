//! A worker of any role. Its requests and answers are the real protocol's JSON.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use builder::{Builder, FallbackBackend};
use bytes::Bytes;
use call::{Answer, Crash, Message, Part, Reply};
use contract::protocol::Failure;
use contract::protocol::builder::{BUILDER_ROLE, BuilderRequest};
use contract::protocol::converter::{CONVERTER_ROLE, ConverterRequest};
use contract::protocol::evaluator::{EVALUATOR_ROLE, EvaluatorRequest};
use evaluator::{Content, Evaluator};
use pollster::block_on;
use runner::calls::RunnerRequest;
use runner::timing::Clock;
use runner::{Backend, Runner};
use workbench_lab::host::{File, Worker, async_trait};

use super::real::{Clocked, RtenBackend, StandardBackend, decode_png};
use super::scripted::{FakeBackend, FakeBuilder};
use super::{Fake, Models};

/// Answers a request's JSON and its parts.
type Program = Box<dyn FnMut(&str, Vec<Bytes>) -> Result<Answer, Crash>>;

fn program(fake: &Fake, role: &str) -> Program {
    match (fake.setup.models, role) {
        _ if role == fake.setup.missing_role => Box::new(|_, _| Err(Crash::NotLoaded("404".into()))),
        (_, EVALUATOR_ROLE) => evaluator(),
        (_, CONVERTER_ROLE) => converter(),
        (Models::Scripted, BUILDER_ROLE) => scripted_builder(fake),
        (Models::Scripted, _) => scripted_runner(fake, role == "onnxruntime"),
        (Models::Real, BUILDER_ROLE) => real_builder(),
        (Models::Real, "rten" | "rten-threads") => runner(fake, Clocked::new(fake, RtenBackend)),
        (Models::Real, "onnxruntime") => runner(fake, Clocked::new(fake, StandardBackend)),
        (Models::Real, _) => panic!("{role} runs real models only in a browser"),
    }
}

fn crash_on_cue() -> Crash {
    Crash::Trapped("on cue".into())
}

fn scripted_builder(fake: &Fake) -> Program {
    let crashes = fake.setup.builder_crashes;
    let mut builder = FakeBuilder::new(fake);
    Box::new(move |json, parts| {
        let request: BuilderRequest = serde_json::from_str(json).unwrap();
        let is_traced = match &request {
            BuilderRequest::Bind(bind) => bind.trace_crash.is_none(),
            _ => builder.is_traced(),
        };
        if crashes(&request, is_traced) {
            Err(crash_on_cue())
        } else {
            Ok(block_on(request.answer(&mut builder, parts)))
        }
    })
}

fn scripted_runner(fake: &Fake, spins: bool) -> Program {
    let has_crashed = Rc::<Cell<bool>>::default();
    let mut answer =
        runner(fake, FakeBackend { fake: fake.clone(), has_crashed: has_crashed.clone(), library: String::new() });
    let fake = fake.clone();
    Box::new(move |json, parts| {
        if spins {
            fake.spins_until_ms.set(0.0);
        }
        let answered = answer(json, parts);
        if spins {
            fake.spins_until_ms.set(fake.ms.get() + fake.setup.spin_ms);
        }
        if has_crashed.get() { Err(crash_on_cue()) } else { answered }
    })
}

fn real_builder() -> Program {
    let mut builder = Builder::new(|| 0, Rc::new(FallbackBackend(|| StandardBackend)));
    Box::new(move |json, parts| {
        let request: BuilderRequest = serde_json::from_str(json).unwrap();
        Ok(block_on(request.answer(&mut builder, parts)))
    })
}

fn runner(fake: &Fake, backend: impl Backend<File = Bytes> + 'static) -> Program {
    let mut runner = Runner::new(backend, WorkerClock { fake: fake.clone(), origin_ms: fake.ms.get() });
    Box::new(move |json, parts| {
        let request: RunnerRequest = serde_json::from_str(json).unwrap();
        Ok(block_on(request.answer(&mut runner, parts)))
    })
}

fn converter() -> Program {
    let mut converter = checkpoint::Converter::default();
    Box::new(move |json, parts| {
        Ok(block_on(serde_json::from_str::<ConverterRequest>(json).unwrap().answer(&mut converter, parts)))
    })
}

fn evaluator() -> Program {
    let mut evaluator = Evaluator::default();
    Box::new(move |json, parts| {
        let request: EvaluatorRequest = serde_json::from_str(json).unwrap();
        let are_images = matches!(request, EvaluatorRequest::LoadExample(_)) && evaluator.takes_images();
        let content =
            |part: Bytes| if are_images { decode_png(&part).map(Content::Image) } else { Some(Content::Bytes(part)) };
        Ok(match parts.into_iter().map(content).collect() {
            Some(contents) => block_on(request.answer(&mut evaluator, contents)),
            None => call::encode(Err::<Reply<()>, _>(Failure::Refused("It is no PNG.".into(), None))),
        })
    })
}

struct WorkerClock {
    fake: Fake,
    origin_ms: f64,
}

impl Clock for WorkerClock {
    fn now(&self) -> f64 {
        self.fake.ms.get() - self.origin_ms
    }

    async fn pause(&self) {}

    fn step(&self) -> f64 {
        self.fake.setup.clock_step_ms
    }
}

pub struct FakeWorker {
    fake: Fake,
    program: RefCell<Program>,
    requests: RefCell<VecDeque<Message<File>>>,
    /// How many polls an answer takes. The builder's takes more than a runner's, as with a large model.
    polls: usize,
}

impl FakeWorker {
    pub fn new(fake: &Fake, role: &str) -> Self {
        fake.workers.set(fake.workers.get() + 1);
        fake.most_workers.set(fake.most_workers.get().max(fake.workers.get()));
        let polls = if role == BUILDER_ROLE { 3 } else { 1 };
        Self { fake: fake.clone(), program: program(fake, role).into(), requests: RefCell::default(), polls }
    }
}

/// It wakes its task, since a stream of futures polls only those that ask for it.
async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await
}

#[async_trait(?Send)]
impl Worker for FakeWorker {
    fn post(&self, message: Message<File>) -> Result<(), Crash> {
        message.parts.iter().for_each(transfer);
        self.requests.borrow_mut().push_back(message);
        Ok(())
    }

    async fn receive(&self) -> Result<Message<File>, Crash> {
        for _ in 0..self.polls {
            yield_once().await;
        }
        let Message { id, json, parts } = self.requests.borrow_mut().pop_front().unwrap();
        self.fake.requests.borrow_mut().push(json.split('"').nth(1).unwrap().into());
        let parts = parts.iter().map(|part| part.content::<Bytes>().clone()).collect();
        let Answer { value, part } = self.program.borrow_mut()(&json, parts)?;
        let parts = part.map(received);
        Ok(Message { id, json: value, parts: Vec::from_iter(parts) })
    }

    fn end(&self, is_busy: bool) {
        self.fake.workers.set(self.fake.workers.get() - 1);
        self.fake.ended_busy.set(self.fake.ended_busy.get() + usize::from(is_busy));
    }
}

thread_local! {
    /// By their addresses, each with whether it has been sent on.
    static BUFFERS: RefCell<HashMap<*const Bytes, (File, bool)>> = RefCell::default();
}

fn received(part: Part) -> File {
    let (Part::File(chunks) | Part::Buffer(chunks)) = &part;
    let file = File::new(Bytes::from(chunks.concat()));
    if matches!(part, Part::Buffer(_)) {
        BUFFERS.with_borrow_mut(|buffers| buffers.insert(file.content::<Bytes>(), (file.clone(), false)));
    }
    file
}

/// A browser empties a buffer that it transfers.
fn transfer(file: &File) {
    BUFFERS.with_borrow_mut(|buffers| {
        if let Some((_, is_sent)) = buffers.get_mut(&std::ptr::from_ref(file.content::<Bytes>())) {
            assert!(!std::mem::replace(is_sent, true), "a buffer was sent twice");
        }
    });
}
