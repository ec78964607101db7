//! From a checkpoint's configs and headers to its graphs. No weight is read, so a refusal comes before any download.

use std::collections::HashSet;

use bytes::Bytes;
use contract::protocol::Footprint;
use contract::protocol::converter::{Checkpoint, Conversion, PlannedPart};
use contract::reports::{Converted, Head};
use contract::settings::{Device, EngineKind, HeadChoice, Precision};
use model::file::limits;

use crate::adapter::Adapter;
use crate::families::{self, Family};
use crate::net::Net;
use crate::part::{Counts, Part};
use crate::sentence::SentenceModules;
use crate::settings::Settings;
use crate::stored::Files;
use crate::weights::Weights;
use crate::{Error, Result, companions};

pub fn plan(checkpoint: &Checkpoint, headers: &[Bytes]) -> Result<(Conversion, Vec<Part>)> {
    let files = Files { checkpoint, headers };
    let config = Settings::of_file(&checkpoint.texts, "config.json")?;
    let family = Family::of(&config)?;
    let adapter = Adapter::read(&files)?;
    let sentence = if checkpoint.head == HeadChoice::Auto { SentenceModules::read(&files)? } else { None };
    let named_class = config.get("architectures").and_then(|classes| classes[0].as_str());
    let class = adapter.as_ref().and_then(|adapter| adapter.class.as_deref()).or(named_class);
    let head = match adapter.as_ref().and_then(|adapter| adapter.head) {
        _ if checkpoint.head == HeadChoice::None || sentence.is_some() => Head::None,
        Some(head) => family.offered(head, &format!("this adapter, which is for {head},"))?,
        None => family.head_of(class)?,
    };
    let adapter_kind = adapter.as_ref().map(|adapter| if adapter.is_dora { "dora" } else { "lora" });
    let net = Net::new(Weights::new(family.prefix, files.of_model()?, adapter)?, head, family.prefix);
    (family.build)(&net, &config)?;
    families::finish(&config)?;
    net.weights.finish(family.spare, head)?;
    sentence.map(|modules| modules.add_to(&net)).transpose()?;
    let companions = companions::completed(checkpoint, &config, family, &net)?;
    let mut parts = Vec::from_iter(net.finish().into_iter().map(Part::new));
    let rounded_to = rounding(&parts, checkpoint)?;
    parts.iter_mut().for_each(|part| part.rounded_to = rounded_to);
    let planned: Vec<PlannedPart> = parts.iter().map(Part::planned).collect();
    let spans = planned.iter().flat_map(|part| part.batches.iter().flatten());
    let converted = Converted {
        model_type: family.model_type.into(),
        head,
        tensors: HashSet::<_>::from_iter(spans.map(|span| (span.file, span.start))).len(),
        adapter: adapter_kind.map(String::from),
        parts: parts.iter().map(|part| part.name().into()).collect(),
        rounded_to,
    };
    Ok((Conversion { converted, version: env!("CONVERTER_VERSION").into(), parts: planned, companions }, parts))
}

/// `None` where the model fits in fp32.
fn rounding(parts: &[Part], &Checkpoint { dtype, largest_bytes, .. }: &Checkpoint) -> Result<Option<Precision>> {
    let mut counts = Counts::default();
    parts.iter().for_each(|part| part.add_to(&mut counts));
    let in_fp32 = 4 * (counts.in_products + counts.in_tables + counts.others);
    // Each tensor is widened before it is rounded.
    let can_be_read = limits::check_tensor_bytes(4 * counts.in_largest).is_ok();
    if in_fp32 <= largest_bytes && can_be_read {
        return Ok(None);
    }
    let none = Footprint { fp32_bytes: 4 * counts.others, is_external: true, ..Footprint::default() };
    let in_int8 = Footprint { other_bytes: counts.in_products + counts.in_tables, ..none };
    // With a scale for each block of 16 or 32, a weight takes about 5.5 bits. Engines widen a tied table for its head.
    let in_q4 = Footprint {
        other_bytes: counts.in_products * 11 / 16 + counts.in_tables,
        folded_bytes: 4 * counts.tied,
        ..none
    };
    let fits = |footprint: Footprint| {
        can_be_read
            && footprint.stored_bytes() <= largest_bytes
            && footprint.room_on(EngineKind::unlowered(), Device::Cpu).is_ok()
    };
    match dtype {
        Precision::Int8 if fits(in_int8) => Ok(Some(dtype)),
        Precision::Q4 if fits(in_q4) => Ok(Some(dtype)),
        _ if !fits(in_q4) => Err(Error::TooLarge(in_q4.stored_bytes())),
        Precision::Int8 => Err(Error::TooLargeInInt8(in_int8.stored_bytes())),
        _ => Err(Error::TooLargeInFp32(in_fp32, largest_bytes)),
    }
}
