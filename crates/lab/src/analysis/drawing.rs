//! A model's graph, in the worker that lays it out.

use std::rc::Rc;

use call::Call;
use contract::protocol::Failure;
use contract::protocol::builder::WriteOutline;
use contract::protocol::diagram::{DIAGRAM_ROLE, TakeOutline};
use contract::settings::Config;

use crate::host::{Client, Lab};
use crate::parts::{ModelSet, Session};
use crate::source::{Examples, Model};

/// Its worker ends with its last clone.
#[derive(Clone)]
pub struct Drawing(Client);

impl Drawing {
    pub async fn ask<C: Call<Error = Failure>>(&self, call: C) -> Result<C::Reply, Failure> {
        self.0.ask(call).await
    }

    async fn take_outline(&self, session: &Session) -> Result<(), Failure> {
        let ((), outline) = session.builder.call(WriteOutline, Vec::new()).await?;
        self.0.call(TakeOutline, Vec::from_iter(outline)).await.map(drop)
    }
}

impl Lab {
    /// `show` gets the graph as the file has it, and again with its shapes, which take an inference to find. An error
    /// after the first says why there are none.
    pub async fn draw(
        &self,
        model: &Rc<Model>,
        examples: &Examples,
        config: &Config,
        show: impl Fn(Drawing),
    ) -> Result<(), Failure> {
        let drawing = Drawing(Client::spawn(&*self.host, DIAGRAM_ROLE, Failure::DiagramCrashed)?);
        let config = &Config { work: Default::default(), ..config.clone() };
        let mut models = ModelSet::open(self, model, examples, config).await?;
        drawing.take_outline(models.subject()).await?;
        show(drawing.clone());
        models.bind(config).await?;
        drawing.take_outline(models.subject()).await?;
        show(drawing);
        Ok(())
    }
}
