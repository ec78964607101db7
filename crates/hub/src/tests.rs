//! The client against a scripted host.

use std::cell::RefCell;
use std::collections::HashMap;

use contract::settings::Modality;
use pollster::block_on;
use serde_json::json;

use super::listing::{File, Listing};
use super::*;

const PAGE: &str = "http://page.test";
const COMMIT: &str = "0123456789012345678901234567890123456789";
const CONTENT: &str = "the model's bytes";

type Answer = Option<Reply<String>>;

/// In a body, `|` breaks the connection. Content is hashed with BLAKE3, which has SHA-256's length.
struct Fake<F> {
    answer: F,
    /// URL, authorization and first byte.
    asked: RefCell<Vec<(String, Option<String>, u64)>>,
    partial: RefCell<(String, String)>,
    kept: RefCell<HashMap<String, String>>,
}

fn fake<F: Fn(&str, u64) -> Answer>(answer: F) -> Fake<F> {
    Fake { answer, asked: RefCell::default(), partial: RefCell::default(), kept: RefCell::default() }
}

fn hash(content: &str) -> String {
    blake3::hash(content.as_bytes()).to_string()
}

impl<F: Fn(&str, u64) -> Answer> Host for Fake<F> {
    type Body = String;
    type File = String;

    async fn get(&self, url: &str, authorization: Option<String>, from: u64) -> Answer {
        self.asked.borrow_mut().push((url.into(), authorization, from));
        (self.answer)(url, from)
    }

    async fn text(&self, body: String) -> Option<String> {
        Some(body)
    }

    async fn start(&self, body: String, _bytes: u64) -> Option<String> {
        Some(body)
    }

    async fn pause(&self, _ms: u32) {}

    fn begin(&self, url: &str) -> u64 {
        if self.partial.borrow().0 != url {
            self.partial.replace((url.into(), String::new()));
        }
        self.partial.borrow().1.len() as u64
    }

    fn discard(&self) {
        self.partial.borrow_mut().1.clear();
    }

    async fn read(&self, body: &mut String) -> Read {
        match body.chars().next() {
            None => Read::End,
            Some('|') => Read::Broken,
            Some(_) => {
                let held = &mut self.partial.borrow_mut().1;
                held.push(body.remove(0));
                Read::Reached(held.len() as u64)
            }
        }
    }

    fn progress(&self, _name: &str, _done: u64, _total: Option<u64>) {}

    async fn finish(&self) -> Result<(String, String), String> {
        let (_, content) = self.partial.take();
        Ok((content.clone(), hash(&content)))
    }

    async fn stored(&self, sha256: &str) -> Option<String> {
        self.recall(sha256).await
    }

    async fn store(&self, sha256: &str, file: &String, _name: &str) {
        self.remember(sha256, file).await;
    }

    async fn recall(&self, key: &str) -> Option<String> {
        self.kept.borrow().get(key).cloned()
    }

    async fn remember(&self, key: &str, note: &str) {
        self.kept.borrow_mut().insert(key.into(), note.into());
    }
}

fn reply(status: u16, body: impl ToString) -> Answer {
    Some(Reply { status, body: body.to_string(), ..Reply::default() })
}

fn refuse(status: u16, code: &str, message: &str) -> Answer {
    let header = |text: &str| (!text.is_empty()).then(|| text.to_string());
    Some(Reply { status, error_code: header(code), error_message: header(message), ..Reply::default() })
}

/// A Hub with one repo, whose tree has two pages.
fn hub(url: &str, from: u64) -> Answer {
    if url.contains("cursor=2") {
        let lfs = json!({"oid": hash(CONTENT)});
        reply(200, json!([{"type": "file", "path": "onnx/model.onnx", "size": CONTENT.len(), "lfs": lfs}]))
    } else if url.contains("/tree/") {
        let link = format!("<{DEFAULT_HUB}/api/models/new/name/tree/{COMMIT}?cursor=2>; rel=\"next\"");
        Some(Reply { link: Some(link), ..reply(200, json!([{"type": "file", "path": "model.onnx", "size": 1}]))? })
    } else if url.contains("/api/") {
        reply(200, json!({"id": "new/name", "sha": COMMIT, "gated": false, "pipeline_tag": "fill-mask"}))
    } else {
        reply(if from > 0 { 206 } else { 200 }, &CONTENT[from as usize..])
    }
}

/// That Hub, with `file` answering for its files.
fn hub_with(file: impl Fn(u64) -> Answer) -> Fake<impl Fn(&str, u64) -> Answer> {
    fake(move |url, from| if url.contains("/api/") { hub(url, from) } else { file(from) })
}

fn client<'a, H: Host>(host: &'a H, text: &str, hub: Option<&str>) -> Client<'a, H> {
    Client::new(host, Location::parse(text).unwrap(), hub, PAGE, Token::new(&Hub::default(), "secret"))
}

/// Only two contents are models.
struct Reader;

impl ModelReader<String> for Reader {
    type Error = Refusal;

    async fn parse(&self, _path: &str, model: &String) -> Result<Vec<String>, Refusal> {
        let opens = [CONTENT, "new bytes"].contains(&model.as_str());
        opens.then(Vec::new).ok_or_else(|| Refusal::NoRoom("it is no model".into()))
    }

    async fn open(&self, _data: &[String]) -> Result<(), Refusal> {
        Ok(())
    }

    async fn refusal_of(&self, _: &[CheckpointFile<String>]) -> Result<Option<Refusal>, Refusal> {
        Ok(None)
    }
}

/// The content, and the warnings.
fn fetch_warned(host: &impl Host<File = String>, text: &str) -> Result<(String, Vec<String>), Refusal> {
    let Fetched { files, warnings, .. } = block_on(client(host, text, None).fetch(&Reader))?;
    let Files::Onnx(content, _) = files.map_err(|(refusal, _)| refusal)? else { panic!("it is a checkpoint") };
    Ok((content, warnings.iter().map(ToString::to_string).collect()))
}

fn fetch(host: &impl Host<File = String>, text: &str) -> Result<String, Refusal> {
    Ok(fetch_warned(host, text)?.0)
}

#[test]
fn pins_the_commit_follows_pages_and_finds_data_beside_the_model() {
    let host = fake(hub);
    let mut client = client(&host, "legacy", None);
    let Ok(client::Found::Onnx(opened)) = block_on(client.model()) else { panic!("it has an ONNX file") };
    assert_eq!((&*opened.path, &*opened.file), ("onnx/model.onnx", CONTENT));
    block_on(client.data(&opened.path, &["w 1.data".into()])).unwrap();
    let asked = host.asked.take();
    assert_eq!(asked[3].0, format!("{DEFAULT_HUB}/new/name/resolve/{COMMIT}/onnx/model.onnx"));
    assert_eq!(asked[4].0, format!("{DEFAULT_HUB}/new/name/resolve/{COMMIT}/onnx/w%201.data"));
    assert!(asked.iter().all(|(_, authorization, _)| authorization.as_deref() == Some("Bearer secret")));
}

#[test]
fn a_token_follows_no_link_and_no_relay() {
    let host = fake(|url, from| hub(url, from).filter(|_| !url.starts_with(DEFAULT_HUB)));
    for (text, hub) in [("a/b", Some("https://other.test")), ("https://other.test/m.onnx", None), ("a/b", None)] {
        block_on(client(&host, text, hub).model()).unwrap();
    }
    let asked = host.asked.take();
    assert!(asked.iter().any(|(url, ..)| url.starts_with("http://page.test/hub/api/") && url.ends_with("?cursor=2")));
    assert!(asked.iter().all(|(url, authorization, _)| authorization.is_some() == url.starts_with(DEFAULT_HUB)));
}

#[test]
fn the_relay_also_gets_around_a_blocked_cdn() {
    let host = fake(|url, from| hub(url, from).filter(|_| url.starts_with(PAGE) || url.contains("/api/")));
    assert_eq!(fetch(&host, "a/b").unwrap(), CONTENT);
}

#[test]
fn a_server_without_a_relay_is_not_taken_for_one() {
    for (status, body) in [(200, "<!doctype html>"), (404, ""), (403, ""), (502, "")] {
        let host = fake(|url, _| reply(status, body).filter(|_| url.starts_with(PAGE)));
        assert_eq!(fetch(&host, "a/b"), Err(Refusal::Blocked("huggingface.co".into())));
    }
}

#[test]
fn each_refusal_is_told_apart() {
    let cases = [
        (401, "", "Invalid username or password.", Refusal::NotFound),
        (404, "RepoNotFound", "", Refusal::NotFound),
        (404, "", "", Refusal::NotFound),
        (401, "GatedRepo", "", Refusal::Gated),
        (403, "GatedRepo", "", Refusal::GatedForToken),
        (401, "", "Invalid credentials in Authorization header", Refusal::BadToken),
        (404, "RevisionNotFound", "", Refusal::BadRevision),
        (403, "", "Access to this resource is disabled.", Refusal::Disabled),
        (402, "", "Allowance spent", Refusal::Said("Allowance spent".into())),
        (429, "", "", Refusal::RateLimited),
        (503, "", "", Refusal::Server(503)),
    ];
    for (status, code, message, expected) in cases {
        assert_eq!(fetch(&fake(|_, _| refuse(status, code, message)), "a/b"), Err(expected));
    }
    assert_eq!(fetch(&fake(hub), "a/b/other.onnx"), Err(Refusal::NoFile("other.onnx".into())));
    assert_eq!(fetch(&fake(|_, _| reply(401, "")), "https://x.test/m.onnx"), Err(Refusal::Forbidden(401)));
}

#[test]
fn the_usual_paths_are_tried_without_a_listing() {
    let host = fake(|url, _| match url.strip_prefix("https://huggingface.co/a/b/resolve/main/") {
        Some("model.onnx") => reply(200, CONTENT),
        Some(_) => refuse(404, "EntryNotFound", ""),
        None => reply(429, ""),
    });
    assert_eq!(fetch(&host, "a/b").unwrap(), CONTENT);
}

#[test]
fn a_download_resumes_for_as_long_as_it_advances() {
    let host = hub_with(|from| reply(if from > 0 { 206 } else { 200 }, format!("{}|", &CONTENT[from as usize..][..1])));
    assert_eq!(fetch(&host, "a/b").unwrap(), CONTENT);
    let starts: Vec<u64> = host.asked.take()[3..].iter().map(|asked| asked.2).collect();
    assert_eq!(starts, Vec::from_iter(0..CONTENT.len() as u64));

    let ignores_range = hub_with(|from| reply(200, if from == 0 { "the mo|" } else { CONTENT }));
    assert_eq!(fetch(&ignores_range, "a/b").unwrap(), CONTENT);
}

#[test]
fn a_download_that_gave_up_goes_on_when_it_is_asked_for_again() {
    let mended = RefCell::new(false);
    let host =
        hub_with(|from| if from == 0 { reply(200, "the mo|") } else { hub("", from).filter(|_| *mended.borrow()) });
    assert_eq!(fetch(&host, "a/b"), Err(Refusal::Broken("onnx/model.onnx".into())));
    mended.replace(true);
    assert_eq!(fetch(&host, "a/b").unwrap(), CONTENT);
    assert_eq!(host.asked.take().last().unwrap().2, 6);
}

#[test]
fn two_versions_of_a_file_are_never_spliced() {
    let versions = RefCell::new(vec![("2", 200, "new bytes"), ("2", 206, "ytes"), ("1", 200, "old b|")]);
    let host = fake(|_, _| {
        let (version, status, body) = versions.borrow_mut().pop()?;
        Some(Reply { version: Some(version.into()), ..reply(status, body)? })
    });
    assert_eq!(fetch(&host, "https://x.test/m.onnx").unwrap(), "new bytes");
}

#[test]
fn damaged_content_is_not_kept() {
    for content in [CONTENT.to_uppercase(), CONTENT.repeat(2)] {
        let host = hub_with(|_| reply(200, &content));
        assert_eq!(fetch(&host, "a/b"), Err(Refusal::Damaged("onnx/model.onnx".into())));
        assert_eq!(host.kept.take().len(), 0);
    }
}

#[test]
fn a_model_seen_before_needs_no_network() {
    for text in ["a/b", "https://x.test/m.onnx"] {
        let online = fake(hub);
        fetch(&online, text).unwrap();
        assert_eq!(fetch(&Fake { kept: online.kept, ..fake(|_, _| None) }, text).unwrap(), CONTENT);
    }
}

fn page() -> Answer {
    Some(Reply { content_type: Some("text/html; charset=utf-8".into()), ..reply(200, "<html>")? })
}

/// The model info answers at `commit`, and `rest` for everything else.
fn only_info(commit: &'static str, rest: fn() -> Answer) -> impl Fn(&str, u64) -> Answer {
    let info = json!({"id": "new/name", "sha": commit, "siblings": [{"rfilename": "onnx/model.onnx"}]});
    move |url, _| if url.contains("/api/") && !url.contains("/tree/") { reply(200, &info) } else { rest() }
}

#[test]
fn no_outage_and_no_change_of_the_repo_spoils_what_was_fetched() {
    let online = fake(hub);
    fetch(&online, "a/b").unwrap();
    let mut kept = online.kept;
    let changed = "abcdef0123456789abcdef0123456789abcdef01";
    type Outage = (&'static str, fn() -> Answer);
    let outages: [Outage; 3] = [(COMMIT, || reply(503, "")), (changed, || reply(503, "")), (changed, page)];
    for (commit, rest) in outages {
        let host = Fake { kept, ..fake(only_info(commit, rest)) };
        let (content, warnings) = fetch_warned(&host, "a/b").unwrap();
        assert_eq!(
            (content.as_str(), warnings.iter().any(|warning| warning.contains("at commit 0123456"))),
            (CONTENT, commit == changed)
        );
        kept = host.kept;
    }
    let offline = Fake { kept, ..fake(|_, _| None) };
    for text in ["a/b".to_string(), format!("a/b@{COMMIT}"), format!("a/b@{}", &COMMIT[..7])] {
        assert_eq!(fetch(&offline, &text).unwrap(), CONTENT, "{text}");
    }
}

#[test]
fn a_plain_urls_good_copy_outlasts_whatever_else_its_server_says() {
    const URL: &str = "https://x.test/m.onnx";
    let online = fake(hub);
    fetch(&online, URL).unwrap();
    let cut_off = Fake { kept: online.kept, ..fake(|_, _| reply(200, "the mo")) };
    assert!(fetch(&cut_off, URL).is_err());
    let outages: [fn() -> Answer; 3] = [page, || reply(503, ""), || reply(200, "the mo|")];
    for outage in outages {
        let (content, warnings) =
            fetch_warned(&Fake { kept: cut_off.kept.clone(), ..fake(|_, _| outage()) }, URL).unwrap();
        assert!(content == CONTENT && warnings[0].contains("as it was last downloaded"), "{warnings:?}");
    }
}

#[test]
fn a_download_that_nothing_verified_says_so_and_a_web_page_is_called_one() {
    let (_, warnings) = fetch_warned(&fake(only_info(COMMIT, || reply(200, CONTENT))), "a/b").unwrap();
    assert!(warnings[0].contains("could not be verified"), "{warnings:?}");
    assert_eq!(fetch_warned(&fake(hub), "a/b").unwrap().1, [""; 0]);
    assert_eq!(fetch(&hub_with(|_| page()), "a/b"), Err(Refusal::WebPage("onnx/model.onnx".into())));
}

fn listing(files: &[(&str, u64)]) -> Listing {
    let files = files.iter().map(|&(path, size)| File { path: path.into(), size: Some(size), sha256: None }).collect();
    Listing { files, ..Listing::default() }
}

#[test]
fn variants_are_grouped_by_part_and_count_their_data() {
    let repo = listing(&[
        ("onnx/decoder_model_q4f16.onnx", 1),
        ("onnx/decoder_model.onnx", 2),
        ("onnx/decoder_model.onnx_data", 30),
        ("onnx/decoder_model.onnx_data_1", 400),
        ("onnx/encoder_model_qint8_avx512.onnx", 5),
        ("onnx/encoder_model_fp16.onnx", 6),
        ("a_int8/voice.onnx", 7),
        ("a_int8/voice.onnx.json", 80),
    ]);
    let shown = repo.variants().into_iter().map(|v| format!("{} {} {}", v.part, v.precision, v.bytes.unwrap()));
    let expected = [
        "onnx/encoder_model fp16 6",
        "onnx/encoder_model int8 5",
        "onnx/decoder_model fp32 432",
        "onnx/decoder_model q4f16 1",
        "a_int8/voice fp32 7",
    ];
    assert_eq!(shown.collect::<Vec<_>>(), expected);
    assert_eq!(repo.choose(&Repo::default()).unwrap(), "onnx/encoder_model_fp16.onnx");
    assert_eq!(repo.choose(&Repo { folder: Some("a_int8".into()), ..Repo::default() }).unwrap(), "a_int8/voice.onnx");
    let usual = listing(&[("onnx/model_q4.onnx", 1), ("model.onnx", 1)]);
    assert_eq!(usual.choose(&Repo::default()).unwrap(), "model.onnx");
}

#[test]
fn a_repo_without_onnx_still_gives_its_size() {
    let repo = listing(&[("model-1.safetensors", 400), ("model-2.safetensors", 40), ("pytorch_model.bin", 440)]);
    assert_eq!((repo.choose(&Repo::default()), repo.model_info().parameters), (Err(Refusal::NoOnnx), Some(110)));
    assert_eq!(
        listing(&[("config.json", 1), ("pytorch_model.bin", 440)]).choose(&Repo::default()),
        Err(Refusal::Pickle)
    );
    let info = json!({"id": "a/b", "safetensors": {"parameters": {"BF16": 700, "F32": 60}, "total": 3}});
    assert_eq!(Listing::parse_info(&info.to_string()).unwrap().model_info().parameters, Some(760));
}

#[test]
fn a_task_gives_the_modality_of_its_input() {
    let tasks = ["sentence-similarity", "image-classification", "automatic-speech-recognition", "image-text-to-text"];
    assert_eq!(tasks.map(modality_of), [Some(Modality::Text), Some(Modality::Vision), Some(Modality::Audio), None]);
}

#[test]
fn a_file_that_no_page_could_open_is_not_downloaded() {
    let host = fake(|_, _| Some(Reply { content_length: Some(3_000_000_000), ..reply(200, CONTENT)? }));
    assert_eq!(fetch(&host, "https://x.test/m.onnx"), Err(Refusal::TooLarge(3_000_000_000)));
    assert_eq!(host.partial.take().1, "");
}

#[test]
fn a_task_speaks_only_for_the_part_that_reads_its_input() {
    let modality = |file: &str| {
        let file = Some(file.into());
        let task = Some("automatic-speech-recognition".into());
        refine(&contract::reports::HubIdentity { file, task, ..Default::default() }, &Default::default()).modality
    };
    let files = ["onnx/model_q4.onnx", "encoder_model.onnx", "onnx/decoder_model_merged.onnx"];
    assert_eq!(files.map(modality), [Modality::Audio, Modality::Audio, Modality::Auto]);
}

#[test]
fn a_checkpoint_is_opened_where_there_is_no_onnx_file_or_where_it_is_named() {
    let shards = [
        ("config.json", 1),
        ("model.safetensors.index.json", 2),
        ("model-1-of-2.safetensors", 40),
        ("model-2-of-2.safetensors", 30),
    ];
    assert_eq!(listing(&shards).choose(&Repo::default()).unwrap(), "model.safetensors.index.json");
    assert_eq!(listing(&shards).checkpoints()[0].bytes, Some(73));
    let both = listing(&[&shards[..], &[("onnx/model_q4.onnx", 9)]].concat());
    assert_eq!(both.choose(&Repo::default()).unwrap(), "onnx/model_q4.onnx");
    let named = Repo { file: Some("model.safetensors".into()), ..Repo::default() };
    assert_eq!(both.choose(&named).unwrap(), "model.safetensors.index.json");
}
