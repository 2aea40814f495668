//! From words to steps.

use std::io;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

pub type Block = Arc<[Step]>;

#[derive(Debug)]
pub enum Step {
    Calls(u64),
    Write(usize),
    Touch(usize),
    Instructions(u64),
    Spin(u64),
    SpinUntil(PathBuf),
    Sleep(u64),
    Pin(usize),
    Realtime,
    Name(String),
    Mkdir(PathBuf),
    Rmdir(PathBuf),
    Join(PathBuf),
    JoinThread(PathBuf),
    Admit(PathBuf, String),
    Repeat(u64, Block),
    Thread(Block),
    Fork(Option<PathBuf>, Block),
    Wait,
    Exec(Vec<String>),
    Command(String, Vec<String>),
    Exit(i32),
    ExitThread,
    Raise(i32),
    Say(String),
    SayTid,
    Hear,
    Mkfifo(PathBuf),
    Signal(PathBuf),
    Await(PathBuf),
    Obey,
    Unshare(String),
    Mount(String, PathBuf),
    Bind(PathBuf, PathBuf),
    Unmount(PathBuf),
    User(u32, String),
    OpenFiles(u64),
    UnlimitMemlock,
}

pub fn steps(words: impl IntoIterator<Item = String>) -> io::Result<Block> {
    let mut words = Words(words.into_iter());
    let mut steps = Vec::new();
    while let Some(verb) = words.0.next() {
        steps.push(words.step(&verb)?);
    }
    Ok(steps.into())
}

struct Words<I>(I);

impl<I: Iterator<Item = String>> Words<I> {
    fn step(&mut self, verb: &str) -> io::Result<Step> {
        Ok(match verb {
            "calls" => Step::Calls(self.value()?),
            "write" => Step::Write(self.value()?),
            "touch" => Step::Touch(self.value()?),
            "instructions" => Step::Instructions(self.value()?),
            "spin" => Step::Spin(self.value()?),
            "spin-until" => Step::SpinUntil(self.value()?),
            "sleep" => Step::Sleep(self.value()?),
            "pin" => Step::Pin(self.value()?),
            "realtime" => Step::Realtime,
            "name" => Step::Name(self.value()?),
            "mkdir" => Step::Mkdir(self.value()?),
            "rmdir" => Step::Rmdir(self.value()?),
            "join" => Step::Join(self.value()?),
            "join-thread" => Step::JoinThread(self.value()?),
            "admit" => Step::Admit(self.value()?, self.value()?),
            "repeat" => Step::Repeat(self.value()?, steps(self.braced()?)?),
            "thread" => Step::Thread(steps(self.braced()?)?),
            "fork" => Step::Fork(None, steps(self.braced()?)?),
            "fork-into" => Step::Fork(Some(self.value()?), steps(self.braced()?)?),
            "wait" => Step::Wait,
            "exec" => Step::Exec(self.braced()?),
            "command" => Step::Command(self.value()?, self.0.by_ref().collect()),
            "exit" => Step::Exit(self.value()?),
            "exit-thread" => Step::ExitThread,
            "raise" => Step::Raise(self.value()?),
            "say" => Step::Say(self.value()?),
            "say-tid" => Step::SayTid,
            "hear" => Step::Hear,
            "mkfifo" => Step::Mkfifo(self.value()?),
            "signal" => Step::Signal(self.value()?),
            "await" => Step::Await(self.value()?),
            "obey" => Step::Obey,
            "unshare" => Step::Unshare(self.value()?),
            "mount" => Step::Mount(self.value()?, self.value()?),
            "bind" => Step::Bind(self.value()?, self.value()?),
            "unmount" => Step::Unmount(self.value()?),
            "user" => Step::User(self.value()?, self.value()?),
            "unlimit-memlock" => Step::UnlimitMemlock,
            "open-files" => Step::OpenFiles(self.value()?),
            _ => return Err(io::Error::other(format!("unknown step '{verb}'"))),
        })
    }

    fn value<T: FromStr>(&mut self) -> io::Result<T> {
        let word = self.0.next();
        let word = word.ok_or_else(|| io::Error::other("the last step is incomplete"))?;
        word.parse()
            .map_err(|_| io::Error::other(format!("bad value '{word}'")))
    }

    /// The words between `{` and its `}`.
    fn braced(&mut self) -> io::Result<Vec<String>> {
        if self.value::<String>()? != "{" {
            return Err(io::Error::other("expected '{'"));
        }
        let mut inside = Vec::new();
        let mut depth = 0;
        loop {
            let word: String = self.value()?;
            match word.as_str() {
                "}" if depth == 0 => return Ok(inside),
                "}" => depth -= 1,
                "{" => depth += 1,
                _ => {}
            }
            inside.push(word);
        }
    }
}
