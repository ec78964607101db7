use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Poll;

use bytes::Bytes;
use call::{Answer, Crash, Message, Part};
use contract::building::BuilderRequest;
use contract::engines::BUILDER_ROLE;
use runner::Runner;
use runner::calls::RunnerRequest;
use workbench_lab::host::{File, Worker, async_trait};

use super::Fake;
use super::builder::FakeBuilder;
use super::engine::{FakeBackend, WorkerClock};

enum Program {
    Missing,
    Builder(Box<FakeBuilder>),
    Runner(Runner<FakeBackend, WorkerClock>),
}

pub struct FakeWorker {
    fake: Fake,
    program: RefCell<Program>,
    requests: RefCell<VecDeque<Message<File>>>,
    has_crashed: Rc<Cell<bool>>,
}

impl FakeWorker {
    pub fn new(fake: &Fake, role: &str) -> Self {
        fake.workers.set(fake.workers.get() + 1);
        fake.most_workers.set(fake.most_workers.get().max(fake.workers.get()));
        let has_crashed = Rc::<Cell<bool>>::default();
        let program = match role {
            _ if role == fake.setup.missing_role => Program::Missing,
            BUILDER_ROLE => Program::Builder(FakeBuilder::new(fake).into()),
            _ => Program::Runner(Runner::new(
                FakeBackend { fake: fake.clone(), has_crashed: has_crashed.clone() },
                WorkerClock { fake: fake.clone(), origin_ms: fake.ms.get() },
            )),
        };
        Self { fake: fake.clone(), program: program.into(), requests: RefCell::default(), has_crashed }
    }

    fn answer(&self, json: &str, parts: Vec<Bytes>) -> Result<Answer, Crash> {
        let crash = Crash::Trapped("on cue".into());
        self.fake.requests.borrow_mut().push(json.split('"').nth(1).unwrap().into());
        match &mut *self.program.borrow_mut() {
            Program::Missing => Err(Crash::NotLoaded("404".into())),
            Program::Builder(builder) => {
                let request: BuilderRequest = serde_json::from_str(json).unwrap();
                let is_traced = if let BuilderRequest::Bind(bind) = &request {
                    bind.trace_crash.is_none()
                } else {
                    builder.is_traced()
                };
                if (self.fake.setup.builder_crashes)(&request, is_traced) {
                    return Err(crash);
                }
                Ok(pollster::block_on(request.answer(&mut **builder, parts)))
            }
            Program::Runner(runner) => {
                let answer =
                    pollster::block_on(serde_json::from_str::<RunnerRequest>(json).unwrap().answer(runner, parts));
                if self.has_crashed.get() { Err(crash) } else { Ok(answer) }
            }
        }
    }
}

#[async_trait(?Send)]
impl Worker for FakeWorker {
    fn post(&self, message: Message<File>) -> Result<(), Crash> {
        self.requests.borrow_mut().push_back(message);
        Ok(())
    }

    /// An answer takes a few polls, and the builder's more than a runner's, as with a large model.
    async fn receive(&self) -> Result<Message<File>, Crash> {
        let mut polls = 0..if matches!(*self.program.borrow(), Program::Builder(_)) { 3 } else { 1 };
        std::future::poll_fn(|_| polls.next().map_or(Poll::Ready(()), |_| Poll::Pending)).await;
        let Message { id, json, parts } = self.requests.borrow_mut().pop_front().unwrap();
        let Answer { value, part } =
            self.answer(&json, parts.iter().map(|part| part.content::<Bytes>().clone()).collect())?;
        let parts = part.map(|(Part::File(chunks) | Part::Buffer(chunks))| File::new(Bytes::from(chunks.concat())));
        Ok(Message { id, json: value, parts: Vec::from_iter(parts) })
    }

    fn end(&self, is_busy: bool) {
        self.fake.workers.set(self.fake.workers.get() - 1);
        self.fake.ended_busy.set(self.fake.ended_busy.get() + usize::from(is_busy));
    }
}
