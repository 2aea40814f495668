//! The rows of `ktally stat -x,`.

/// Splits a line into fields and takes their quotes off.
pub fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut quoted = false;
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '"' if quoted && chars.next_if_eq(&'"').is_some() => field.push('"'),
            '"' => quoted = !quoted,
            ',' if !quoted => fields.push(std::mem::take(&mut field)),
            _ => field.push(c),
        }
    }
    fields.push(field);
    fields
}

#[derive(Debug)]
pub struct Row {
    /// The CPU or the thread, under `-A` and `--per-thread`.
    pub id: String,
    /// A number, `<not counted>` or `<not supported>`.
    pub value: String,
    pub event: String,
    pub cgroup: String,
    pub running_percent: f64,
}

impl Row {
    /// The value, with what was not counted as zero.
    #[track_caller]
    pub fn number(&self) -> f64 {
        match self.value.as_str() {
            "<not counted>" => 0.0,
            value => value
                .parse()
                .unwrap_or_else(|_| panic!("no count in {self:?}")),
        }
    }
}

/// Parses the output of a run with these options, which decide what columns it has.
pub fn rows(text: &str, options: &[String]) -> Vec<Row> {
    let has = |flags: &[&str]| options.iter().any(|word| flags.contains(&word.as_str()));
    let lines = text
        .lines()
        .filter(|l| !l.is_empty() && !l.starts_with('#'));
    let rows = lines.filter_map(|line| {
        let mut fields = fields(line).into_iter();
        let mut take = |present: bool| match present {
            true => fields.next().unwrap_or_else(|| panic!("short row: {line}")),
            false => String::new(),
        };
        let _time = take(has(&["-I"]));
        let id = take(has(&["-A", "--per-thread", "--per-socket"]));
        let _cpus = take(has(&["--per-socket"]));
        let (value, _unit, event) = (take(true), take(true), take(true));
        let cgroup = take(has(&["-G", "--for-each-cgroup", "--by"]));
        let (_noise, _running_time) = (take(has(&["-r"])), take(true));
        // A line without a value holds a further metric of the row before it.
        (!value.is_empty()).then(|| Row {
            id,
            value,
            event,
            cgroup,
            running_percent: take(true)
                .parse()
                .unwrap_or_else(|_| panic!("bad row: {line}")),
        })
    });
    rows.collect()
}
