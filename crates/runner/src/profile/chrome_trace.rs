//! Reads what ONNX Runtime's profiler prints: a Chrome trace, with an event on each line.

use std::collections::HashMap;

use serde::Deserialize;

use super::{Kernel, Output};

#[derive(Deserialize)]
struct Event {
    cat: String,
    name: String,
    /// In microseconds.
    ts: f64,
    dur: f64,
    args: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    op_name: String,
    provider: String,
    output_type_shape: Vec<HashMap<String, Vec<usize>>>,
}

/// The kernels, in the order that they first ended. One on the GPU has the time of its shaders, and not that of
/// dispatching them.
pub fn of_chrome_trace<'a>(lines: impl IntoIterator<Item = &'a str>) -> Vec<Kernel> {
    let mut kernels = Vec::<Kernel>::new();
    let mut places = HashMap::new();
    let mut runs = 0;
    let mut ended = Vec::<(f64, f64)>::new();
    let mut shaders = HashMap::<_, Vec<f64>>::new();
    let events = lines.into_iter().filter_map(|line| serde_json::from_str(line.trim().trim_end_matches(',')).ok());
    for Event { cat, name, ts, dur, args } in events {
        if let Some(node) = name.strip_suffix("_kernel_time").filter(|_| cat == "Node") {
            // The nodes of a subgraph end before the node that holds them, whose time includes theirs.
            let holds_others = ["If", "Loop", "Scan"].contains(&args.op_name.as_str());
            let first_inside = if holds_others { ended.partition_point(|&(start, _)| start < ts) } else { ended.len() };
            let inside: f64 = ended.drain(first_inside..).map(|(_, dur)| dur).sum();
            ended.push((ts, dur));
            let at = *places.entry((node.to_string(), args.op_name.clone())).or_insert(kernels.len());
            if at == kernels.len() {
                kernels.push(kernel(node, args));
            }
            kernels[at].ms.resize(runs + 1, 0.0);
            kernels[at].ms[runs] += (dur - inside).max(0.0) / 1000.0;
        } else if let (true, [_program, op, node]) = (cat == "Api", &Vec::from_iter(name.rsplitn(3, '&'))[..]) {
            shaders.entry((node.to_string(), op.to_string())).or_default().push(dur / 1000.0);
        } else if name == "model_run" {
            runs += 1;
            ended.clear();
        }
    }
    for kernel in &mut kernels {
        kernel.ms.resize(runs, 0.0);
        if kernel.on_gpu && !kernel.is_copy() {
            let own = shaders.get(&(kernel.name.clone(), kernel.op.clone())).map_or(&[][..], Vec::as_slice);
            let of_run =
                |run: usize| own[own.len() * run / runs..own.len() * (run + 1) / runs].iter().sum::<f64>().abs();
            kernel.ms = if shaders.is_empty() { Vec::new() } else { (0..runs).map(of_run).collect() };
        }
    }
    (0..runs).for_each(|run| discount_waits(&mut kernels, run));
    kernels
}

fn kernel(name: &str, Arguments { op_name, provider, output_type_shape }: Arguments) -> Kernel {
    let first = output_type_shape.into_iter().flatten().next();
    let output = first.map(|(dtype, shape)| Output { shape, is_float: dtype.contains("float") || dtype == "double" });
    Kernel { name: name.into(), op: op_name, on_gpu: !provider.starts_with("CPU"), ms: Vec::new(), output }
}

/// A copy from the GPU waits for the shaders before it, whose time is theirs.
fn discount_waits(kernels: &mut [Kernel], run: usize) {
    let mut queued_ms = 0.0;
    for kernel in kernels {
        let is_shader = kernel.on_gpu && !kernel.is_copy();
        match kernel.ms.get_mut(run) {
            Some(ms) if kernel.op == "MemcpyToHost" => *ms = (*ms - std::mem::take(&mut queued_ms)).max(0.0),
            Some(ms) if is_shader => queued_ms += *ms,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(name: &str, op: &str, provider: &str, ts: u32, dur: u32) -> String {
        let args = format!(r#"{{"op_name":"{op}","provider":"{provider}","output_type_shape":[{{"int64":[2]}}]}}"#);
        format!(r#"{{"cat" : "Node","name":"{name}_kernel_time","ts":{ts},"dur":{dur},"args":{args}}},"#)
    }

    fn other(cat: &str, name: &str, dur: u32) -> String {
        format!(r#"{{"cat":"{cat}","name":"{name}","ts":0,"dur":{dur},"args":{{}}}}"#)
    }

    fn times(lines: &[String]) -> Vec<(String, Vec<f64>)> {
        of_chrome_trace(lines.iter().map(String::as_str)).into_iter().map(|kernel| (kernel.name, kernel.ms)).collect()
    }

    #[test]
    fn a_loop_has_only_the_time_that_its_body_does_not() {
        let lines = [
            "[".into(),
            node("before", "Abs", "CPU", 0, 1000),
            node("body", "Add", "CPU", 1100, 2000),
            node("body", "Add", "CPU", 3200, 3000),
            node("loop", "Loop", "CPU", 1050, 5500),
            other("Session", "model_run", 7000),
        ];
        assert_eq!(
            times(&lines),
            [("before".into(), vec![1.0]), ("body".into(), vec![5.0]), ("loop".into(), vec![0.5])]
        );
    }

    #[test]
    fn a_node_on_the_gpu_has_its_shaders_time_and_a_copy_has_none_of_that() {
        let run = [
            node("a&b", "MatMul", "WebGpu", 0, 50),
            node("back", "MemcpyToHost", "WebGpu", 60, 9000),
            other("Session", "model_run", 9100),
        ];
        let shaders = [3000, 1000, 5000, 2000].map(|dur| other("Api", "a&b&MatMul&Program", dur));
        let expected = [("a&b".into(), vec![4.0, 7.0]), ("back".into(), vec![5.0, 2.0])];
        assert_eq!(times(&[&run[..], &run, &shaders].concat()), expected);
        assert!(times(&run)[0].1.is_empty(), "with no timestamps, dispatching is no shader's time");
    }
}
