//! A model's graph, in the worker that lays it out.

use std::rc::Rc;

use call::Call;
use contract::protocol::Failure;
use contract::protocol::builder::WriteOutline;
use contract::protocol::diagram::{DIAGRAM_ROLE, TakeOutline};
use contract::settings::Config;

use crate::link::Link;
use crate::session::Session;
use crate::{Examples, Lab, Model};

/// Its worker ends with its last clone.
#[derive(Clone)]
pub struct Drawing(Rc<Link>);

impl Drawing {
    pub async fn ask<C: Call<Error = Failure>>(&self, call: C) -> Result<C::Reply, Failure> {
        self.0.call(call, Vec::new()).await.map_err(Failure::DiagramCrashed)?.0
    }

    async fn take_outline(&self, session: &Session) -> Result<(), Failure> {
        let ((), outline) = session.builder.call(WriteOutline, Vec::new()).await?;
        self.0.call(TakeOutline, Vec::from_iter(outline)).await.map_err(Failure::DiagramCrashed)?.0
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
        let drawing = Drawing(Link::spawn(&*self.host, DIAGRAM_ROLE).map_err(Failure::DiagramCrashed)?.into());
        let config = &Config { work: Default::default(), ..config.clone() };
        let mut session = Session::open(self, model, examples, config).await?;
        drawing.take_outline(&session).await?;
        show(drawing.clone());
        session.bind(&config.inputs).await?;
        drawing.take_outline(&session).await?;
        show(drawing);
        Ok(())
    }
}
