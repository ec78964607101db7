use tensor::Tensor;

use super::*;
use contract::reports::Dim;
use contract::settings::Config;

/// Ports written as `name type axis,axis; …`.
fn ports(text: &str) -> Vec<Port> {
    let dim =
        |dim: &str| dim.parse().map_or(if dim == "?" { Dim::Unknown } else { Dim::Named(dim.into()) }, Dim::Fixed);
    let port = |text: &str| {
        let mut words = text.trim().splitn(3, ' ');
        let name = words.next().unwrap();
        let dtype = words.next().unwrap();
        Port {
            name: name.into(),
            dtype: serde_json::from_value(dtype.into()).unwrap(),
            shape: Some(words.next().map_or(vec![], |dims| dims.split(',').map(dim).collect())),
            table_rows: (name == "input_ids" || name == "input").then_some(50),
            ..Port::default()
        }
    };
    text.split(';').map(port).collect()
}

fn planned(model: &str, query: &str) -> Result<InputPlan, InputError> {
    plan(&ports(model), &Config::from_query(query).0.inputs, &Shapes::new(), None)
}

const DECODER: &str = "input_ids i64 batch,seq; attention_mask i64 batch,past + seq; position_ids i64 batch,seq; \
                       past_key_values.0.key f32 batch,2,past,4; use_cache_branch bool 1";

#[test]
fn shapes_and_throughput_follow_the_modality() {
    let cases = [
        ("input_ids i64 b,s; attention_mask i64 b,s", "batch=2", "[2, 128][2, 128] 256 tokens/s"),
        ("input_ids i64 unk__1,unk__2; attention_mask i64 unk__3,unk__4", "dim.unk__2=7", "[1, 7][1, 7] 7 tokens/s"),
        ("input_ids i64 1,64; attention_mask i64 ?,?", "", "[1, 64][1, 64] 64 tokens/s"),
        ("x f32 ?,3,?,?", "dim.x:3=100", "[1, 3, 224, 100] 1 images/s"),
        ("x f32 n,?,?,3", "batch=4", "[4, 224, 224, 3] 4 images/s"),
        ("pixel_values f32 batch,num_channels,height,width", "", "[1, 3, 224, 224] 1 images/s"),
        ("input_features f32 batch,feature_size,t", "", "[1, 80, 3000] 3000 frames/s"),
        ("audio f32 batch,t,80", "batch=2", "[2, 3000, 80] 6000 frames/s"),
        (
            "input_values f32 batch,sequence_length; attention_mask i32 batch,sequence_length",
            "",
            "[1, 16000][1, 16000] 1 samples/s",
        ),
        ("x f32 n,t", "modality=audio", "[1, 16000] 1 samples/s"),
        ("x f32 seq,batch,8; sr i64", "batch=3", "[128, 3, 8][] 3 samples/s"),
        ("x f32 n,samples", "", "[1, 16000] 1 samples/s"),
        ("x f32 ?,?; state f32 2,?,8; sr i64", "batch=2", "[2, 16000][2, 2, 8][] 2 samples/s"),
        ("input_ids i64 b,choices,s", "dim.choices=4", "[1, 4, 128] 512 tokens/s"),
        ("pixel_values f32 b,clips,3,8,8", "", "[1, 1, 3, 8, 8] 1 images/s"),
        ("pixel_values f32 b,clips,3,8,8", "batch=2&dim.clips=5", "[2, 5, 3, 8, 8] 10 images/s"),
        ("x f32 5,4", "", "[5, 4] 5 samples/s"),
        ("x f32 n,3,h,w; y f32 n,floor(h/2) + 1", "", "[1, 3, 224, 224][1, 113] 1 images/s"),
        (DECODER, "dim.seq=5", "[1, 5][1, 5][1, 5][1, 2, 0, 4][1] 5 tokens/s"),
        (DECODER, "phase=decode&context=9&batch=2", "[2, 1][2, 10][2, 1][2, 2, 9, 4][1] 2 tokens/s"),
        (
            "input_ids i64 b,s; attention_mask i64 b,s; past f32 b,2,p,4",
            "dim.s=2&dim.p=3",
            "[1, 2][1, 5][1, 2, 3, 4] 2 tokens/s",
        ),
    ];
    for (model, query, expected) in cases {
        let plan = planned(model, query).unwrap();
        let shapes: String = plan.inputs.iter().map(|input| format!("{:?}", input.shape)).collect();
        assert_eq!(format!("{shapes} {} {}", plan.items_per_run, plan.unit), expected, "{model}");
    }
}

#[test]
fn values_suit_each_input_and_never_change() {
    let plan = planned(DECODER, "phase=decode&context=3&dim.seq=2").unwrap();
    let feeds = feeds(&plan, &Tensors::new());
    assert_eq!(feeds, super::feeds(&plan, &Tensors::new()));
    assert_eq!(serde_json::from_value::<InputPlan>(serde_json::to_value(&plan).unwrap()).unwrap(), plan);
    assert!(feeds["input_ids"].to_i64s().iter().all(|id| (0..50).contains(id)));
    let ints = ["attention_mask", "position_ids", "use_cache_branch"].map(|name| feeds[name].to_i64s());
    assert_eq!(ints, [vec![1; 5], vec![3, 4], vec![1]]);

    let speech = "input i64 batch,phonemes; input_lengths i64 batch; scales f32 3; token_type_ids i64 batch,phonemes";
    let feeds = super::feeds(
        &planned(speech, "dim.phonemes=4&value.scales=0.5,1,2&value.input=7..7").unwrap(),
        &Tensors::new(),
    );
    let values: Vec<_> = feeds.values().map(Tensor::to_f64s).collect();
    assert_eq!(values, [vec![7.0; 4], vec![4.0], vec![0.5, 1.0, 2.0], vec![0.0; 4]]);
}

#[test]
fn a_setting_that_cannot_take_effect_is_refused() {
    let cases = [
        ("x f32 1,4", "batch=2", "fix the batch at 1"),
        ("x f32 n,4", "dim.m=2", "dim.m names no free axis of this model, which has: n"),
        ("x f32 n,4", "shape.x=2x5", "must be n × 4, and was given 2 × 5"),
        ("x f32 n,4", "value.y=1", "value.y names no input"),
        ("x f32 n,4", "phase=decode", "no key-value cache"),
        ("x f32", "value.x=0,5", "Decimals are written with a point"),
        ("input_ids i64 b,s", "value.input_ids=0..50", "a table of 50 rows"),
        ("input_ids i64 b,s", "value.input_ids=1.5", "type i64 cannot hold"),
        ("x f8e4m3fn 1", "", "of type f8e4m3fn"),
        ("x i4 2", "", "of type i4"),
        ("x string 1", "value.x=1", "value.x holds numbers, but the input takes strings"),
        ("x i64 1", "value.x=9007199254740993", "Bring it in an .npz"),
    ];
    for (model, query, message) in cases {
        let error = planned(model, query).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn brought_arrays_take_the_inputs_types_and_size_the_rest() {
    let ports = ports("input_ids i64 b,s; attention_mask i64 b,s");
    let arrays = |name: &str| Tensors::from([(name.into(), Tensor::f32s(&[2, 2], vec![1.0, 2.0, 3.0, 4.0]))]);
    let supplied = fit(arrays("input_ids"), &ports).unwrap();
    let feeds =
        super::feeds(&plan(&ports, &InputSettings::default(), &supplied.shapes(), None).unwrap(), &supplied.arrays);
    assert_eq!(feeds["input_ids"], Tensor::i64s(&[2, 2], vec![1, 2, 3, 4]));
    assert_eq!(feeds["attention_mask"], Tensor::i64s(&[2, 2], vec![1; 4]));
    assert!(fit(arrays("ids"), &ports).unwrap_err().to_string().contains("inputs are: input_ids, attention_mask"));
}

#[test]
fn an_extra_array_is_left_out_by_name_and_no_work_is_refused() {
    let arrays = ["labels", "input_ids"].map(|name| (name.to_string(), Tensor::i64s(&[1, 1], vec![1])));
    let supplied = fit(arrays.into(), &ports("input_ids i64 b,s")).unwrap();
    assert_eq!(
        (supplied.shapes().into_keys().collect::<Vec<_>>(), supplied.unused),
        (vec!["input_ids".into()], vec!["labels".into()])
    );
    assert!(matches!(planned("input_ids i64 b,s", "dim.s=0"), Err(InputError::NoWork { .. })));
}

#[test]
fn strings_are_made_up_or_brought() {
    let words = super::feeds(&planned("text string n,3", "").unwrap(), &Tensors::new())["text"].to_strings();
    assert!(words.len() == 3 && words.iter().all(|word| !word.is_empty() && word.iter().all(u8::is_ascii_lowercase)));

    let arrays = Tensors::from([("text".into(), Tensor::strings(&[1], &["naïve".into()]))]);
    assert_eq!(fit(arrays.clone(), &ports("text string n")).unwrap().arrays, arrays);
    assert!(fit(arrays, &ports("text f32 n")).unwrap_err().to_string().contains("holds strings"));
}

#[test]
fn wide_whole_numbers_stay_exact() {
    let set = super::feeds(&planned("x i64 1", "value.x=5000000001").unwrap(), &Tensors::new());
    assert_eq!(set["x"].to_i64s(), [5_000_000_001]);

    let fitted = |array: Tensor, model: &str| fit([("x".into(), array)].into(), &ports(model));
    for model in ["x i64 1", "x u64 1"] {
        let supplied = fitted(Tensor::i64s(&[1], vec![i64::MAX - 2]), model).unwrap();
        assert_eq!(supplied.arrays["x"].to_i64s(), [i64::MAX - 2]);
    }
    assert!(fitted(Tensor::from_elements(DType::U64, &[1], vec![1u64 << 63]), "x i64 1").is_err());
    assert!(fitted(Tensor::i64s(&[1], vec![1 << 40]), "x i32 1").is_err());
}

#[test]
fn a_size_with_no_ground_is_a_guess() {
    let guesses = |model, query| planned(model, query).unwrap().guesses();
    assert_eq!(guesses("x f32 n,3,height,width", "dim.width=64"), ["height 224"]);
    assert!(guesses(DECODER, "").is_empty());
    assert_eq!(guesses("x f32 1,a,b; y f32 1,c,d; z f32 1,e,f", "")[3..], ["d 128", "2 more"]);
}
