//! The processes of a control plane on loopback.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Condvar, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tempfile::TempDir;

use super::api::{Api, HARNESS, token};
use super::wait_for;

const MOST_AT_ONCE: usize = 2;
/// Another process can take a port between our choosing it and a server's binding it.
const START_ATTEMPTS: usize = 5;
const SCHEDULER: &str = "kube-scheduler";

/// Flags for each component, beyond those that every lab has.
#[derive(Clone, Default)]
pub struct Flags {
    pub api_server: String,
    pub controllers: String,
    pub scheduler: String,
}

impl Flags {
    /// With one worker, an old ReplicaSet has marked its pod as terminating before the new one creates the next.
    /// Otherwise the scheduler may meet the new pod first, and still count the old one in a spread.
    pub fn for_rollouts() -> Self {
        Self { controllers: "--concurrent-replicaset-syncs=1".into(), ..Self::default() }
    }

    /// Opens these feature gates in every component.
    pub fn with_gates(gates: &[&str]) -> Self {
        let flag = format!("--feature-gates={}=true", gates.join("=true,"));
        Self { api_server: flag.clone(), controllers: flag.clone(), scheduler: flag }
    }
}

pub struct ControlPlane {
    pub api: Api,
    assets: &'static Path,
    flags: Flags,
    // Dropped in this order: the processes die before their files go and their slot is freed.
    processes: Vec<Process>,
    folder: TempDir,
    _slot: Slot,
}

impl ControlPlane {
    pub fn start(assets: &'static Path, flags: &Flags) -> Self {
        let mut failure = String::new();
        for _ in 0..START_ATTEMPTS {
            match Self::try_start(assets, flags) {
                Ok(plane) => return plane,
                Err(log) => failure = log,
            }
        }
        panic!("the control plane did not start: {failure}");
    }

    fn try_start(assets: &'static Path, flags: &Flags) -> Result<Self, String> {
        let slot = Slot::take();
        let folder = TempDir::with_prefix("placement-lab-").unwrap();
        let authority = write_keys(folder.path());
        let [client_port, peer_port, api_port] = free_ports();
        let api = Api::new(api_port, &authority);
        let mut plane =
            Self { api, assets, flags: flags.clone(), processes: Vec::new(), folder, _slot: slot };
        plane.write_configuration();

        let (store, peer) =
            (format!("http://127.0.0.1:{client_port}"), format!("http://127.0.0.1:{peer_port}"));
        plane.spawn(
            "etcd",
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --heartbeat-interval=10 --election-timeout=100
                 --listen-client-urls={store} --advertise-client-urls={store}
                 --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
            ),
        );
        // Without TaintNodesByCondition, a node is usable as soon as it is created.
        plane.spawn(
            "kube-apiserver",
            &format!(
                "--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
                 --secure-port={api_port} --tls-cert-file=server.crt --tls-private-key-file=server.key
                 --endpoint-reconciler-type=none --service-cluster-ip-range=127.200.0.0/16
                 --token-auth-file=tokens.csv --authorization-mode=RBAC --allow-privileged
                 --disable-admission-plugins=TaintNodesByCondition --enable-priority-and-fairness=false
                 --audit-policy-file=audit-policy.json --audit-log-path=audit.log
                 --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
                 --service-account-issuer=https://127.0.0.1 {}",
                flags.api_server
            ),
        );
        plane.wait_until_served("/readyz")?;
        // No kubelet sends heartbeats, so the grace periods must outlast any test.
        plane.spawn(
            "kube-controller-manager",
            &format!(
                "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000
                 --node-monitor-grace-period=1000h --node-startup-grace-period=1000h --flex-volume-plugin-dir=flex {}",
                flags.controllers
            ),
        );
        plane.restart_scheduler();
        plane.wait_until_served("/api/v1/namespaces/default/serviceaccounts/default")?;
        Ok(plane)
    }

    pub fn restart_scheduler(&mut self) {
        self.replace_scheduler(&format!(
            "--kubeconfig=kubeconfig --leader-elect=false --kube-api-qps=500 {}",
            self.flags.scheduler
        ));
    }

    /// Runs a scheduler with these flags alone, and a new log.
    pub fn replace_scheduler(&mut self, flags: &str) {
        self.stop_scheduler();
        self.spawn(SCHEDULER, &format!("--secure-port=0 {flags}"));
    }

    pub fn stop_scheduler(&mut self) {
        self.processes.retain(|process| process.name != SCHEDULER);
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A kubeconfig whose only context is this user's.
    pub fn kubeconfig(&self, user: &str, namespace: &str) -> String {
        let cluster = json!({"server": self.api.server, "certificate-authority": self.file("ca.crt")});
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token(user)}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user, "namespace": namespace}}],
        })
        .to_string()
    }

    fn write_configuration(&self) {
        let users =
            [(HARNESS, ",system:masters"), ("admin", ",system:masters"), ("viewer", ""), ("tenant", "")];
        let tokens = users.map(|(user, group)| format!("{},{user},{user}{group}\n", token(user))).concat();
        // A request is logged before it is served, so the log is whole once a client has exited.
        let audit_policy = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy",
            "omitStages": ["ResponseStarted", "ResponseComplete"],
            "rules": [{"level": "None", "users": [HARNESS, "system:apiserver"]}, {"level": "Metadata"}],
        });
        fs::write(self.file("tokens.csv"), tokens).unwrap();
        fs::write(self.file("audit-policy.json"), audit_policy.to_string()).unwrap();
        fs::write(self.file("kubeconfig"), self.kubeconfig(HARNESS, "default")).unwrap();
    }

    fn spawn(&mut self, name: &'static str, flags: &str) {
        let log = self.file(&format!("{name}.log"));
        let output = File::create(&log).unwrap();
        let child = Command::new(self.assets.join(name))
            .args(flags.split_whitespace())
            .current_dir(self.folder.path())
            .env_clear()
            .stdin(Stdio::null())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {name}: {error}"));
        self.processes.push(Process { name, child, log });
    }

    /// Fails, with the end of its log, as soon as any process has exited.
    fn wait_until_served(&mut self, path: &str) -> Result<(), String> {
        wait_for(path, || {
            let answer = self.api.get(path);
            match self.processes.iter_mut().find_map(Process::exit_report) {
                Some(log) => Ok(Err(log)),
                None => answer.map(|_| Ok(())),
            }
        })
    }
}

struct Process {
    name: &'static str,
    child: Child,
    log: PathBuf,
}

impl Process {
    /// The exit status and the end of the log, or `None` while the process runs.
    fn exit_report(&mut self) -> Option<String> {
        let status = self.child.try_wait().unwrap()?;
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        Some(format!(
            "{} ended with {status}:\n{}",
            self.name,
            lines[lines.len().saturating_sub(20)..].join("\n")
        ))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Held by each running control plane, so that no more than `MOST_AT_ONCE` run together.
struct Slot;

static SLOTS_TAKEN: Mutex<usize> = Mutex::new(0);
static SLOT_FREED: Condvar = Condvar::new();

impl Slot {
    fn take() -> Self {
        *SLOT_FREED.wait_while(SLOTS_TAKEN.lock().unwrap(), |taken| *taken == MOST_AT_ONCE).unwrap() += 1;
        Self
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *SLOTS_TAKEN.lock().unwrap() -= 1;
        SLOT_FREED.notify_one();
    }
}

fn free_ports<const N: usize>() -> [u16; N] {
    let held: [_; N] = std::array::from_fn(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    held.map(|listener| listener.local_addr().unwrap().port())
}

/// Writes the serving certificate and the ServiceAccount keys, and returns the authority's certificate.
fn write_keys(folder: &Path) -> String {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "lab authority");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let (server_key, accounts_key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    let server = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    for (name, pem) in [
        ("ca.crt", authority.pem()),
        ("server.crt", server.signed_by(&server_key, &authority).unwrap().pem()),
        ("server.key", server_key.serialize_pem()),
        ("accounts.key", accounts_key.serialize_pem()),
        ("accounts.pub", accounts_key.public_key_pem()),
    ] {
        fs::write(folder.join(name), pem).unwrap();
    }
    authority.pem()
}
