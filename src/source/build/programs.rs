//! Finds and runs `helm`, `kustomize` and `git`. A build is confined for a repository, and else as the user would run it.

use std::{
    env,
    ffi::{OsStr, OsString},
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::{
        OnceLock,
        mpsc::{self, Receiver},
    },
    thread,
    time::{Duration, Instant},
};

use super::{Complaint, Failure, fetch::Fetcher};
use crate::source::{Boundary, interrupt, manifests::MAX_FILE_BYTES};

/// For one confined build. A template can loop for ever.
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// How often a wait looks for Ctrl-C.
const POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Helm,
    Kustomize,
    Git,
}

#[derive(Default)]
pub struct Programs {
    pub boundary: Boundary,
    pub fetcher: Fetcher,
    /// The flags that tell Helm which version and APIs the cluster has.
    pub capabilities: Vec<String>,
    /// By tool, once it has been looked for.
    found: [OnceLock<Result<PathBuf, Failure>>; 3],
}

/// One run of a builder.
#[derive(Default)]
pub struct Call<'a> {
    /// For kustomize, those after its subcommand.
    pub arguments: Vec<OsString>,
    pub input: &'a str,
    /// A temporary folder that the builder may read, beside the repository.
    pub scratch: Option<&'a Path>,
}

impl Call<'_> {
    pub fn of(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self {
            arguments: arguments.into_iter().map(|word| word.as_ref().into()).collect(),
            ..Self::default()
        }
    }
}

fn is_kubectl(program: &Path) -> bool {
    program.file_stem().is_some_and(|name| name == "kubectl")
}

impl Programs {
    pub fn within(boundary: Boundary, fetcher: Fetcher, capabilities: Vec<String>) -> Self {
        Self { boundary, fetcher, capabilities, found: Default::default() }
    }

    /// Returns what the builder prints.
    pub fn run(&self, tool: Tool, mut call: Call) -> Result<Vec<u8>, Failure> {
        let program = self.found[tool as usize].get_or_init(|| self.find(tool)).clone()?;
        if tool == Tool::Kustomize {
            call.arguments.insert(0, if is_kubectl(&program) { "kustomize" } else { "build" }.into());
        }
        self.outcome(self.output(&program, &call), call.scratch)
    }

    /// For a program that needs the network or `.git`. It must be given nothing of the repository to run.
    pub fn run_unconfined(&self, tool: Tool, prepare: impl FnOnce(&mut Command)) -> Result<Vec<u8>, Failure> {
        let mut command = piped(&self.found[tool as usize].get_or_init(|| self.find(tool)).clone()?);
        prepare(&mut command);
        self.outcome(command.spawn().and_then(|child| finish(child, "", Some(TIME_LIMIT))), None)
    }

    fn outcome(&self, output: io::Result<Output>, scratch: Option<&Path>) -> Result<Vec<u8>, Failure> {
        let output = output.map_err(Failure::broken)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = scratch
            .into_iter()
            .fold(Complaint::new(String::from_utf8_lossy(&output.stderr)), Complaint::without);
        let folders = self.boundary.fetched().into_iter().chain(self.boundary.root());
        Err(Failure::Broken(folders.fold(said, Complaint::relative_to)))
    }

    fn find(&self, tool: Tool) -> Result<PathBuf, Failure> {
        let is_confined = self.boundary.root().is_some();
        let (names, missing, unusable): (Vec<OsString>, _, _) = match tool {
            // As a Helm plugin, the program uses the Helm that called it.
            Tool::Helm => (
                vec![env::var_os("HELM_BIN").unwrap_or("helm".into())],
                Failure::unavailable("Helm is not installed", "put helm on PATH"),
                "the helm on PATH is in the repository, or cannot start without other files",
            ),
            // `-k` predicts `kubectl apply -k`, and so prefers the kustomize that is built into kubectl.
            Tool::Kustomize => (
                if is_confined { ["kustomize", "kubectl"] } else { ["kubectl", "kustomize"] }
                    .map(Into::into)
                    .into(),
                Failure::unavailable("kustomize is not installed", "put kustomize or kubectl on PATH"),
                "the kustomize on PATH is in the repository, or cannot start without other files",
            ),
            Tool::Git => (
                vec!["git".into()],
                Failure::unavailable("git is not installed", "put git on PATH"),
                "the git on PATH is in the repository",
            ),
        };
        let installed: Vec<_> = names.iter().flat_map(which::which_all).flatten().collect();
        if installed.is_empty() {
            return Err(missing);
        }
        let starts_confined = |program: &PathBuf| {
            let version = Call::of(["version"].into_iter().chain(is_kubectl(program).then_some("--client")));
            // The repository may hold the program, or a link to some other one.
            !program.ancestors().take(2).any(|path| self.boundary.contains(path))
                && (tool == Tool::Git
                    || self.output(program, &version).is_ok_and(|output| output.status.success()))
        };
        let mut absolute = installed.into_iter().flat_map(std::path::absolute);
        absolute.find(|program| !is_confined || starts_confined(program)).ok_or(Failure::unavailable(
            unusable,
            "put the program itself on PATH, not a shim or a snap, in a folder outside the repository",
        ))
    }

    fn output(&self, program: &Path, call: &Call) -> io::Result<Output> {
        let mut command = piped(program);
        command.args(&call.arguments);
        let Some(root) = self.boundary.root() else { return finish(command.spawn()?, call.input, None) };
        // Without PATH a builder finds no git, and without the other variables no credentials and no plugins.
        command.env_clear().envs(env::var_os("SystemRoot").map(|folder| ("SystemRoot", folder)));
        // A version manager reads the working folder's settings, which could name a program of the repository.
        command.current_dir(root.parent().unwrap_or(root));
        #[cfg(target_os = "linux")]
        let child = super::confine::spawn(
            &mut command,
            root,
            &Vec::from_iter(call.scratch.into_iter().chain(self.boundary.fetched())),
        )?;
        #[cfg(not(target_os = "linux"))]
        let child = command.spawn()?;
        finish(child, call.input, Some(TIME_LIMIT))
    }
}

fn piped(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Waits for a builder, and ends it if it runs too long, prints too much, or the user stops the run.
fn finish(mut child: Child, input: &str, time_limit: Option<Duration>) -> io::Result<Output> {
    let (stdin, input, started) = (child.stdin.take(), input.to_owned(), Instant::now());
    // A builder that fails early leaves its input unread, and its own error says why.
    thread::spawn(move || stdin.map(|mut pipe| pipe.write_all(input.as_bytes())));
    let wait = |stream: Receiver<io::Result<Vec<u8>>>| loop {
        if let Ok(bytes) = stream.recv_timeout(POLL) {
            return bytes;
        } else if interrupt::is_requested() {
            return Err(ErrorKind::Interrupted.into());
        } else if let Some(limit) = time_limit.filter(|limit| started.elapsed() > *limit) {
            return Err(io::Error::other(format!("it did not finish within {} seconds", limit.as_secs())));
        }
    };
    let (stdout, stderr) = (read_aside(child.stdout.take()), read_aside(child.stderr.take()));
    let printed = wait(stdout).and_then(|stdout| Ok((stdout, wait(stderr)?)));
    if printed.is_err() {
        child.kill()?;
    }
    let (status, (stdout, stderr)) = (child.wait()?, printed?);
    Ok(Output { status, stdout, stderr })
}

fn read_aside(pipe: Option<impl Read + Send + 'static>) -> Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::channel();
    let read = move || {
        let mut bytes = Vec::new();
        if pipe.ok_or(ErrorKind::BrokenPipe)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64
            > MAX_FILE_BYTES
        {
            return Err(io::Error::other(format!("it prints more than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        Ok(bytes)
    };
    thread::spawn(move || sender.send(read()));
    receiver
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn shell(line: &str) -> Child {
        piped(Path::new("sh")).args(["-c", line]).spawn().unwrap()
    }

    #[test]
    fn a_builder_that_hangs_or_floods_is_ended() {
        let hung = finish(shell("exec sleep 600"), "", Some(Duration::ZERO)).unwrap_err();
        assert_eq!(hung.to_string(), "it did not finish within 0 seconds");
        assert_eq!(
            finish(shell("exec yes"), "", None).unwrap_err().to_string(),
            "it prints more than 64 MiB"
        );
    }
}
