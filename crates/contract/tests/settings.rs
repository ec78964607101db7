//! Jobs as links, forms and flags write them.

use workbench_contract::settings::*;

fn pairs(query: &str) -> impl Iterator<Item = Setting> {
    form_urlencoded::parse(query.as_bytes()).into_owned()
}

#[test]
fn every_job_survives_the_round_trip() {
    let queries = [
        "",
        "model=a%2Fb&module=**&run=1",
        "job=compare",
        "job=compare&against=dtype%3Dint8%26dim.a%2Bb%3D2&threads=1",
        "job=sweep&vary.file=%2Cq4.onnx&vary.batch=1%2C4",
        "job=best&error-limit=0.5&vary.dtype=source%2Cint8&min-agreement=0.9",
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
        assert!(
            errors.len() == 1 && errors[0].name == name && errors[0].to_string().contains(words),
            "{query}: {errors:?}"
        );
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

#[test]
fn a_query_survives_the_round_trip() {
    let query = "model=a%2Fb&device=webgpu&dtype=int8&optimize=none&opset=17&batch=2&threads=1&ignore-cache=1\
                     &dim.a+%2B+b%26=5&shape.x=1x3&value.ids=0..9&value.scales=0.667%2C1";
    let (config, errors) = Config::from_query(query);
    assert_eq!((config.to_query().as_str(), errors), (query, vec![]));
    assert_eq!(config.inputs.dims["a + b&"], 5);
    assert_eq!(serde_json::from_value::<Config>(serde_json::to_value(&config).unwrap()).unwrap(), config);
}

#[test]
fn values_are_read_as_people_type_them() {
    let (config, errors) =
        Config::from_query("?device=CUDA&optimize=o2&shape.x=[1, 3]&value.y=−1..1&until-stable=Off&utm_source=x");
    assert_eq!((config.device, errors), (Device::Webgpu, vec![]));
    assert_eq!(config.to_query(), "device=webgpu&optimize=O2&shape.x=1x3&value.y=-1..1");
}

#[test]
fn a_bad_value_names_its_parameter() {
    let cases = [
        (
            "dtype=fp8",
            "The parameter dtype cannot be \"fp8\": use one of source, fp32, fp16, bf16, int8-weights, int8, int8-static, q4, q4f16.",
        ),
        ("threads=0", "The parameter threads cannot be \"0\": use a whole number from 1 to 64, or auto."),
        ("iteration=5", "The parameter iteration cannot be \"5\": there is no such parameter; write iterations."),
        ("opset=new", "The parameter opset cannot be \"new\": use a whole number from 11 to 23, or source."),
        ("dim.n=-1", "The parameter dim.n cannot be \"-1\": use a whole number from 0 to 1000000000."),
    ];
    for (query, message) in cases {
        let (config, errors) = Config::from_query(query);
        assert_eq!((config, errors[0].to_string().as_str()), (Config::default(), message));
    }
}

#[test]
fn a_recipe_is_read_as_people_paste_it() {
    let (config, errors) = Config::from_query("image-size=640&image-scale=1 / 127.5&image-mean=[0.5, 0.4, 0.3]");
    assert_eq!(errors, []);
    assert_eq!(config.to_query(), "image-size=640x640&image-scale=1%2F127.5&image-mean=0.5%2C0.4%2C0.3");
    assert_eq!(config.remembered(), Config::default());
}

#[test]
fn a_recipe_that_would_divide_by_zero_is_refused() {
    for query in ["image-std=0", "image-scale=1/0", "image-size=0", "image-mean=1,2", "task=guess"] {
        let (config, errors) = Config::from_query(query);
        assert_eq!((config, errors.len()), (Config::default(), 1), "{query}");
    }
}

#[test]
fn a_part_has_settings_of_its_own() {
    let query = "dtype=int8&batch=4&part.rec.calls=12&part.rec.dtype=fp16&part.rec.shape.x=1x3";
    let (job, errors) = Job::from_query(query);
    assert_eq!((job.to_query().as_str(), errors), (query, vec![]));
    let of = |part, is_subject| {
        ["dtype", "batch", "shape.x"].map(|name| job.config.of_part(part, is_subject).get(name)).join(" ")
    };
    assert_eq!([of("rec", false), of("det", true)], ["fp16  1x3", "int8 4 "]);
    for bad in
        ["part.rec=1", "part.rec.threads=2", "part.rec.calls=0", "part.rec.dtype=fp8", "job=sweep&vary.part.a.file=b,c"]
    {
        assert_eq!(Job::from_query(bad).1.len(), 1, "{bad}");
    }
}

#[test]
fn the_job_or_else_its_settings_choose_the_workload() {
    let chosen = |query: &str| {
        let config = Job::from_query(query).0.resolved().config;
        format!("{} {}", config.work.workload, config.for_other_workloads().join(" "))
    };
    let queries =
        ["job=generate&overlap=4", "job=best&prompt=a", "prompt=a", "part.a.calls=2", "job=compare&workload=stream"];
    assert_eq!(queries.map(chosen), ["generate overlap", "generate ", "auto prompt", "pipeline ", "stream "]);
}

#[test]
fn the_engines_optimizer_is_whole_unless_it_is_set_or_the_build_has_none() {
    let levels = |own: &str| {
        let config = |level| Config::from_query(&format!("engine-optimize={own}&optimize={level}")).0;
        ["none", "O1", "O2", "O3"].map(|level| config(level).optimizer().to_string()).join(" ")
    };
    assert_eq!(["", "match"].map(levels), ["none all all all", "none basic extended all"]);
    assert_eq!(["none", "basic"].map(levels), ["none none none none", "basic basic basic basic"]);
}

#[test]
fn a_stored_config_keeps_the_optimizer_and_the_warm_ups_that_it_ran_with() {
    let query = |json: &str| serde_json::from_str::<Config>(json).unwrap().to_query();
    assert_eq!(query(r#"{"warmup": 5}"#), "engine-optimize=match&warmup=5");
    assert_eq!(query(r#"{"warmup": "auto", "engine_optimize": "all"}"#), "");
}

#[test]
fn cache_switches_and_the_model_are_never_remembered() {
    let (config, _) = Config::from_query("model=a/b&dtype=int8&rebuild=1&ignore-cache=1&run=1&dim.n=3&module=x");
    assert_eq!(config.remembered().to_query(), "dtype=int8");
}

#[test]
fn generate_and_stream_are_spellings_of_a_benchmark() {
    for query in
        ["job=generate", "workload=generate", "job=benchmark&workload=generate", "job=generate&workload=stream"]
    {
        let (job, errors) = Job::from_query(query);
        assert_eq!((job.kind, job.config.work.workload, errors), (JobKind::Benchmark, Workload::Generate, vec![]));
        assert_eq!([job.to_query(), job.config.to_query()], ["job=generate", "workload=generate"]);
    }
    let after = |name: &str| {
        let mut job = Job::from_query("job=stream").0;
        job.set("job", name).map(|()| job.to_query()).unwrap()
    };
    assert_eq!(["benchmark", "best"].map(after), ["", "job=best&workload=stream"]);
}

/// `UPDATE_REFERENCE=1 cargo test --test settings` writes it.
#[test]
fn the_reference_has_the_table_of_parameters() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");
    let mut rows = Vec::from_iter(PARAMETERS);
    rows.sort_by_key(|row| row.group);
    let of_group = |rows: &[&Parameter]| {
        let line = |row: &&Parameter| {
            let default = Some(row.default_value()).filter(|value| !value.is_empty()).map(|value| format!("`{value}`"));
            let [values, help] = [(row.values)(), row.help.into()].map(|text| text.replace('*', "\\*"));
            format!("| `{}` | {values} | {} | {help}. |\n", row.name, default.unwrap_or_default())
        };
        format!(
            "\n### {}\n\n| Parameter | Takes | Default | Meaning |\n|---|---|---|---|\n{}",
            rows[0].group,
            String::from_iter(rows.iter().map(line))
        )
    };
    let tables = String::from_iter(rows.chunk_by(|a, b| a.group == b.group).map(of_group));
    let lists =
        [("These can be set by `against` and `vary`", Scope::Varied), ("These belong to one model", Scope::OfModel)];
    let lists = String::from_iter(lists.map(|(words, scope)| format!("\n{words}: {}.\n", names_with(&[scope]))));
    let manual = std::fs::read_to_string(path).unwrap();
    let (before, rest) = manual.split_once("<!-- parameters -->\n").unwrap();
    let (written, after) = rest.split_once("\n<!-- end -->").unwrap();
    if std::env::var("UPDATE_REFERENCE").is_ok() {
        return std::fs::write(path, format!("{before}<!-- parameters -->\n{tables}{lists}\n<!-- end -->{after}"))
            .unwrap();
    }
    assert_eq!(written, tables + &lists);
}

#[test]
fn a_decimal_comma_is_read_unless_it_may_part_thousands() {
    let read = |name: &str, value: &str| {
        let mut job = Job::default();
        job.set(name, value).map_or_else(|error| error.advice, |()| job.get(name))
    };
    let typed = [
        ("min-agreement", "0,5"),
        ("min-agreement", "99,5%"),
        ("max-mb", "2,5"),
        ("image-mean", "0,485"),
        ("max-kl", "0,005"),
    ];
    assert_eq!(typed.map(|(name, value)| read(name, value)), ["0.5", "0.995", "2.5", "0.485,0.485,0.485", "0.005"]);
    assert!([("max-mb", "1,000"), ("batch", "1,5")].iter().all(|(name, value)| read(name, value).contains("comma")));
}

#[test]
fn an_ort_implies_its_runtime_and_is_remembered_unless_it_is_the_users_own() {
    let (mut config, _) = Config::from_query("ort=Transformers-3");
    assert_eq!(config.remembered().to_query(), "runtime=onnxruntime&ort=transformers-3");
    config.set("runtime", "rust").unwrap();
    assert_eq!(config, Config::default());
    assert_eq!(Config::from_query("ort=own").0.remembered().to_query(), "runtime=onnxruntime");
    for query in ["runtime=rust&ort=default", "ort=default&runtime=rust", "ort=https://a.example/ort.js"] {
        assert_eq!(Job::from_query(query).1[0].name, "ort", "{query}");
    }
}

#[test]
fn the_places_where_a_build_must_work_are_read_as_typed() {
    let read = |text: &str| {
        let mut config = Config::default();
        config.set("must-work-on", text).ok().map(|()| config.get("must-work-on"))
    };
    assert_eq!(read("Default, transformers-4 : GPU,").unwrap(), "default,transformers-4:webgpu");
    assert_eq!(read("all").unwrap().split(',').count(), Ort::SERVED.len());
    assert_eq!(["transformers", "default:split"].map(read), [None, None]);
}

#[test]
fn each_ort_is_the_version_that_its_transformers_js_pins() {
    let lock: serde_json::Value = serde_json::from_str(include_str!("../../../tests/peers/package-lock.json")).unwrap();
    for (ort, package) in [
        (Ort::Transformers4, "@huggingface/transformers"),
        (Ort::Transformers3, "transformers-3"),
        (Ort::Transformers2, "@xenova/transformers"),
    ] {
        let pinned = &lock["packages"][format!("node_modules/{package}")]["dependencies"]["onnxruntime-web"];
        assert_eq!(pinned, &ort.served().unwrap().version);
    }
    assert_eq!(Some(Ort::Auto.served().unwrap().newest_opset()), EngineKind::Onnxruntime.row().newest_opset);
}
