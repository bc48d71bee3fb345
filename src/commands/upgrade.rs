//! `plan-upgrade`, which plays an upgrade of the chosen nodes.

use super::{
    drain::chosen_nodes,
    driver::{self, Asked, Command},
    what_if,
};
use crate::{
    analysis::{
        drain::Pace,
        upgrade::{Upgrade, UpgradeQuestion},
    },
    cli::{Settings, UpgradeRequest},
    error::Result,
    findings::{Conclusion, Finding, Outcome},
    fixes::{self, UpgradeFixes},
    report::{Answer, UpgradeReport},
};

pub fn run(request: UpgradeRequest) -> Result<Outcome> {
    let mut source = super::drain::open(&request.source)?;
    let (cluster, _) = what_if::cluster(&mut source, &request.settings.what_if)?;
    let nodes = chosen_nodes(&cluster, &request.nodes, &Pace::AtOnce)?.unwrap_or_default();
    let question = UpgradeQuestion { nodes, options: request.options, arguments: request.question };
    driver::run(source, question, &request.settings)
}

impl Command for UpgradeQuestion {
    type Fixes = UpgradeFixes;

    fn search_fixes(&self, asked: &Asked<Upgrade>, _: &Settings) -> (UpgradeFixes, Vec<Finding>) {
        let fixes = fixes::for_upgrade(&asked.cluster, self, &asked.answer);
        let search = fixes::Fixes { found: Vec::new(), is_cut_short: fixes.is_cut_short };
        (fixes, Vec::from_iter(fixes::cut_short([("this upgrade".into(), &search)])))
    }

    fn report<'a>(
        &'a self,
        asked: &'a Asked<Upgrade>,
        fixes: &'a UpgradeFixes,
        conclusion: &'a Conclusion,
        settings: &'a Settings,
    ) -> impl Answer + 'a {
        let Asked { cluster, answer: found, .. } = asked;
        let (shell, failed_on) = (&settings.shell, &conclusion.failed_on);
        UpgradeReport { cluster, found, fixes, failed_on, shell, question: &self.arguments }
    }
}
