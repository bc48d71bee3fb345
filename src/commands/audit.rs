//! `audit`, which reads the whole cluster even for one namespace, since pods of all namespaces compete for room.

use std::collections::BTreeMap;

use super::driver::{self, Asked, Command};
use super::subjects;
use crate::{
    analysis::{
        audit::{Audit, AuditQuestion},
        needs,
    },
    cli::{AuditRequest, Settings},
    error::Result,
    findings::{Conclusion, Finding, Outcome},
    fixes::{self, Fixes},
    report::{Answer, AuditReport},
    source::{Source, baseline},
};

pub fn run(request: AuditRequest) -> Result<Outcome> {
    let baseline = request.baseline.as_deref().map(baseline::of_audit).transpose()?.unwrap_or_default();
    let mut source = Source::open(&request.source)?;
    // With all pods read first, those in scope need no list of their own.
    driver::fetch(&mut source, needs::to_drain())?;
    let scope = subjects::scope(&mut source, &request.selection)?;
    let question = AuditQuestion { scope, baseline, gate: &request.settings.gate };
    driver::run(source, question, &request.settings)
}

impl Command for AuditQuestion<'_> {
    /// By the index of the issue.
    type Fixes = BTreeMap<usize, Fixes>;

    fn search_fixes(&self, asked: &Asked<Audit>, settings: &Settings) -> (Self::Fixes, Vec<Finding>) {
        let none = BTreeMap::new();
        let unfixed = report(self, asked, &none, settings);
        let shown = unfixed.shown_with_fixes(settings.view.format);
        fixes::for_audit(&asked.cluster, &asked.answer, &unfixed.issues, shown)
    }

    fn report<'a>(
        &'a self,
        asked: &'a Asked<Audit>,
        fixes: &'a Self::Fixes,
        _: &'a Conclusion,
        settings: &'a Settings,
    ) -> impl Answer + 'a {
        report(self, asked, fixes, settings)
    }
}

fn report<'a>(
    question: &'a AuditQuestion,
    asked: &'a Asked<Audit>,
    fixes: &'a BTreeMap<usize, Fixes>,
    settings: &'a Settings,
) -> AuditReport<'a> {
    let Asked { cluster, answer, .. } = asked;
    let issues = question.issues(cluster, answer);
    AuditReport {
        fixes,
        cluster,
        scope: &question.scope,
        workloads: &answer.workloads,
        issues,
        outlook: question.outlook(cluster, answer),
        shell: &settings.shell,
    }
}
