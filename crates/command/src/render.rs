//! Outcomes as the blocks of a short document.

use contract::format::{bytes, count, duration, number};
use contract::reports::{Cell, Notice, Outcome, Purpose, Report, State, Sweep, WarningKind, settings_label};
use indexmap::IndexMap;
use results::devices::{CAVEAT, Grid};
use results::modules::{Column, Profile, Sort};
use results::sweep::{fate, first_visit_ms, speed};
use results::verdict::Card;
use results::{decision, first_answer, operators, quality, runs, table, verdict, workloads, works_on};

use crate::document::Block;
use crate::remedies;

/// How many operators are listed, unless `--top-k` says.
const USUAL_OPERATORS: u32 = 10;

/// `top_k` is how many modules and operators to list.
pub(crate) fn outcome(outcome: &Outcome, top_k: Option<u32>) -> Vec<Block> {
    match outcome {
        Outcome::Report(report) => {
            let title = format!("{}{}", report.model.label(), if report.simulated { ", SIMULATED" } else { "" });
            let head = [Block::Heading(title), Block::Line(runs::run_line(report))];
            let converted = report.model.converted.as_ref().map(|converted| Block::Line(converted.to_string()));
            let head =
                head.into_iter().chain(converted).chain(choice_of_device(report)).chain([Block::Facts(facts(report))]);
            let no_glue = (report.generation.is_none() && !report.parts.is_empty())
                .then(|| Block::Line(workloads::NO_GLUE.into()));
            let parts = workloads::parts(report)
                .filter(|_| !report.config.untimed)
                .map(Block::Table)
                .into_iter()
                .chain(no_glue);
            head.chain(parts)
                .chain(works_on_table("Works on".into(), report))
                .chain(texts(report))
                .chain(workloads::profiles(report).into_iter().flat_map(|(title, own)| {
                    title
                        .map(Block::Heading)
                        .into_iter()
                        .chain(modules(&own, top_k))
                        .chain(slowest_operators(&own, top_k))
                }))
                .collect()
        }
        Outcome::Sweep(sweep) => cells(sweep),
    }
}

/// On a machine with no GPU every run has it, so it is no warning.
fn choice_of_device(report: &Report) -> Option<Block> {
    report.warning(WarningKind::AutoCpu).map(|notice| Block::Line(notice.message().into()))
}

fn facts(report: &Report) -> Vec<(&'static str, String)> {
    let Report { latency_ms: latency, throughput, check, .. } = report;
    if let Some((low, high)) = report.latency_range_ms {
        let range = format!("{} to {}, most likely {}", duration(low), duration(high), duration(latency.mean));
        return vec![("Simulated time", range), ("Simulated memory", bytes(report.memory.estimated_bytes))];
    }
    let time = |ms: Option<f64>| ms.map_or("–".into(), duration);
    let samples = report.samples_ms.len() as u64;
    let runs = format!("{} sample{}", count(samples), if samples == 1 { "" } else { "s" });
    let reference = check.reference.filter(|_| check.reason.is_none()).map(|engine| format!("   [against {engine}]"));
    let why = check.reason.as_ref().map(|reason| format!(". {reason}")).unwrap_or_default();
    let cache = workloads::cache_share(report).map(|share| format!("   [{share}]")).unwrap_or_default();
    let mut facts = vec![
        ("Time (p50)", format!("{}   [p95: {}]", time(latency.p50), time(latency.p95))),
        ("Time (mean ± σ)", format!("{} ± {}", duration(latency.mean), time(latency.std_dev))),
        ("Range (min … max)", format!("{} … {}   [{runs}]", time(latency.min), time(latency.max))),
        ("Throughput", format!("{} {}", number(throughput.value), throughput.unit)),
        ("Memory", report.memory.measured_bytes.map_or("–".into(), bytes) + &cache),
        ("Build", format!("{}   [cache: {}]", bytes(report.build.file_bytes), report.cache.state)),
        ("Check", format!("{}{why}{}", check.status, reference.unwrap_or_default())),
    ];
    let own =
        workloads::figures(report).into_iter().map(|(title, figure, detail)| (title, format!("{figure}   [{detail}]")));
    facts.splice(..0, own);
    facts.retain(|(title, _)| !report.config.untimed || ["Build", "Check"].contains(title));
    let divergence = report.quality.as_ref().and_then(quality::divergence);
    facts.extend(divergence.map(|(nats, caption)| ("KL divergence", format!("{nats}   [{caption}]"))));
    facts.extend(
        report
            .quality
            .as_ref()
            .map(|found| ("Agreement", format!("{}   [{}]", found.figure(), quality::caption(found)))),
    );
    facts.extend(first_answer::summary(report).map(|summary| ("First answer", summary)));
    facts.extend(
        report.environment.ort.as_ref().map(|ort| ("ONNX Runtime", format!("{}   [{}]", ort.version, ort.file))),
    );
    facts.extend(report.placement.map(|placement| ("Placement", placement.to_string())));
    facts
}

fn works_on_table(title: String, report: &Report) -> Vec<Block> {
    if report.works_on.is_empty() {
        return Vec::new();
    }
    let rows = report.works_on.iter().map(|row| works_on::cells(report, row).map(Into::into).into());
    let table = [works_on::HEADER.map(Into::into).into()].into_iter().chain(rows).collect();
    vec![Block::Heading(title), Block::Table(table), Block::Line(works_on::note(report))]
}

fn texts(report: &Report) -> impl Iterator<Item = Block> {
    let blocks = |(title, text): (&str, String)| {
        Vec::from_iter(
            [Block::Heading(title.into())].into_iter().chain(text.trim().lines().map(|line| Block::Line(line.into()))),
        )
    };
    workloads::texts(report).into_iter().flat_map(blocks)
}

fn modules(report: &Report, top_k: Option<u32>) -> Vec<Block> {
    if report.modules.is_empty() {
        return Vec::new();
    }
    let profile = Profile::new(report.module_tree.clone(), &report.modules);
    let listed: Vec<usize> = match top_k {
        Some(most) => {
            let slowest = profile.rows(Some(Sort { column: Column::P50, ascending: false }), "", &Default::default());
            slowest.into_iter().take(most as usize).collect()
        }
        None => (0..profile.tree.modules.len()).filter(|&at| profile.result(at).is_some()).collect(),
    };
    let columns = [Column::P50, Column::P95, Column::Share, Column::Gflops];
    let row = |at: usize| {
        let result = profile.result(at)?;
        let status = result
            .error
            .clone()
            .map_or([result.check.status.to_string(), result.cache.state.to_string()], |why| [why, String::new()]);
        let cells =
            [result.path.clone()].into_iter().chain(columns.map(|column| column.text(&profile, at))).chain(status);
        Some(cells.map(Into::into).collect())
    };
    let header = ["Module".into()]
        .into_iter()
        .chain(columns.map(|column| column.to_string()))
        .chain(["Check", "Cache"].map(String::from));
    let rows = [header.map(Into::into).collect()].into_iter().chain(listed.into_iter().filter_map(row));
    let sum = profile.sums().first().map(|sum| {
        let parts = duration(sum.ms);
        let whole = duration(sum.whole_ms());
        Block::Line(format!(
            "The outermost sum to {parts}, of {whole} for the whole. {}",
            sum.explain(report.gpu_floor_ms)
        ))
    });
    [Block::Table(rows.collect())].into_iter().chain(sum).collect()
}

fn slowest_operators(report: &Report, top_k: Option<u32>) -> Vec<Block> {
    let findings = operators::findings(report, &[]);
    let starts = report.divergence.as_deref().into_iter().flat_map(operators::starts).map(|(text, _)| text);
    let lines = Vec::from_iter(starts.filter(|text| !findings.contains(text)));
    let table = report.operator_profile.as_ref().map(|profile| {
        let columns = [operators::Column::Time, operators::Column::Share, operators::Column::Gflops];
        let row = |at: usize| {
            let row = &report.operators[at];
            let texts = [row.name.clone(), row.op.clone(), row.device.to_string()];
            texts.into_iter().chain(columns.map(|column| column.text(row, profile.sum_ms))).map(Into::into).collect()
        };
        let header =
            ["Node", "Operator", "Device"].map(String::from).into_iter().chain(columns.map(|own| own.to_string()));
        let slowest = operators::sorted(&report.operators, operators::Column::Time).into_iter();
        let rows = slowest.take(top_k.unwrap_or(USUAL_OPERATORS) as usize).map(row);
        Block::Table([header.map(Into::into).collect()].into_iter().chain(rows).collect())
    });
    let sum = operators::sum_line(report).map(Block::Line);
    findings.into_iter().chain(lines).map(Block::Line).chain(table).chain(sum).collect()
}

/// What a cell is called in the table.
pub(crate) fn mark(sweep: &Sweep, at: usize) -> String {
    match ["A", "B"].get(at).filter(|_| sweep.purpose == Purpose::Compare) {
        Some(side) => side.to_string(),
        None => format!("#{}", at + 1),
    }
}

fn cells(sweep: &Sweep) -> Vec<Block> {
    let row = |(at, cell): (usize, &Cell)| {
        let report = cell.report.as_ref();
        // Two files may have one name.
        let file = report.filter(|_| cell.setting("file").is_some()).map(|report| report.model.label());
        let rest = settings_label(cell.settings.iter().filter(|(name, _)| name != "file"), "");
        let name = file.map_or(cell.label(), |file| format!("{file} {rest}"));
        let result = match cell.state {
            State::Failed(_) if !matches!(sweep.purpose, Purpose::FindBest { .. }) => "failed".into(),
            _ if sweep.purpose == Purpose::Compare => {
                report.map(|report| format!("check {}", report.check.status)).unwrap_or_default()
            }
            _ => fate(sweep, at),
        };
        let cells = [
            Some(mark(sweep, at)),
            Some(name.trim_end().into()),
            report.map(Report::where_it_ran),
            speed(sweep, at).map(|(ms, _)| duration(ms)),
            first_visit_ms(cell).map(duration),
            report.map(|report| bytes(report.build.file_bytes)),
            cell.quality().map(quality::with_divergence),
            Some(result),
        ];
        cells.map(table::Cell::from).into()
    };
    let header =
        ["", "Build", "Ran on", "Median", "First answer", "Size", "Agreement", "Result"].map(Into::into).into();
    let first = sweep.cells.iter().find_map(|cell| cell.report.as_ref());
    let data = first.map(|report| format!("{} · {}", report.shapes(), quality::data_line(report)));
    let is_sized = sweep
        .cells
        .iter()
        .filter_map(|cell| cell.report.as_ref())
        .all(|report| Some(report.shapes()) == first.map(Report::shapes));
    let mut blocks = vec![Block::Heading(sweep.model.label())];
    blocks.extend(decision::brief(sweep).into_iter().chain(data.filter(|_| is_sized)).map(Block::Line));
    blocks.extend(first.and_then(choice_of_device));
    blocks.extend(sweep.is_cancelled().then(|| {
        Block::Line(format!(
            "This is partial: it was stopped after {} of {} builds.",
            sweep.finished(),
            sweep.cells.len()
        ))
    }));
    blocks.push(Block::Table([header].into_iter().chain(sweep.cells.iter().enumerate().map(row)).collect()));
    let compared = verdict::card(sweep).filter(|_| sweep.purpose != Purpose::Compare || sweep.comparison().is_some());
    for Card { title, lines } in
        compared.into_iter().chain(decision::decisions(sweep).into_iter().map(|decision| decision.card))
    {
        blocks.extend([Block::Heading(title)].into_iter().chain(lines.into_iter().map(Block::Line)));
    }
    for (at, report) in works_on::cells_to_show(sweep) {
        blocks.extend(works_on_table(format!("{} works on", mark(sweep, at)), report));
    }
    blocks
}

pub(crate) fn devices(grid: &Grid) -> Vec<Block> {
    let mut blocks = vec![Block::Heading("Builds against devices".into()), Block::Line(grid.shared.clone())];
    blocks.extend([Block::Table(grid.table()), Block::Table(grid.legend()), Block::Heading("Median latency".into())]);
    let slowest = grid.runs.values().filter_map(|run| run.ms).fold(f64::MIN_POSITIVE, f64::max);
    let mut last = None;
    let bars = grid.runs.iter().map(|(&(build, device), run)| {
        let name = if last.replace(build) == Some(build) { "" } else { &grid.builds[build] };
        (name.into(), run.ms.unwrap_or(0.0) / slowest, format!("{}   {}", run.figure(), grid.devices[device].label))
    });
    blocks.extend([Block::Bars(bars.collect()), Block::Line(CAVEAT.into())]);
    blocks
}

/// Of an interleaved run, those on a single cell's noise are left out: the interval has that.
pub(crate) fn warnings(outcome: &Outcome) -> Vec<String> {
    let fallback =
        |report: &Report| report.fallback.as_ref().map(|reason| format!("{} {reason}", report.fallen_back_to()));
    let messages = |notices: &[Notice]| {
        Vec::from_iter(notices.iter().filter(|notice| !notice.is(WarningKind::AutoCpu)).map(remedies::of_warning))
    };
    let sweep = match outcome {
        Outcome::Report(report) => return fallback(report).into_iter().chain(messages(&report.warnings)).collect(),
        Outcome::Sweep(sweep) => sweep,
    };
    let noise = [WarningKind::Drift, WarningKind::Outliers, WarningKind::ShortWarmup, WarningKind::CoarseClock];
    let is_searched = matches!(sweep.purpose, Purpose::FindBest { .. });
    let matters = |(at, _): &(usize, &Cell)| !is_searched || sweep.recommendations().any(|best| best.cell == *at);
    let mut whose: IndexMap<String, Vec<String>> = IndexMap::new();
    for (at, report) in
        sweep.cells.iter().enumerate().filter(matters).filter_map(|(at, cell)| Some((at, cell.report.as_ref()?)))
    {
        let notices =
            Vec::from_iter(report.warnings.iter().filter(|notice| !noise.iter().any(|&kind| notice.is(kind))).cloned());
        for message in fallback(report).into_iter().chain(messages(&notices)) {
            whose.entry(message).or_default().push(mark(sweep, at));
        }
    }
    let of_cells = whose.into_iter().map(|(message, marks)| format!("{}: {message}", marks.join(", ")));
    messages(&sweep.warnings).into_iter().chain(of_cells).collect()
}
