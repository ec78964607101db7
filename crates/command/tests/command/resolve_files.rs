use command::{Colours, Disk, Found, Invocation, Printed, ResolvedFiles};

use crate::read;

/// Under /home, which is the working folder.
const FILES: [&str; 30] = [
    "ort/dist/ort.min.mjs",
    "ort/dist/ort.node.min.js",
    "ort/dist/ort-wasm-simd-threaded.jsep.mjs",
    "ort/dist/ort-wasm-simd-threaded.jsep.wasm",
    "pickled/pytorch_model.bin",
    "run/config.json",
    "run/model.safetensors",
    "run/optimizer.pt",
    "run/checkpoint-9/model.safetensors",
    "lora/adapter_config.json",
    "lora/adapter_model.safetensors",
    "lora/base/config.json",
    "lora/base/model.safetensors",
    "config.json",
    "secret.txt",
    "huge.onnx",
    "old/model.onnx",
    "old/w.data",
    "old/notes.txt",
    "old/tokenizer.json",
    "new/model.onnx",
    "repo/config.json",
    "repo/model.safetensors",
    "repo/a.png",
    "repo/onnx/model.onnx",
    "repo/onnx/model_q4.onnx",
    "photos/1.jpg",
    "photos/cats/2.png",
    "photos/Thumbs.db",
    "empty/README.md",
];

struct Home;

fn within(path: &str) -> &str {
    path.trim_start_matches("/home").trim_matches('/')
}

impl Disk for Home {
    fn find(&self, path: &str) -> Option<Found> {
        let path = within(path).replace("old/../", "");
        let is_folder = FILES.iter().any(|file| file.starts_with(&format!("{path}/")));
        let bytes = if path == "huge.onnx" { 3 << 30 } else { 1 };
        (is_folder || FILES.contains(&path.as_str())).then(|| Found { path: format!("/home/{path}"), is_folder, bytes })
    }

    fn list(&self, folder: &str, deep: bool, _: usize) -> Vec<String> {
        let inside = FILES.iter().filter_map(|file| Some(file.strip_prefix(within(folder))?.trim_start_matches('/')));
        inside.filter(|path| deep || !path.contains('/')).map(String::from).collect()
    }

    fn text(&self, path: &str) -> Option<String> {
        let manifest = |name: &str, version: &str| Some(format!(r#"{{"name": "{name}", "version": "{version}"}}"#));
        match within(path) {
            "ort/package.json" => manifest("onnxruntime-web", "1.23.2"),
            "ort/dist/ort.min.mjs" => Some("import('ort-wasm-simd-threaded.jsep.mjs')".into()),
            "old-ort/package.json" => manifest("onnxruntime-web", "1.13.1"),
            "unbuilt-ort/package.json" => manifest("onnxruntime-web", "1.23.2"),
            "app/package.json" => manifest("my-app", "1.0.0"),
            _ => None,
        }
    }

    fn gzip_bytes(&self, _: &str) -> u64 {
        100
    }

    fn data_of(&self, model: &str) -> Vec<String> {
        ["./w.data", "../secret.txt", "lost.data"]
            .into_iter()
            .filter(|_| model.contains("old"))
            .map(String::from)
            .collect()
    }
}

pub fn resolved(line: &str) -> Result<ResolvedFiles, Printed> {
    read(line).unwrap().resolve_files(&Home)
}

fn served(line: &str) -> String {
    resolved(line).unwrap().files.iter().map(|path| within(path)).collect::<Vec<_>>().join(" ")
}

#[test]
fn only_a_models_own_files_are_served() {
    assert_eq!(served("perf old/model.onnx"), "old/model.onnx old/tokenizer.json old/w.data");
    assert_eq!(served("perf repo/onnx/model_q4.onnx"), "repo/onnx/model_q4.onnx repo/config.json");
    assert_eq!(served("perf repo --file model_q4.onnx"), "repo/onnx/model_q4.onnx repo/config.json repo/a.png");
    assert_eq!(served("best repo"), "repo/onnx/model.onnx repo/onnx/model_q4.onnx repo/config.json repo/a.png");
    assert_eq!(served("perf a/b --examples photos/"), "photos/1.jpg photos/cats/2.png");
    assert_eq!(resolved("perf a/b --examples photos").unwrap().remarks, ["Not used: Thumbs.db."]);
}

#[test]
fn a_checkpoint_is_served_without_the_rest_of_its_run() {
    assert_eq!(served("convert run"), "run/model.safetensors run/config.json");
    assert_eq!(served("perf run/model.safetensors"), served("convert run"));
    assert_eq!(served("perf repo --file model.safetensors"), "repo/model.safetensors repo/config.json repo/a.png");
    assert_eq!(
        served("convert lora"),
        "lora/adapter_model.safetensors lora/adapter_config.json lora/base/model.safetensors lora/base/config.json"
    );
    assert_eq!(["convert run", "convert lora"].map(|line| resolved(line).unwrap().request.relayed.len()), [0, 1]);
    assert!(read("convert run --iterations 5").unwrap_err().stderr.contains("nothing is timed"));
}

#[test]
fn the_page_learns_no_place_on_the_disk() {
    let request = resolved("compare /home/old/model.onnx /home/new/model.onnx --against threads=1").unwrap().request;
    assert_eq!(request.query, "job=compare&against=threads%3D1%26file%3Dnew%252Fmodel.onnx");
    assert!(!serde_json::to_string(&request).unwrap().contains("home"));
}

#[test]
fn only_the_hub_and_the_folder_of_a_url_are_relayed() {
    let relayed = |line: &str| {
        let arguments = Vec::from_iter(line.split(' ').map(String::from));
        let invocation = Invocation::read(&arguments, Some("https://Mirror.example:443/"), Colours::default()).unwrap();
        invocation.resolve_files(&Home).unwrap().request.relayed
    };
    assert_eq!(
        relayed("compare a/b http://x.example/m/a.onnx?key=a/b"),
        ["http://x.example/m/", "https://mirror.example/"]
    );
    assert_eq!(relayed("perf a/b --hub http://other.example"), ["http://other.example/"]);
    assert_eq!(relayed("perf old/model.onnx"), [""; 0]);
}

#[test]
fn a_bad_name_is_refused_before_a_browser_starts() {
    let cases = [
        ("perf models/typo.onnx", "There is no file or folder models/typo.onnx"),
        ("perf ./typo", "There is no file or folder"),
        ("perf a/b --examples typo.txt", "There is no file or folder typo.txt"),
        ("perf a/b --examples empty", "holds no example"),
        ("perf empty", "has no .onnx file"),
        ("perf repo --file x.onnx", "It has onnx/model.onnx, onnx/model_q4.onnx, model.safetensors."),
        ("convert pickled", "only in PyTorch's format"),
        ("perf huge.onnx", "a browser can open"),
        ("perf old/model.onnx --revision v2", "--revision cannot take effect"),
        ("perf old/model.onnx --hub http://a.example", "--hub cannot take effect"),
        ("perf a/b --hub a.example", "starts with https://"),
        ("perf old/model.onnx --save old/model.onnx", "would be overwritten"),
        ("perf a//b!", "neither a Hugging Face id nor a URL"),
    ];
    for (line, progress) in cases {
        let printed = resolved(line).unwrap_err();
        assert!(printed.code == 2 && printed.stderr.contains(progress), "{line}: {}", printed.stderr);
    }
}

#[test]
fn a_password_stays_out_of_the_job_and_the_token_is_for_one_hub() {
    let with = |endpoint: Option<&str>, flags: &str| {
        let arguments = Vec::from_iter(format!("perf a/b{flags}").split(' ').map(String::from));
        command::Invocation::read(&arguments, endpoint, Default::default()).ok().unwrap().resolve_files(&Home)
    };
    let mirror = with(Some("http://me:p@ss@a.example"), "").unwrap();
    assert_eq!((mirror.hub.as_str(), mirror.hub_credentials.as_deref()), ("http://a.example/", Some("me:p@ss")));
    assert!(mirror.request.query.ends_with("hub=http%3A%2F%2Fa.example") && mirror.is_tokens_hub);
    assert!(!with(Some("me:secret@a.example"), "").unwrap_err().stderr.contains("secret"));
    let other = " --hub http://b.example";
    assert!([Some("http://a.example"), None].iter().all(|&endpoint| !with(endpoint, other).unwrap().is_tokens_hub));
}

#[test]
fn a_users_own_onnx_runtime_is_served_by_its_few_files_and_is_no_part_of_the_link() {
    let ResolvedFiles { request, ort_files, .. } = resolved("perf a/b --ort /home/ort").unwrap();
    let own = request.own_ort.unwrap();
    assert_eq!((own.version.as_str(), own.script.as_str(), own.download_bytes), ("1.23.2", "ort.min.mjs", 300));
    assert_eq!((request.query.as_str(), ort_files.len()), ("model=a%2Fb&runtime=onnxruntime&ort=own", 3));
    for (folder, words) in
        [("app", "is not a copy"), ("nowhere", "no package in"), ("old-ort", "1.14"), ("unbuilt-ort", "lacks")]
    {
        assert!(resolved(&format!("perf a/b --ort /home/{folder}")).unwrap_err().stderr.contains(words), "{folder}");
    }
}
