//! What a Rust engine loads: a build as a list of segments, each for one executor.
//!
//! The file is the segments' own files, then the plan as JSON, then the length of that in four bytes.

use std::ops::Range;

use call::Bytes;
use serde::{Deserialize, Serialize};

use crate::EngineError;
use crate::decoder::DecoderPlan;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// In the order that they run.
    pub segments: Vec<Segment>,
    /// Where the segments are a decoder's steps at fixed shapes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decoder: Option<DecoderPlan>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub kind: Kind,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// The length of its file, without the repeats.
    pub bytes: usize,
    /// In order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<Repeat>,
}

/// A weight that is left out of a segment's file, since an earlier segment has it, as with a tied table of embeddings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repeat {
    /// Where it is left out.
    pub at: usize,
    /// Where it is in the plan's whole file.
    pub source: Range<usize>,
}

impl Segment {
    /// `earlier` is the plan's file up to `own`.
    fn restore(&self, own: Vec<u8>, earlier: &[u8]) -> Option<Vec<u8>> {
        if self.repeats.is_empty() {
            return Some(own);
        }
        let mut pieces = Vec::new();
        let mut start = 0;
        for Repeat { at, source } in &self.repeats {
            pieces.extend([own.get(start..*at)?, earlier.get(source.clone())?]);
            start = *at;
        }
        pieces.push(own.get(start..)?);
        Some(pieces.concat())
    }
}

/// What a segment's file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A graph. Any outputs that the segment does not write are waypoints.
    Rten,
    /// One of our own kernels.
    Tuned,
    /// A plan whose two segments are the branches. Its reads are the condition, and then each branch's.
    If,
    /// A plan whose inputs are those of the `Loop`, with "" for one that is left out, and whose one segment is the body.
    Loop,
    /// A plan.
    Body,
    /// A graph.
    Wonnx,
    /// A graph.
    Onnxruntime,
    /// A [`Wiring`](crate::wiring::Wiring) as JSON, through which values go to wonnx.
    Inlet,
    /// The same, through which they come back.
    Outlet,
}

impl Plan {
    /// A plan of nothing but `segment`.
    pub fn of(segment: Segment) -> Self {
        Self { inputs: segment.reads.clone(), outputs: segment.writes.clone(), segments: vec![segment], decoder: None }
    }

    /// What follows the segments' files.
    pub fn ending(&self) -> Bytes {
        let json = serde_json::to_vec(self).expect("a plan is plain data");
        [&json[..], &(json.len() as u32).to_le_bytes()].concat().into()
    }

    /// With each segment's file. The first is never copied, so a plan of one takes no further memory.
    pub fn open(mut file: Vec<u8>) -> Result<(Self, Vec<Vec<u8>>), EngineError> {
        let last = |file: &mut Vec<u8>, bytes: usize| match file.len().checked_sub(bytes)? {
            0 => Some(std::mem::take(file)),
            start => {
                let end = file.split_off(start);
                file.shrink_to_fit();
                Some(end)
            }
        };
        let mut open = || {
            let length = u32::from_le_bytes(last(&mut file, 4)?.try_into().ok()?);
            let plan: Self = serde_json::from_slice(&last(&mut file, length as usize)?).ok()?;
            let own = |segment: &Segment| segment.restore(last(&mut file, segment.bytes)?, &file);
            let mut files = plan.segments.iter().rev().map(own).collect::<Option<Vec<_>>>()?;
            files.reverse();
            Some((plan, files))
        };
        open().ok_or_else(|| EngineError::Load("the file is cut short, or was not built for this engine".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gives_back_its_segments_unless_it_is_cut_short() {
        let segment =
            |bytes, repeats| Segment { kind: Kind::Rten, reads: vec!["x".into()], writes: vec![], bytes, repeats };
        let plan = Plan {
            segments: vec![segment(2, vec![]), segment(3, vec![Repeat { at: 1, source: 0..2 }])],
            ..Plan::default()
        };
        let file = [&b"abcde"[..], &plan.ending()].concat();
        assert_eq!(Plan::open(file.clone()), Ok((plan, vec![b"ab".to_vec(), b"cabde".to_vec()])));
        assert!([&file[1..], &file[..file.len() - 1], &[]].iter().all(|part| Plan::open(part.to_vec()).is_err()));
    }
}
