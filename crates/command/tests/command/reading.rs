use contract::settings::{Job, PARAMETERS};

use crate::read;
use crate::resolve_files::resolved;

fn query(line: &str) -> String {
    resolved(line).unwrap().request.query
}

#[test]
fn every_parameter_is_a_flag_of_its_name() {
    for name in
        PARAMETERS.iter().map(|row| row.name).filter(|&name| name != "model" && name != "job" && !name.contains('.'))
    {
        let kind = if name == "against" { "compare" } else { "best" };
        let value = Job::default().get(name);
        assert!(read(&format!("serve --job {kind} --{name}={value}")).is_ok(), "{name}");
    }
    assert_eq!(
        query("sweep a/b --vary.dtype source,int8 --dim.n=3 --value.x -1..1 --fix-axes --threads 1 --threads 2"),
        "job=sweep&vary.dtype=source%2Cint8&model=a%2Fb&fix-axes=1&threads=2&dim.n=3&value.x=-1..1"
    );
}

#[test]
fn the_flags_of_winml_perf_mean_the_same() {
    assert_eq!(
        query(
            "perf -m a/b -d gpu --precision fp16 --batch-size 4 --warmup 10 --iterations 100 --duration 2.5 --no-use-cache"
        ),
        "model=a%2Fb&device=webgpu&dtype=fp16&batch=4&warmup=10&iterations=100&duration=2.5&ignore-cache=1"
    );
    assert_eq!(query("perf -m a/b --precision auto"), "model=a%2Fb");
    assert_eq!(read("perf -m a/b --input-data x.npz").unwrap().plan.examples, ["x.npz"]);
}

#[test]
fn models_keep_the_order_in_which_they_were_typed() {
    assert_eq!(
        ["compare a -m b", "compare -m a b", "compare -m a -m b"].map(|line| read(line).unwrap().plan.models),
        [["a", "b"]; 3]
    );
}

#[test]
fn what_cannot_take_effect_says_why() {
    let cases = [
        ("perf", "Name a model"),
        ("perf a b", "perf takes one model"),
        ("perf a -d npu", "--device cannot be \"npu\": use one of auto, cpu, webgpu, split."),
        ("perf a --iteratons 5", "'--iterations'"),
        ("compare a b --op-tracing basic", "--operators cannot take effect: interleaved runs time the whole model"),
        ("perf a --prompt hello", "--prompt cannot take effect"),
        ("perf a --top-k 5", "needs --module"),
        ("perf a --max-mb 25", "--max-mb cannot take effect: it needs onnx-workbench best."),
        ("perf a --max-slowdown 5%", "Use compare OLD NEW"),
        ("perf a --min-agreement 99", "use a number from 0 to 1"),
        ("perf a --max-accuracy-drop 1", "a percentage such as 1%"),
        ("perf a --max-kl -1", "from 0 up"),
        ("perf a --min-agreement=", "give it a limit"),
        ("perf a --capabilities {}", "it needs --webdriver"),
        ("perf a --webdriver x --browser firefox", "--browser cannot take effect"),
        ("perf a --webdriver x --capabilities [", "write a JSON object"),
        ("compare a", "needs a second model"),
        ("compare a b --max-slowdown 0.05", "write a percentage"),
        ("compare a b --module x", "--module cannot take effect"),
        ("compare a b --save c", "no winner"),
        ("perf a --save-as kit", "Add --save"),
        ("best a --save b --save-as kit --runtime onnxruntime", "for the other runtime"),
        ("compare a b --job best", "the job is compare already"),
        ("compare a.json b.json --max-slowdown 5%", "saved runs were not interleaved"),
        ("sweep a --min-agreement 0.9", "it needs onnx-workbench perf or onnx-workbench compare or"),
        ("generate a --overlap 64", "--overlap cannot take effect"),
        ("generate a --workload stream", "the job is generate already"),
    ];
    for (line, words) in cases {
        let printed = read(line).unwrap_err();
        assert!(
            printed.code == 2 && printed.stdout.is_empty() && printed.stderr.contains(words),
            "{line}: {}",
            printed.stderr
        );
    }
    let help = read("perf --help").unwrap_err();
    assert!(help.code == 0 && help.stdout.contains("--dim.NAME"));
}

#[test]
fn what_is_saved_follows_from_the_path_and_is_of_the_runtime_that_it_is_for() {
    let saved = |line: &str| {
        let request = resolved(line).unwrap().request;
        let save = request.save.unwrap();
        format!(
            "{} {:?} {} {}",
            save.artifact,
            save.runtime,
            save.form == contract::protocol::command::SaveForm::Folder,
            request.query.replace("model=a%2Fb", "")
        )
    };
    assert_eq!(saved("best a/b --save c.onnx"), "model None false job=best&");
    assert_eq!(
        saved("best a/b --save c/"),
        "transformers Some(Onnxruntime) true job=best&&runtime=onnxruntime&ort=transformers-4"
    );
    assert_eq!(
        saved("convert a/b --save c --ort transformers-2"),
        "transformers Some(Onnxruntime) true &runtime=onnxruntime&ort=transformers-2&untimed=1"
    );
    assert_eq!(saved("best a/b --save c/ --runtime rust"), "transformers Some(Rust) true job=best&vary.runtime=rust&");
    assert_eq!(saved("perf a/b --save c.js --save-as snippet"), "snippet Some(Onnxruntime) false &runtime=onnxruntime");
    assert_eq!(saved("generate a/b --save c --save-as TRACE"), "trace None false job=generate&&operators=1");
}
