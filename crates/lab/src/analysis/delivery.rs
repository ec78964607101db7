//! What a visitor gets of a build: how soon it first answers, and where it works.

use contract::protocol::Failure;

use super::works_on;
use crate::trial::Trial;

pub(crate) async fn measure(trial: &mut Trial) -> Result<(), Failure> {
    if trial.lab.budgets().times_first_answer && !trial.config.untimed {
        trial.time_first_answer(1).await;
    }
    works_on::add_to(trial).await
}
