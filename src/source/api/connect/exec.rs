//! Runs a credential plugin.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde_json::{Value, json};

use super::credentials::{Credential, bearer};
use super::kubeconfig::text;
use super::{CHECK_KUBECONFIG, Environment, Target, kuberc, tls};
use crate::source::api::{ApiError, ConnectionFlags};
use crate::source::spinner;

const V1: &str = "client.authentication.k8s.io/v1";
const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";
/// For a person at a terminal to log in.
const ATTENDED_TIMEOUT: Duration = Duration::from_secs(300);
const UNATTENDED_TIMEOUT: Duration = Duration::from_secs(30);
/// For the last of stderr, which a daemon that the plugin started may keep open.
const STDERR_GRACE: Duration = Duration::from_millis(500);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const LOG_IN: &str = "log in with it again; `kubectl version` runs it in the same way";

pub(super) struct Plugin {
    command: String,
    config: ExecConfig,
    /// KUBERNETES_EXEC_INFO.
    request: Value,
    is_interactive: bool,
    is_completing: bool,
    timeout: Duration,
}

impl Plugin {
    pub fn new(
        config: &ExecConfig,
        target: &Target,
        flags: &ConnectionFlags,
        env: &Environment,
    ) -> Result<Self, ApiError> {
        let invalid =
            |what| ApiError::config(format!("the kubeconfig's exec section {what}"), CHECK_KUBECONFIG);
        let command = config.command.clone().ok_or_else(|| invalid("has no command"))?;
        let version = config.api_version.as_deref().filter(|version| [V1, V1BETA1].contains(version));
        let version = version
            .ok_or_else(|| invalid("needs the apiVersion client.authentication.k8s.io/v1 or v1beta1"))?;
        kuberc::check_plugin(&command, flags, env)?;

        let has_terminal = !env.is_completing && io::stdin().is_terminal();
        let is_interactive = match config.interactive_mode {
            None if version == V1 => return Err(invalid("has no interactiveMode")),
            Some(ExecInteractiveMode::Never) => false,
            Some(ExecInteractiveMode::Always) if !has_terminal => {
                return Err(ApiError::credentials(
                    format!(
                        "the credential plugin {command} has to prompt, and standard input is not a terminal"
                    ),
                    "run this in a terminal, or set the plugin's interactiveMode to IfAvailable",
                ));
            }
            _ => has_terminal,
        };
        // A plugin that does not prompt may still wait for a login in the browser.
        let usual = if io::stderr().is_terminal() { ATTENDED_TIMEOUT } else { UNATTENDED_TIMEOUT };
        let timeout = flags.request_timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(usual);
        let timeout = if is_interactive { timeout.max(ATTENDED_TIMEOUT) } else { timeout };

        let mut request =
            json!({"kind": "ExecCredential", "apiVersion": version, "spec": {"interactive": is_interactive}});
        if config.provide_cluster_info {
            request["spec"]["cluster"] = cluster_info(target)?;
        }
        Ok(Self {
            command,
            config: config.clone(),
            request,
            is_interactive,
            is_completing: env.is_completing,
            timeout,
        })
    }

    pub fn run(&self) -> Result<Credential, ApiError> {
        let (status, output) = spinner::pause(|| {
            let mut child = self.start()?;
            wait(&mut child, self.timeout).ok_or_else(|| {
                let _ = child.kill().and_then(|()| child.wait());
                self.failure(
                    format!("did not finish within {:?}", self.timeout),
                    "run it by hand to see what it waits for, or allow more time with --request-timeout",
                )
            })
        })?;
        if !status.success() {
            return Err(self.failure(format!("failed ({status})"), LOG_IN));
        }
        self.decode(&output)
    }

    fn start(&self) -> Result<Child, ApiError> {
        let mut command = Command::new(&self.command);
        command.args(self.config.args.iter().flatten());
        for variable in self.config.env.iter().flatten() {
            let field = |name| variable.get(name).map_or("", String::as_str);
            command.env(field("name"), field("value"));
        }
        command.env("KUBERNETES_EXEC_INFO", self.request.to_string());
        command
            .stdin(if self.is_interactive { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped());
        if self.is_completing {
            command.stderr(Stdio::null());
            // In the background, it cannot take keys from /dev/tty either.
            #[cfg(unix)]
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
        } else if !io::stderr().is_terminal() {
            // Relayed, so that what a hung plugin leaves behind cannot keep the caller's pipe open.
            command.stderr(Stdio::piped());
        }
        command.spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                let hint = self.config.install_hint.as_deref();
                self.failure(
                    "was not found",
                    hint.unwrap_or("install it, or correct the kubeconfig's command"),
                )
            }
            _ => self.failure(format!("did not start: {error}"), CHECK_KUBECONFIG),
        })
    }

    /// No message quotes the output, which is where tokens go.
    fn decode(&self, output: &[u8]) -> Result<Credential, ApiError> {
        let answer = serde_json::from_slice(output).or_else(|_| serde_yaml::from_slice::<Value>(output));
        let answer = answer.ok().filter(|answer| answer["status"].is_object());
        let answer = answer.ok_or_else(|| self.failure("did not print an ExecCredential", LOG_IN))?;
        if answer["apiVersion"] != self.request["apiVersion"] {
            let hint = "update the plugin, or the apiVersion of the kubeconfig's exec section";
            return Err(self.failure(format!("did not answer in {}", self.request["apiVersion"]), hint));
        }
        let field = |name: &str| text(&answer["status"][name]);
        let identity = match (field("clientCertificateData"), field("clientKeyData")) {
            (Some(chain), Some(key)) => Some(tls::identity(chain.as_bytes(), key.as_bytes())?),
            (None, None) if field("token").is_some() => None,
            _ => return Err(self.failure("gave neither a token nor a certificate with its key", LOG_IN)),
        };
        let expires = field("expirationTimestamp").map(str::parse).transpose();
        let expires = expires.map_err(|_| self.failure("gave an invalid expirationTimestamp", LOG_IN))?;
        Ok(Credential { authorization: field("token").map(bearer).transpose()?, identity, expires })
    }

    fn failure(&self, what: impl Display, hint: &str) -> ApiError {
        ApiError::credentials(format!("the credential plugin {} {what}", self.command), hint)
    }
}

/// The exit status and standard output, unless time runs out.
fn wait(child: &mut Child, timeout: Duration) -> Option<(ExitStatus, Vec<u8>)> {
    let started = Instant::now();
    let (stdout, stderr) = (child.stdout.take()?, child.stderr.take());
    let ((send_output, output), (send_relayed, relayed)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes);
        send_output.send(bytes)
    });
    thread::spawn(move || send_relayed.send(stderr.map(|mut pipe| io::copy(&mut pipe, &mut io::stderr()))));
    let output = output.recv_timeout(timeout).ok()?;
    while started.elapsed() < timeout {
        if let Some(status) = child.try_wait().ok()? {
            let _ = relayed.recv_timeout(STDERR_GRACE);
            return Some((status, output));
        }
        thread::sleep(Duration::from_millis(1));
    }
    None
}

fn cluster_info(Target { cluster, exec_extension, .. }: &Target) -> Result<Value, ApiError> {
    let mut info = json!({
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": tls::authority(cluster)?.map(|pem| BASE64_STANDARD.encode(pem)),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    });
    if let Some(fields) = info.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != false);
    }
    info["config"] = exec_extension.clone();
    Ok(info)
}
