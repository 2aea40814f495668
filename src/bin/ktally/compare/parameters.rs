//! Parameter lists and scans: the values that take the place of `{NAME}`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use anyhow::{Context, Result, ensure};

use super::args::ParameterFlags;

/// A value for each parameter, with its name.
#[derive(Clone, Debug, Default)]
pub(super) struct Setting(pub Vec<(String, String)>);

impl Setting {
    /// Every combination of values, with the first parameter changing fastest. Without parameters
    /// there is one, which is empty.
    pub fn all(flags: &ParameterFlags, most: usize) -> Result<Vec<Self>> {
        let mut parameters = Vec::new();
        for [name, values] in flags.parameter_list.as_chunks().0 {
            parameters.push((name.trim(), list(values)));
        }
        for [name, min, max] in flags.parameter_scan.as_chunks().0 {
            let step = flags.parameter_step_size.as_deref();
            parameters.push((name.trim(), scan(min, max, step, most + 1)?));
        }
        let mut settings = vec![Self::default()];
        for (name, values) in parameters {
            ensure!(
                settings[0].0.iter().all(|(other, _)| other != name),
                "the parameter '{name}' is given twice"
            );
            ensure!(
                settings.len() * values.len() <= most,
                "the parameters have more than {most} combinations; compare fewer at once"
            );
            let extended = values.iter().flat_map(|value| {
                let pair = [(name.to_owned(), value.clone())];
                (settings.iter()).map(move |setting| Self([&setting.0[..], &pair].concat()))
            });
            settings = extended.collect();
        }
        Ok(settings)
    }

    /// Replaces each `{NAME}` in one pass, so that a value is never taken for a name.
    pub fn fill(&self, template: &OsStr) -> OsString {
        let (mut rest, mut filled) = (template.as_bytes(), Vec::new());
        while !rest.is_empty() {
            let found = self.0.iter().find_map(|(name, value)| {
                let after = rest.strip_prefix(b"{")?.strip_prefix(name.as_bytes())?;
                Some((value.as_bytes(), after.strip_prefix(b"}")?))
            });
            let (piece, after) = found.unwrap_or(rest.split_at(1));
            filled.extend_from_slice(piece);
            rest = after;
        }
        OsString::from_vec(filled)
    }

    /// The filled template, followed by the values that it does not show.
    pub fn label(&self, template: &OsStr) -> OsString {
        let text = template.to_string_lossy();
        let unused = (self.0.iter()).filter(|(name, _)| !text.contains(&format!("{{{name}}}")));
        let unused: Vec<_> = unused.map(|(n, value)| format!("{n} = {value}")).collect();
        let mut label = self.fill(template);
        if !unused.is_empty() {
            label.push(format!(" ({})", unused.join(", ")));
        }
        label
    }
}

/// A backslash makes a comma, or another backslash, part of a value.
fn list(text: &str) -> Vec<String> {
    let (mut values, mut value) = (Vec::new(), String::new());
    let mut rest = text.chars().peekable();
    while let Some(c) = rest.next() {
        match c {
            ',' => values.push(std::mem::take(&mut value)),
            '\\' => value.push(rest.next_if(|next| ",\\".contains(*next)).unwrap_or(c)),
            _ => value.push(c),
        }
    }
    values.push(value);
    values
}

/// At most `most` numbers. They are counted in their last decimal place, so that no error adds up.
fn scan(min: &str, max: &str, step: Option<&str>, most: usize) -> Result<Vec<String>> {
    let parts = [min, max, step.unwrap_or("1")].map(str::trim);
    let parts = parts.map(|text| text.split_once('.').unwrap_or((text, "")));
    let decimals = parts.iter().fold(0, |most, part| part.1.len().max(most));
    let [min, max, stride] = parts.map(|(whole, fraction)| {
        let number = format!("{whole}{fraction:0<decimals$}").parse::<i64>();
        (number.ok().filter(|_| decimals < 19))
            .context("a scan takes numbers of at most 18 digits, such as 8 or 0.25")
    });
    let (min, max, stride) = (min?, max?, stride?);
    ensure!(
        decimals == 0 || step.is_some(),
        "a scan of fractions needs its step; add -D"
    );
    ensure!(
        min <= max && stride > 0,
        "a scan must run upwards: give the smaller number first, and a step above 0"
    );
    let one = 10_u64.pow(decimals as u32);
    let numbers = (min..=max).step_by(stride as usize).take(most);
    let text = |number: i64| {
        let (sign, size) = (if number < 0 { "-" } else { "" }, number.unsigned_abs());
        match decimals {
            0 => number.to_string(),
            _ => format!("{sign}{}.{:0decimals$}", size / one, size % one),
        }
    };
    Ok(numbers.map(text).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scans_are_exact() {
        let scanned = |min, max, step| scan(min, max, step, 9).ok().map(|all| all.join(" "));
        assert_eq!(scanned("-1", " 2", None).unwrap(), "-1 0 1 2");
        assert_eq!(scanned("0.1", "0.3", Some(".1")).unwrap(), "0.1 0.2 0.3");
        assert_eq!(
            scanned("-0.5", "1", Some("0.75")).unwrap(),
            "-0.50 0.25 1.00"
        );
        for (min, max, step) in [
            ("2", "1", None),
            ("0.5", "2", None),
            ("1", "2", Some("0")),
            ("a", "2", None),
        ] {
            assert_eq!(scanned(min, max, step), None, "{min} {max}");
        }
    }

    #[test]
    fn commas_can_be_escaped() {
        assert_eq!(list(r"a\,b,,c\d\\,e"), ["a,b", "", r"c\d\", "e"]);
    }

    #[test]
    fn a_value_is_not_filled_again() {
        let pairs = [("a", "{b}"), ("b", "2"), ("c", "3")];
        let setting = Setting(pairs.map(|(n, v)| (n.into(), v.into())).into());
        assert_eq!(setting.label("{a} {b} {d}".as_ref()), "{b} 2 {d} (c = 3)");
    }
}
