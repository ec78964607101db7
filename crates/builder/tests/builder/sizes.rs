use contract::protocol::builder::Bind;
use contract::reports::CheckStatus;
use data::hints;

use crate::support::*;

#[test]
fn default_sizes_follow_from_the_model_or_are_called_guesses() {
    let cases = [
        ("sizes/stream", "", "[1, 256][1, 1, 4][1, 1, 4]", ""),
        ("sizes/stream", "batch=3", "[3, 256][1, 3, 4][1, 3, 4]", ""),
        ("sizes/line-of-text", "", "[1, 3, 48, 224]", "x:3 224"),
        ("sizes/metadata", "", "[1, 3, 96, 160]", ""),
        ("sizes/two-rows", "", "[1, 128][1, 128]", "a 128"),
        ("sizes/two-rows", "dim.b=7", "[1, 7][1, 7]", ""),
        ("zoo/vit", "", "[1, 3, 32, 32]", ""),
    ];
    for (name, query, shapes, guesses) in cases {
        let (bound, checked) = Page::of(name).run(query).unwrap_or_else(|error| panic!("{name}: {error}"));
        let found: String = bound.plan.inputs.iter().map(|input| format!("{:?}", input.shape)).collect();
        assert_eq!((found.as_str(), bound.plan.guesses().join(", ").as_str()), (shapes, guesses), "{name}");
        let warnings: Vec<_> = bound.warnings.iter().map(|warning| warning.kind()).collect();
        assert_eq!(warnings, Vec::from_iter((!guesses.is_empty()).then_some("guessed-sizes")), "{name}");
        assert_eq!(checked.check.status, CheckStatus::Passed, "{name}");
    }
    assert_eq!(Page::of("sizes/bytes").bind("", None).unwrap().plan.inputs[0].fill.to_string(), "0..255");
}

#[test]
fn real_config_files_give_the_sizes_that_their_makers_use() {
    let cases = [
        ("zoo/whisper-decoder-merged", "whisper-tiny", "encoder_hidden_states", 1500),
        ("zoo/resnet", "dinov2-small", "pixel_values", 518),
    ];
    for (name, config, input, size) in cases {
        let json = fixture(&format!("configs/{config}.json"));
        let hints = hints::of_config("config.json", &serde_json::from_slice(&json).unwrap());
        let bind = Bind { settings: Default::default(), hints, is_unpacked: false, trace_crash: None };
        let plan = Page::of(name).call(bind, vec![]).unwrap().0.plan;
        assert!(plan.inputs.iter().any(|planned| planned.name == input && planned.shape.contains(&size)), "{plan:?}");
        assert_eq!(plan.guesses(), [""; 0]);
    }
}
