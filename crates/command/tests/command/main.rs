mod exit;
mod reading;
mod resolve_files;

use command::{Colours, Invocation, Printed};

fn read(line: &str) -> Result<Invocation, Printed> {
    Invocation::read(&Vec::from_iter(line.split(' ').map(String::from)), None, Colours::default())
}
