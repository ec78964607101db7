//! Transcribers agree by one less the word error rate of the build's text against the source's.

use contract::reports::Details;
use contract::settings::Modality;

use super::tokens::{self, Choices};
use crate::agreement::candidates::{Candidates, width};
use crate::agreement::chance;
use crate::agreement::score::{Prediction, Score, mean_kl_divergence};
use crate::agreement::scorer::{Evidence, Example, Metric, Scorer, Weighting};
use crate::agreement::spread::Rows;

pub const SCORER: Scorer = Scorer {
    words: &["speech-recog", "ctc"],
    needs: "a CTC model's scores for each frame",
    select,
    weighting: Weighting::Counted(1.0),
};

#[derive(Debug)]
struct WordErrors {
    output: String,
    /// With none, each token counts as a word.
    letters: Vec<String>,
}

fn select(candidates: &Candidates) -> Option<Box<dyn Metric>> {
    let output = candidates.logits(|output| tokens::fits(output) && output.dtype.is_float())?;
    // A tokenizer may add a start and an end to its vocabulary.
    let fits = |letters: &&Vec<String>| letters.len().abs_diff(width(&candidates.outputs[&output])) <= 2;
    let letters = Some(&candidates.clues.letters).filter(fits).cloned().unwrap_or_default();
    Some(Box::new(WordErrors { output, letters }))
}

impl Metric for WordErrors {
    fn outputs(&self) -> Vec<String> {
        vec![self.output.clone()]
    }

    fn evidence(&self, candidates: &Candidates) -> Evidence {
        match (candidates.clues.modality, self.letters.is_empty()) {
            (Modality::Text, _) => Evidence::Contrary,
            (_, true) => Evidence::Possible,
            (_, false) => Evidence::Certain,
        }
    }

    fn measure(&self) -> Option<String> {
        self.letters.is_empty().then(|| "1 − token error rate".into())
    }

    fn score(&self, example: &Example) -> Option<Score> {
        let Choices { tokens, kl_divergence, .. } = Choices::of(example, &self.output)?;
        // A CTC model says "blank" in most frames.
        let blank = tokens[0].iter().copied().max_by_key(|own| tokens[0].iter().filter(|token| *token == own).count());
        let spell = |tokens: &Vec<usize>| {
            let said = tokens.chunk_by(PartialEq::eq).map(|run| run[0]);
            let text: String = match self.letters.is_empty() {
                true => said.filter(|&token| Some(token) != blank).map(|token| format!("{token} ")).collect(),
                false => said.filter_map(|token| self.letters.get(token).map(String::as_str)).collect(),
            };
            text.trim().into()
        };
        Some(Score { kl_divergence, ..of_texts(tokens.each_ref().map(spell)) })
    }

    fn chance(&self, scores: &[Score]) -> Option<f64> {
        chance(scores)
    }

    fn rows(&self, example: &Example, _: &Score) -> Option<Rows> {
        Rows::of_positions(example, &self.output)
    }

    fn details(&self, scores: &[Score]) -> Details {
        let details = details(scores);
        Details { word_error_rate: details.word_error_rate.filter(|_| !self.letters.is_empty()), ..details }
    }
}

pub fn of_texts(texts: [String; 2]) -> Score {
    let (errors, words) = word_errors(&texts[0], &texts[1]);
    Score {
        agreed: words as f64 - errors as f64,
        of: words as f64,
        source_found: words > 0,
        predictions: texts.map(Prediction::Text),
        ..Score::default()
    }
}

pub fn chance(scores: &[Score]) -> Option<f64> {
    chance::of_predictions(scores, |predictions| {
        let [Prediction::Text(a), Prediction::Text(b)] = predictions else { return None };
        Some(of_texts([a.clone(), b.clone()]).share())
    })
}

pub fn details(scores: &[Score]) -> Details {
    let words: f64 = scores.iter().map(|score| score.of).sum();
    let errors = words - scores.iter().map(|score| score.agreed).sum::<f64>();
    let word_error_rate = (words > 0.0).then(|| errors / words);
    Details { word_error_rate, kl_divergence: mean_kl_divergence(scores), ..Details::default() }
}

/// How many words must be changed, added or dropped to make `text` into `right`, and how many that has.
pub fn word_errors(right: &str, text: &str) -> (usize, usize) {
    let right = words(right);
    (strsim::generic_levenshtein(&right, &words(text)), right.len())
}

/// Without case or punctuation. In a script that has no spaces, each character is a word.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in text.to_lowercase().chars() {
        match letter {
            '\'' | '’' => spaced.push('\''),
            '¡' | '«' | '»' | '¿' | '\u{2010}'..='\u{2027}' | '\u{3000}'..='\u{303f}' | '！' | '，' | '？' => {
                spaced.push(' ')
            }
            _ if letter.is_ascii_punctuation() => spaced.push(' '),
            '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' => {
                spaced.extend([' ', letter, ' '])
            }
            _ => spaced.push(letter),
        }
    }
    spaced.split_whitespace().map(String::from).collect()
}
