use super::*;

#[test]
fn every_job_survives_the_round_trip() {
    let queries = [
        "",
        "model=a%2Fb&module=**&run=1",
        "job=compare",
        "job=compare&against=dtype%3Dint8%26dim.a%2Bb%3D2&threads=1",
        "job=sweep&vary.file=%2Cq4.onnx&vary.batch=1%2C4",
        "job=best&error-limit=0.5&min-agreement=0.9&vary.dtype=source%2Cint8",
    ];
    for query in queries {
        let (job, errors) = Job::from_query(query);
        assert_eq!((job.to_query().as_str(), errors, job.validate()), (query, vec![], Ok(())));
    }
    let (job, _) = Job::from_query("vary.batch=1, 4,&vary.file=,q4.onnx&job=SWEEP");
    let varied: Vec<_> = job.varied().map(|(name, values)| format!("{name} {values:?}")).collect();
    assert_eq!(varied, [r#"batch ["1", "4"]"#, r#"file ["", "q4.onnx"]"#]);
}

#[test]
fn a_bad_or_idle_parameter_is_named_and_left_out() {
    let cases = [
        ("job=race", "job", "use one of benchmark"),
        ("against=dtype%3Dint8", "against", "needs job=compare"),
        ("vary.dtype=int8,fp16", "vary.dtype", "needs job=sweep or job=best"),
        ("job=sweep&error-limit=1", "error-limit", "needs job=best"),
        ("job=best&vary.batch=1,2", "vary.batch", "same inputs"),
        ("job=best&min-agreement=99", "min-agreement", "from 0 to 1"),
        ("job=best&error-limit=-1", "error-limit", "from 0 up"),
        ("job=sweep&vary.dtype=int8,fp8", "vary.dtype", "dtype cannot be \"fp8\"; use one of source"),
        ("job=sweep&vary.iterations=1,2", "vary.iterations", "cannot be compared"),
        ("job=sweep&vary=dtype", "vary", "write vary.PARAMETER"),
        ("job=compare&against=dtyp%3Dint8", "against", "\"dtyp\" cannot be compared"),
        ("job=compare&aganist=dtype%3Dint8", "aganist", "write against"),
    ];
    for (query, name, words) in cases {
        let (job, errors) = Job::from_query(query);
        assert!(errors.len() == 1 && errors[0].name == name && errors[0].advice.contains(words), "{query}: {errors:?}");
        assert_eq!(job, Job { kind: job.kind, ..Job::default() }, "{query}");
    }
}

#[test]
fn the_settings_of_other_kinds_are_kept_but_neither_used_nor_linked() {
    let (sweep, _) = Job::from_query("job=sweep&vary.dtype=source,int8&vary.batch=1,2");
    let with_draft = |kind| Job { kind, against: "nonsense".into(), ..sweep.clone() };
    assert_eq!(
        (with_draft(JobKind::Benchmark).to_query(), with_draft(JobKind::Benchmark).validate()),
        ("".into(), Ok(()))
    );
    assert_eq!(with_draft(JobKind::Best).to_query(), "job=best&vary.dtype=source%2Cint8");
    assert_eq!(with_draft(JobKind::Compare).validate().unwrap_err().name, "against");
}

#[test]
fn another_model_gets_every_setting_but_those_that_belong_to_one() {
    let general = "hub=%2Fhub&device=cpu&runtime=onnxruntime&dtype=int8&optimize=O2&opset=17&fix-axes=1&warmup=1\
                   &iterations=2&until-stable=3&threads=1&rebuild=1&ignore-cache=1&run=1";
    let own = "model=a/b&file=f&revision=r&modality=text&batch=2&phase=decode&context=9&module=m&dim.n=5&shape.x=1\
               &value.x=1";
    let handed_on = |job: &str| Job::from_query(&format!("{job}&{own}&{general}")).0.for_any_model().to_query();
    assert_eq!(handed_on("job=sweep&vary.dim.n=1,2&vary.threads=1"), format!("job=sweep&vary.threads=1&{general}"));
    assert_eq!(
        handed_on("job=compare&against=batch%3D2%26opset%3D20"),
        format!("job=compare&against=opset%3D20&{general}")
    );
    assert!(pairs(own).all(|(name, _)| belongs_to_a_model(&name)));
    assert!(!pairs(general).any(|(name, _)| belongs_to_a_model(&name)));
}

#[test]
fn a_parameter_of_another_tool_is_named_with_ours_and_stops_nothing() {
    let query = "batch_size=8&num_threads=1&precision=fp16&optimization=O2&colour=red&utm_source=x&dim.n=1&iteration=1";
    let meant = |note: &String| note.split_once("Did you mean ").map_or("", |(_, meant)| meant).to_string();
    assert_eq!(
        Job::ignored(query).iter().map(meant).collect::<Vec<_>>(),
        ["batch?", "threads?", "dtype?", "optimize?", ""]
    );
    assert_eq!(Job::from_query(query).1.len(), 1);
}
