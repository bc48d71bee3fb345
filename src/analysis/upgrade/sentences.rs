//! Sentences about an upgrade's times and outages.

use super::{DownCause, Downtime, Seconds};
use crate::{analysis::audit::Stake, findings::Code};

/// `45s`, `12m`, `1h 10m`.
pub fn span(seconds: i64) -> String {
    let minutes = seconds.saturating_add(30) / 60;
    match (minutes / 60, minutes % 60) {
        _ if seconds < 120 => format!("{seconds}s"),
        (0, minutes) => format!("{minutes}m"),
        (hours, 0) => format!("{hours}h"),
        (hours, minutes) => format!("{hours}h {minutes}m"),
    }
}

impl std::fmt::Display for Seconds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (span(self.least), span(self.most)) {
            (least, most) if least == most => f.write_str(&least),
            (least, most) => write!(f, "{least} to {most}"),
        }
    }
}

pub fn waits_for_wave(workloads: &str) -> String {
    format!("a pod of {workloads} would be Pending until its wave's nodes are back")
}

impl Downtime {
    pub fn code(&self) -> Code {
        if self.cause == DownCause::JobFails { Code::JobFails } else { Code::Outage }
    }

    /// What follows the workload's name.
    pub fn predicate(&self) -> String {
        let (pods, time) = (self.ready_pods, self.seconds);
        let what = match self.cause {
            DownCause::Stranded => "stays down, because no new pod of it runs".into(),
            DownCause::JobFails => {
                return "fails, because the loss of its pod counts against its backoffLimit".into();
            }
            DownCause::Forced => format!("loses a pod past its budget, for {time}"),
            DownCause::AllAtOnce if pods == 1 => format!("is down for {time}: it has one pod"),
            DownCause::AllAtOnce => format!("may be down for {time}: one wave can take all {pods} pods"),
            DownCause::NotAwaited => {
                format!(
                    "may be down for {time}: it has no budget, and the next node goes before a new pod is ready"
                )
            }
            DownCause::Landing => {
                format!("may be down for {time}: it has no budget, and its pods may land in one later wave")
            }
        };
        match &self.stake {
            Stake::Webhook(name) => format!("{what}. Webhook {name} refuses requests meanwhile"),
            Stake::Exposed(name) => format!("{what}. Service {name} takes traffic from outside"),
            _ => what,
        }
    }
}
