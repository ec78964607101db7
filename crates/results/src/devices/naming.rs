//! Short names for builds and browsers.

use contract::reports::Report;
use contract::settings::Config;

/// The first that a user agent holds is its own, since each also claims to be the later ones.
const BROWSERS: [(&str, &str); 8] = [
    ("Edg", "Edge"),
    ("OPR/", "Opera"),
    ("SamsungBrowser/", "Samsung Internet"),
    ("FxiOS/", "Firefox"),
    ("Firefox/", "Firefox"),
    ("CriOS/", "Chrome"),
    ("Chrome/", "Chrome"),
    ("Version/", "Safari"),
];
const SYSTEMS: [&str; 7] = ["iPhone", "iPad", "Android", "Windows", "Mac", "CrOS", "Linux"];

/// Such as "Chrome 156, Linux".
pub(super) fn browser(agent: &str) -> String {
    let system = SYSTEMS.into_iter().find(|system| agent.contains(system));
    let named = |(mark, name): (&str, &str)| {
        let version = agent[agent.find(mark)?..].split(['/', '.', ' ']).nth(1)?;
        // WebKitGTK claims a version of Safari that it is not.
        Some(if name == "Safari" && system == Some("Linux") { "WebKit".into() } else { format!("{name} {version}") })
    };
    let browser = BROWSERS.into_iter().find_map(named).unwrap_or("A browser".into());
    system.map_or(browser.clone(), |system| format!("{browser}, {system}"))
}

/// All that was asked for and bears on a run's time, the model first. Each part has the same place for every build.
pub(super) fn build(report: &Report) -> Vec<String> {
    let config = &report.config;
    let own = |name: &&str| config.get(name) != Config::default().get(name);
    let changed = ["ort", "device", "threads", "opset", "fix-axes", "keep", "keep-as", "rounding", "phase"]
        .into_iter()
        .filter(own);
    let values = config.inputs.values.iter().map(|(name, values)| format!("{name} {values}"));
    let of_parts = config
        .work
        .parts
        .iter()
        .flat_map(|(part, own)| own.iter().map(move |(name, value)| format!("{part} {name} {value}")));
    let rest = Vec::from_iter(changed.map(|name| format!("{name} {}", config.get(name))).chain(values).chain(of_parts));
    vec![
        report.model.label(),
        config.runtime.to_string(),
        report.optimized_as(),
        config.export.dtype.to_string(),
        report.shapes(),
        format!("timed on {}", report.timed_on_words()),
        rest.join(", "),
    ]
}

/// What the builds share, and what sets each apart.
pub(super) fn told_apart(builds: &[Vec<String>]) -> (String, Vec<String>) {
    let is_shared = |at: usize| builds.iter().all(|build| build[at] == builds[0][at]);
    let words = |build: &[String], shared: bool| {
        let parts = build.iter().enumerate().filter(|&(at, part)| is_shared(at) == shared && !part.is_empty());
        Vec::from_iter(parts.map(|(_, part)| part.as_str())).join(" · ")
    };
    let own = |build: &Vec<String>| Some(words(build, false)).filter(|own| !own.is_empty()).unwrap_or(build[0].clone());
    (builds.first().map(|build| words(build, true)).unwrap_or_default(), builds.iter().map(own).collect())
}
