//! The command line. Each of a job's parameters is a flag because their table lists it, so the two cannot drift.

use clap::builder::{EnumValueParser, PossibleValue, PossibleValuesParser};
use clap::{Arg, ArgAction, Command, ValueEnum, value_parser};
use contract::settings::{Artifact, JOB_NAMES, PARAMETERS, Parameter};
use indexmap::IndexMap;
use strum::{Display, VariantArray};

#[derive(Clone, Copy, Debug, Default, PartialEq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
    Markdown,
}

impl ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        Self::VARIANTS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let value = PossibleValue::new(self.to_string());
        Some(if *self == Self::Markdown { value.alias("md") } else { value })
    }
}

/// What `winml perf` calls them.
const ALIASES: [(&str, &str); 3] = [("dtype", "precision"), ("batch", "batch-size"), ("ignore-cache", "no-use-cache")];
const SHORT: [(&str, char); 2] = [("model", 'm'), ("device", 'd')];

/// Flags of `winml perf` that mean nothing here, and why.
pub const FOREIGN: [(&str, &str); 1] = [("ep", "a browser has only wasm and WebGPU. Use --device cpu or --device gpu")];

/// `job` is a value of that parameter.
pub fn subcommand_of(job: &str) -> &str {
    if job == JOB_NAMES[0] { "perf" } else { job }
}

/// The subcommand that is a benchmark with no timing.
pub const CONVERT: &str = "convert";

/// For each of [`JOB_NAMES`].
const ABOUT: [&str; JOB_NAMES.len()] = [
    "Time a model, and check its outputs",
    "Time two models, or two settings of one, interleaved in one run",
    "Time every combination of the values of --vary.PARAMETER",
    "Find the build to ship",
    "Time a loop of tokens: the first, and those after it",
    "Time a sound through a model with a state, chunk by chunk",
];

/// `name` is the row's own, or one of its family.
fn parameter(name: &str, row: &Parameter) -> Arg {
    let default =
        Some(row.default_value()).filter(|value| !value.is_empty()).map(|value| format!("; default: {value}"));
    let values =
        if row.is_switch() { String::new() } else { format!(" [{}{}]", (row.values)(), default.unwrap_or_default()) };
    let flag = Arg::new(name.to_string()).long(name.to_string()).help(format!("{}{values}", row.help));
    let flag = flag.help_heading(row.group.to_string()).value_name(if row.is_switch() { "0|1" } else { "VALUE" });
    let flag = flag.short(SHORT.iter().find(|(own, _)| *own == name).map(|&(_, short)| short));
    let flag = flag.visible_aliases(ALIASES.iter().filter(|(own, _)| *own == name).map(|&(_, alias)| alias));
    match row.name {
        _ if row.is_switch() => flag.num_args(0..=1).require_equals(true).default_missing_value("1"),
        "model" => flag.action(ArgAction::Append),
        "simulate" => flag.num_args(0..=1).default_missing_value("auto"),
        _ => flag
            .allow_negative_numbers(true)
            .allow_hyphen_values(name.contains("value.") || ["image-mean", "prompt"].contains(&name)),
    }
}

/// The table's parameters, and those such as `--dim.height` that `arguments` hold, which no table could know.
pub fn parameters(arguments: &[String]) -> IndexMap<&str, &'static Parameter> {
    let mut rows = Vec::from_iter(PARAMETERS);
    rows.sort_by_key(|row| row.group);
    let typed = arguments.iter().filter_map(|argument| argument.strip_prefix("--")?.split('=').next());
    let typed =
        typed.filter_map(|name| Parameter::find(name).filter(|(_, own)| !own.is_empty()).map(|(row, _)| (name, row)));
    rows.into_iter().map(|row| (row.name, row)).chain(typed).collect()
}

fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

fn repeatable(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    option(name, value, help).action(ArgAction::Append)
}

fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).help(help).action(ArgAction::SetTrue)
}

fn format() -> Arg {
    option("format", "FORMAT", "What stdout gets")
        .short('f')
        .value_parser(EnumValueParser::<Format>::new())
        .ignore_case(true)
}

fn output() -> Arg {
    repeatable("output", "FILE", "Also write the outcome, as the ending says: .json, .csv or .md. Repeatable")
        .short('o')
}

fn port(help: &'static str) -> Arg {
    option("port", "PORT", help).value_parser(value_parser!(u16))
}

fn cache_dir() -> Arg {
    option("cache-dir", "FOLDER", "Where downloads and builds are kept, in place of the user's cache folder")
}

fn with_a_job(command: Command, arguments: &[String]) -> Command {
    let examples = "A file or a folder of examples, or a tokenizer or config file. Repeatable";
    let op_tracing = option("op-tracing", "LEVEL", "As --operators, at basic and detail alike").help_heading("Timing");
    let op_tracing = op_tracing.value_parser(["basic", "detail"]).num_args(0..=1).default_missing_value("basic");
    command
        .arg(Arg::new("models").value_name("MODEL").num_args(0..).help("As --model"))
        .args(parameters(arguments).into_iter().map(|(name, row)| parameter(name, row).hide(name != row.name)))
        .arg(repeatable("examples", "PATH", examples).visible_alias("input-data").help_heading("Examples"))
        .arg(op_tracing)
        .args(FOREIGN.map(|(name, _)| option(name, "VALUE", "").num_args(0..=1).default_missing_value("").hide(true)))
}

fn job(name: &str, about: &'static str, arguments: &[String]) -> Command {
    let own = [
        format(),
        output(),
        option("save", "PATH", "Write the build: for best, the winner. A path that ends in / is a folder"),
        option("save-as", "ARTIFACT", "What --save writes: model by default, and transformers for a folder")
            .value_parser(PossibleValuesParser::new(Artifact::VARIANTS.iter().map(Artifact::to_string)))
            .ignore_case(true),
        option("max-slowdown", "PERCENT", "For compare: fail if B takes more than so much longer than A, as in 5%")
            .allow_hyphen_values(true),
        option("top-k", "N", "With --module or --operators: list only the N slowest")
            .value_parser(value_parser!(u32).range(1..)),
        option("timeout", "SECONDS", "Give up on a browser after so long")
            .value_parser(value_parser!(u32).range(1..=2_000_000)),
        switch("quiet", "Show no progress").short('q'),
        cache_dir(),
    ];
    let of_browsers = [
        option(
            "browser",
            "NAME",
            "chrome, chromium, edge, firefox, or a program's path. The first that is installed, by default",
        ),
        repeatable("browser-arg", "ARGUMENT", "Passed to the browser. Repeatable").allow_hyphen_values(true),
        switch("headed", "Show the browser's window, which some systems need for a GPU"),
        repeatable("webdriver", "URL", "Run on a W3C WebDriver endpoint instead. Repeatable"),
        repeatable("capabilities", "JSON", "The session's alwaysMatch: one for all endpoints, or one for each in turn"),
        option("site-url", "URL", "The address at which a remote browser reaches --port"),
        port("The loopback port of the site. Any free one, by default"),
    ];
    let command = Command::new(subcommand_of(name).to_string()).about(about).args(own);
    with_a_job(command, arguments).args(of_browsers.map(|flag| flag.help_heading("Browsers")))
}

pub fn command(arguments: &[String]) -> Command {
    let serve = Command::new("serve")
        .about("Serve the page, with a model open if one is named")
        .arg(port("8080, or else any free one"));
    let reports = Arg::new("models").value_name("FILE").num_args(1..).required(true).help("An outcome's JSON");
    let report = Command::new("report").about("Show saved outcomes: several make a table of builds against devices");
    let cache = Command::new("cache")
        .about("List or clear the downloads and builds that are kept")
        .subcommand_required(true)
        .subcommands([
            Command::new("list").about("List them, by model").args([format(), cache_dir()]),
            Command::new("clear").about("Delete them all").arg(cache_dir()),
        ]);
    Command::new("onnx-workbench")
        .bin_name("onnx-workbench")
        .version(env!("CARGO_PKG_VERSION"))
        .about("How fast an ONNX model runs in a browser, whether it is still right, and which build to ship")
        .after_help("Exit codes: 0; 1 if a gate or a check failed; 2 for bad usage or input; 3 if the browser or the run failed.")
        .no_binary_name(true)
        .args_override_self(true)
        .arg_required_else_help(true)
        .subcommand_required(true)
        .subcommands(JOB_NAMES.into_iter().zip(ABOUT).map(|(name, about)| job(name, about, arguments)))
        .subcommand(job(CONVERT, "Build a checkpoint or an ONNX file, check it and save it, with no timing", arguments))
        .subcommands([report.args([reports, format(), output()]), with_a_job(serve, arguments), cache])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_covers_every_flag() {
        command(&["--dim.a".into(), "--dim.NAME".into()]).debug_assert();
        let manual = include_str!("../../../docs/reference.md");
        for flag in job("best", "", &[]).get_arguments().filter(|flag| !flag.is_hide_set()).filter_map(Arg::get_long) {
            let name = flag.trim_end_matches("NAME");
            assert!([format!("`{name}"), format!("`--{name}")].iter().any(|form| manual.contains(form)), "{flag}");
        }
    }
}
