use super::{request::width, *};
use crate::{
    error::Result,
    findings::{Code, Severity},
    model::Kind,
    source::Location,
};

fn check(line: &str) -> Result<Request> {
    parse(["kubectl-placement"].into_iter().chain(line.split(' '))).unwrap().check()
}

fn explain(line: &str) -> ExplainRequest {
    match check(line).unwrap() {
        Request::Explain(request) => *request,
        _ => panic!("{line} asks for something else"),
    }
}

#[test]
fn flags_count_on_both_sides_of_the_subcommand() {
    let request = explain("-n snapshot --snapshot a -o yaml explain --snapshot b -o json");
    assert!(
        matches!(request.source.location, Location::Files(files) if files == ["a", "b"].map(PathBuf::from))
    );
    assert_eq!(request.source.namespace.as_deref(), Some("snapshot"));
    assert!(matches!(request.settings.view.format, Format::Json));
}

#[test]
fn subjects_are_named_as_with_kubectl() {
    for (words, want) in [
        ("web-0", vec![(Kind::Pod, "web-0")]),
        ("job", vec![(Kind::Pod, "job")]),
        ("sts a b", vec![(Kind::StatefulSet, "a"), (Kind::StatefulSet, "b")]),
        (
            "Deployment.apps/a cronjobs/b c",
            vec![(Kind::Deployment, "a"), (Kind::CronJob, "b"), (Kind::Pod, "c")],
        ),
    ] {
        let subjects = explain(&format!("explain {words}")).selection.subjects;
        assert_eq!(
            subjects.iter().map(|s| (s.kind.unwrap(), s.name.as_str())).collect::<Vec<_>>(),
            want,
            "{words}"
        );
    }
}

#[test]
fn contradictions_are_refused_with_a_next_step() {
    for (line, want) in [
        ("explain --demo --snapshot a", "leave out one"),
        ("explain web -l app=web", "leave out one"),
        ("explain --snapshot - --snapshot -", "once"),
        ("explain pod/", "TYPE/NAME"),
        ("snapshot -o yaml", "leave out -o"),
    ] {
        let error = check(line).err().unwrap_or_else(|| panic!("{line} was accepted"));
        assert!(error.next_step.contains(want), "{line}: {error:?}");
    }
}

#[test]
fn the_demo_is_explained_whole_unless_narrowed() {
    for (line, want) in [
        ("explain --demo", true),
        ("explain --demo -n shop", false),
        ("explain --demo web", false),
        ("explain --snapshot a", false),
    ] {
        assert_eq!(explain(line).selection.all_namespaces, want, "{line}");
    }
}

#[test]
fn fail_on_takes_a_class_or_a_code() {
    for (list, want) in [("not-checked", true), ("warning,dry-run", true), ("warning", false)] {
        assert_eq!(
            explain(&format!("explain --fail-on {list}"))
                .settings
                .gate
                .fails_on(Severity::NotChecked, Code::DryRun),
            want,
            "{list}"
        );
    }
}

#[test]
fn columns_outranks_the_terminal() {
    assert_eq!(width(Some("150"), Some(80)), 150);
    assert_eq!(width(Some("0"), Some(80)), 80);
    assert_eq!(width(None, Some(200)), 100);
    assert_eq!(width(Some("wide"), None), 100);
}

#[test]
fn kubectl_drains_flags_mean_what_they_mean_to_kubectl() {
    let flags = |line: &str| match check(&format!("drain-simulate {line}")).unwrap() {
        Request::Drain(request) => request.plan.flags,
        _ => panic!("{line} asks for something else"),
    };
    let set =
        flags("--force n1 --ignore-daemonsets=true --delete-local-data --grace-period 0 --timeout=1m0.5s");
    assert!(set.force && set.ignore_daemonsets && set.delete_emptydir_data && !set.disable_eviction);
    assert_eq!((set.grace_period, set.timeout), (Some(0), Some(61)));

    let unset = flags(
        "--dry-run n1 --force --force=false --grace-period -1 --timeout=0 --skip-wait-for-delete-timeout=0 \
         --pod-selector= --chunk-size=0",
    );
    assert!(!unset.force && unset.pod_selector.is_none());
    assert_eq!([unset.grace_period, unset.timeout, unset.skip_wait_for_delete_timeout], [None; 3]);
}

#[test]
fn check_manifest_is_parsed_alone_as_it_is_among_the_subcommands() {
    let line =
        "kubectl-placement check-manifest a.yaml -f b.yaml -n shop -o yaml -o json --offline --ignore a,b";
    let words: Vec<_> = line.split(' ').collect();
    assert!(CheckOnly::try_parse_from(&words[1..]).is_ok());
    assert_eq!(format!("{:?}", parse(&words).unwrap()), format!("{:?}", Arguments::parse_from(&words)));
}
