//! A walk over the wire format that allocates nothing, to refuse a cut-off or oversized graph before decoding it.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::{ReadError, invalid, limits};

#[derive(Clone, Copy, PartialEq)]
enum Message {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    ValueInfo,
    Type,
    TensorType,
    Shape,
    Tensor,
}

#[derive(Default)]
struct Counts {
    nodes: u64,
    entries: u64,
}

pub fn scan(file: &[u8]) -> Result<(), ReadError> {
    let mut counts = Counts::default();
    counts.walk(file, Message::Model, 0)?;
    limits::check_nodes(counts.nodes)
}

impl Counts {
    fn walk(&mut self, message: &[u8], kind: Message, depth: u64) -> Result<(), ReadError> {
        use Message::*;
        let mut rest = message;
        let damaged = || invalid("its contents are damaged, or not in ONNX's format");
        while !rest.is_empty() {
            let (field, wire) = decode_key(&mut rest).map_err(|_| damaged())?;
            let length = match wire {
                WireType::Varint => decode_varint(&mut rest).map(|_| 0),
                WireType::LengthDelimited => decode_varint(&mut rest),
                WireType::ThirtyTwoBit => Ok(4),
                WireType::SixtyFourBit => Ok(8),
                WireType::StartGroup | WireType::EndGroup => return Err(damaged()),
            };
            let length = length.unwrap_or(rest.len() as u64 + 1);
            let Some((body, tail)) = usize::try_from(length).ok().and_then(|n| rest.split_at_checked(n)) else {
                // A model starts with its IR version, so anything else that ends early was never one.
                if kind != Model || message[0] != 0x08 {
                    return Err(damaged());
                }
                let needs = ((message.len() - rest.len()) as u64).saturating_add(length);
                return Err(ReadError::Incomplete { has: message.len() as u64, needs });
            };
            rest = tail;
            if wire != WireType::LengthDelimited {
                continue;
            }
            self.entries += 1;
            if self.entries > limits::ENTRIES {
                return limits::check_nodes(self.nodes).and(limits::check_entries(self.entries));
            }
            match (kind, field) {
                (Model, 7) => self.walk(body, Graph, 0)?,
                (Model, 25) => self.walk(body, Function, 0)?,
                (Graph, 1) | (Function, 7) => {
                    self.nodes += 1;
                    self.walk(body, Node, depth)?;
                }
                (Node, 5) | (Function, 11) => self.walk(body, Attribute, depth)?,
                (Attribute, 6) => {
                    limits::check_nesting(depth + 1)?;
                    self.walk(body, Graph, depth + 1)?;
                }
                (Graph | Attribute, 5) => self.walk(body, Tensor, depth)?,
                (Graph, 11 | 12) => self.walk(body, ValueInfo, depth)?,
                (ValueInfo, 2) => self.walk(body, Type, depth)?,
                (Type, 1) => self.walk(body, TensorType, depth)?,
                (TensorType, 2) => self.walk(body, Shape, depth)?,
                _ => {}
            }
        }
        Ok(())
    }
}
