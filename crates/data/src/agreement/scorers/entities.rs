//! Taggers agree by the F1 of their entities, each of which must have the same kind, start and end. Most tokens are in
//! none, so the share of equal tags would hide the loss of them all.

use contract::reports::Details;

use super::tokens::{self, Choices};
use crate::agreement::candidates::Candidates;
use crate::agreement::chance;
use crate::agreement::score::{Entity, Prediction, Score, all_matches, mean_kl_divergence};
use crate::agreement::scorer::{AS_F1, Evidence, Example, Metric, Scorer};
use crate::agreement::spread::Rows;

const OUTSIDE: &str = "O";

pub const SCORER: Scorer = Scorer {
    words: &[],
    needs: "a tag's scores for each token",
    select: |candidates| {
        let tags = Some(&candidates.clues.tags).filter(|tags| tags.iter().any(|tag| tag == OUTSIDE));
        Some(Box::new(EntityF1 { output: candidates.logits(tokens::fits)?, tags: tags.cloned().unwrap_or_default() }))
    },
    weighting: AS_F1,
};

#[derive(Debug)]
struct EntityF1 {
    output: String,
    /// With none, class 0 is outside of any entity, and each other class is a kind.
    tags: Vec<String>,
}

impl Metric for EntityF1 {
    fn outputs(&self) -> Vec<String> {
        vec![self.output.clone()]
    }

    fn evidence(&self, candidates: &Candidates) -> Evidence {
        let output = &candidates.outputs[&self.output];
        let fits_tags = output.dtype.is_integer() || output.shape.last() == Some(&self.tags.len());
        Evidence::certain_if(!self.tags.is_empty() && fits_tags)
    }

    fn score(&self, example: &Example) -> Option<Score> {
        let Choices { tokens, kl_divergence, .. } = Choices::of(example, &self.output)?;
        Some(Score { kl_divergence, ..of_entities(tokens.map(|tags| self.entities(&tags))) })
    }

    fn chance(&self, scores: &[Score]) -> Option<f64> {
        chance::of_predictions(scores, |predictions| {
            let [Prediction::Entities(a), Prediction::Entities(b)] = predictions else { return None };
            Some(of_entities([a.clone(), b.clone()]).share())
        })
    }

    fn rows(&self, example: &Example, _: &Score) -> Option<Rows> {
        Rows::of_positions(example, &self.output)
    }

    fn details(&self, scores: &[Score]) -> Details {
        Details { entities: all_matches(scores), kl_divergence: mean_kl_divergence(scores), ..Details::default() }
    }
}

impl EntityF1 {
    /// As seqeval reads them: a tag that continues nothing starts an entity.
    fn entities(&self, classes: &[usize]) -> Vec<Entity> {
        let mut entities: Vec<Entity> = Vec::new();
        let mut is_open = false;
        for (at, &class) in classes.iter().enumerate() {
            let unnamed = || if class == 0 { OUTSIDE.into() } else { format!("class {class}") };
            let tag = self.tags.get(class).cloned().unwrap_or_else(unnamed);
            let (place, kind) = tag.split_once('-').filter(|(place, _)| place.len() == 1).unwrap_or(("I", &tag));
            let continues = is_open && !["B", "S", "U"].contains(&place);
            is_open = tag != OUTSIDE && !["E", "L", "S", "U"].contains(&place);
            match entities.last_mut().filter(|last| continues && last.kind == kind) {
                _ if tag == OUTSIDE => {}
                Some(last) => last.tokens.end = at + 1,
                None => entities.push(Entity { kind: kind.into(), tokens: at..at + 1 }),
            }
        }
        entities
    }
}

fn of_entities([source, build]: [Vec<Entity>; 2]) -> Score {
    let matched = source.iter().filter(|entity| build.contains(entity)).count();
    Score::of_matches(matched, [source.len(), build.len()], [source, build].map(Prediction::Entities))
}
