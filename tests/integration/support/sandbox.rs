//! Runs the plugin where it can see none of the developer's clusters, credentials or proxies.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Once};
use std::time::Instant;
use std::{env, fmt, fs, thread};

use serde_json::Value;
use signal_hook::{consts::TERM_SIGNALS, flag};
use tempfile::{NamedTempFile, TempDir};

use super::{PATIENCE, POLL_INTERVAL};

pub(super) const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-placement");

/// A path as one word of a shell line.
pub fn quoted(path: impl AsRef<Path>) -> String {
    shlex::try_quote(path.as_ref().to_str().unwrap()).unwrap().into_owned()
}

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Has the programs that the tests start take Ctrl-C, though a script's background job ignores it.
///
/// A program inherits an ignored signal, but gets the default for one that its parent handles.
pub(super) fn reset_signals() {
    static RESET: Once = Once::new();
    RESET.call_once(|| {
        for &signal in TERM_SIGNALS {
            flag::register_conditional_default(signal, Arc::new(true.into())).unwrap();
        }
    });
}

/// An empty folder that is both home and working directory. `KUBECONFIG` names its file `kubeconfig`.
pub struct Sandbox {
    home: TempDir,
    kubectl_folder: Option<&'static Path>,
}

impl Sandbox {
    /// Has no kubeconfig, and needs no kubectl.
    pub fn offline() -> Self {
        Self { home: TempDir::new().unwrap(), kubectl_folder: None }
    }

    /// With the real kubectl on `PATH`. None if there is none, which has then been announced as a skip.
    pub fn with_real_kubectl() -> Option<Self> {
        super::assets::folder().map(Self::with_kubectl)
    }

    pub(super) fn with_kubectl(folder: &'static Path) -> Self {
        Self { home: TempDir::new().unwrap(), kubectl_folder: Some(folder) }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.file(name).parent().unwrap()).unwrap();
        fs::write(self.file(name), contents).unwrap();
    }

    /// Writes a kubeconfig whose context, `plain`, speaks HTTP without credentials.
    pub fn point_at(&self, server: std::net::SocketAddr) {
        let kubeconfig = serde_json::json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "plain",
            "clusters": [{"name": "plain", "cluster": {"server": format!("http://{server}")}}],
            "contexts": [{"name": "plain", "context": {"cluster": "plain"}}],
        });
        self.write("kubeconfig", kubeconfig.to_string());
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.file(name)).unwrap()
    }

    /// Runs the plugin, through the real kubectl in a lab. The arguments are split as a shell would.
    #[track_caller]
    pub fn placement(&self, arguments: &str) -> Run {
        let arguments = shlex::split(arguments).unwrap().into_iter();
        match self.kubectl_folder {
            Some(folder) => {
                self.run(folder.join("kubectl"), ["placement".to_owned()].into_iter().chain(arguments))
            }
            None => self.run(PLUGIN, arguments),
        }
    }

    /// Runs a line in `sh`, with the plugin first on `PATH`.
    #[track_caller]
    pub fn shell(&self, line: &str) -> Run {
        self.run("sh", ["-c".to_owned(), line.to_owned()])
    }

    #[track_caller]
    fn run(&self, program: impl AsRef<OsStr>, arguments: impl IntoIterator<Item = String>) -> Run {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let ours =
            [Path::new(PLUGIN).parent(), self.kubectl_folder].into_iter().flatten().map(Path::to_owned);
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let arguments: Vec<_> = arguments.into_iter().collect();
        let line = format!("{} {}", program.as_ref().display(), arguments.join(" "));
        reset_signals();
        // Starting from no variables drops KUBERNETES_SERVICE_HOST, proxies and colour settings alike.
        let mut child = Command::new(program)
            .args(arguments)
            .current_dir(self.home.path())
            .env_clear()
            .env("PATH", env::join_paths(ours.chain(env::split_paths(&inherited))).unwrap())
            .env("HOME", self.home.path())
            // The empty second file makes it no mistake that the first may be missing.
            .env("KUBECONFIG", env::join_paths([self.file("kubeconfig"), "/dev/null".into()]).unwrap())
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        let deadline = Instant::now() + PATIENCE;
        while child.try_wait().unwrap().is_none() {
            if Instant::now() > deadline {
                child.kill().unwrap();
            }
            thread::sleep(POLL_INTERVAL);
        }
        let code = child.wait().unwrap().code().unwrap_or_else(|| panic!("`{line}` hung or crashed"));
        let [stdout, stderr] = [stdout, stderr].map(|file| fs::read_to_string(file).unwrap());
        Run { line, code, stdout, stderr }
    }
}

/// A finished command. Its assertions chain, and show all of its output when they fail.
pub struct Run {
    line: String,
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit code {code} from {self}");
        self
    }

    /// Standard output has each phrase, however its lines are wrapped.
    #[track_caller]
    pub fn prints(self, phrases: &[&str]) -> Self {
        self.assert_phrases(&self.stdout, phrases);
        self
    }

    /// Standard error has each phrase, however its lines are wrapped.
    #[track_caller]
    pub fn complains(self, phrases: &[&str]) -> Self {
        self.assert_phrases(&self.stderr, phrases);
        self
    }

    /// The job could not be done: exit code 2, no report, and a message with each phrase.
    #[track_caller]
    pub fn gives_up(self, phrases: &[&str]) -> Self {
        assert!(self.stdout.is_empty(), "expected no report from {self}");
        self.exits(2).complains(phrases)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in the output of {self}"))
    }

    #[track_caller]
    fn assert_phrases(&self, stream: &str, phrases: &[&str]) {
        let unwrapped = stream.split_whitespace().collect::<Vec<_>>().join(" ");
        for phrase in phrases {
            assert!(unwrapped.contains(phrase), "expected {phrase:?} from {self}");
        }
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, code, stdout, stderr } = self;
        write!(f, "`{line}`, which exited {code}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
