//! The rows, in groups that each have one table.

mod instructions;
mod load;
mod redis;
mod startup;
mod switch;
mod wide;

use crate::bench::Bench;

pub struct Group {
    pub name: &'static str,
    pub run: fn(&Bench),
}

pub const GROUPS: [Group; 5] = [
    group("switch", switch::run),
    group("instructions", instructions::run),
    group("startup", startup::run),
    group("wide", wide::run),
    group("load", load::run),
];

const fn group(name: &'static str, run: fn(&Bench)) -> Group {
    Group { name, run }
}
