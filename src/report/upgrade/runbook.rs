//! The commands that set a pool's pace, and that drain a wave by hand.

use itertools::Itertools;

use crate::{
    analysis::{
        drain::Verdict,
        upgrade::{
            ObstacleKind, Pool, PoolOutcome, Upgrade, Wave,
            upgraders::{Sign, Spares},
        },
    },
    cluster::{Cluster, NodeId},
    escape,
    model::{PoolBudget, PoolDisruption},
    report::{Shell, document::Instruction},
    words::{self, count, name_from, truncated_list},
};

/// None where no pace was found, or no command sets it.
pub(super) fn pace_command(
    cluster: &Cluster,
    shell: &Shell,
    PoolOutcome { pool, fastest, .. }: &PoolOutcome,
) -> Option<String> {
    let nodes = fastest.as_ref()?.0.nodes_at_once(pool.upgrader).to_string();
    let budgets = serde_json::to_string(&budgets_with(cluster, pool, &nodes)).ok()?;
    let words = pool.upgrader.command.split_whitespace();
    let fill = |word: &str| {
        word.replace("{nodes}", &nodes).replace("{budgets}", &budgets).replace("{pool}", &pool.name)
    };
    let words = words.map(fill).collect_vec();
    match words.split_first()? {
        (program, arguments) if program == "kubectl" => shell.kubectl("", arguments),
        _ => quoted(&words),
    }
}

fn quoted(words: &[impl AsRef<str>]) -> Option<String> {
    Some(words.iter().map(|word| escape::shell_word(word.as_ref())).collect::<Option<Vec<_>>>()?.join(" "))
}

/// The NodePool's disruption budgets, with `nodes` as the budget for drift. A patch replaces the whole list, so the
/// other budgets are repeated. Those without a schedule no longer apply to drift.
fn budgets_with(cluster: &Cluster, pool: &Pool, nodes: &str) -> Vec<PoolBudget> {
    let current = cluster.node_pools.named(&pool.name).map(|node_pool| node_pool.spec.disruption.budgets());
    let others = current.unwrap_or_else(|| PoolDisruption::default().budgets()).into_iter().filter_map(
        |mut budget| {
            budget.nodes = budget.nodes().to_string().into();
            if !budget.schedule.is_empty() {
                return Some(budget);
            }
            if budget.reasons.is_empty() {
                budget.reasons = vec!["Empty".into(), "Underutilized".into()];
            }
            budget.reasons.retain(|reason| reason != "Drifted");
            (!budget.reasons.is_empty()).then_some(budget)
        },
    );
    others
        .chain([PoolBudget { nodes: nodes.into(), reasons: vec!["Drifted".into()], ..PoolBudget::default() }])
        .collect()
}

/// Each pool's pace or, for nodes that are drained by hand, each wave. At most `most_waves` get commands.
pub(super) fn steps(
    cluster: &Cluster,
    shell: &Shell,
    upgrade: &Upgrade,
    most_waves: usize,
) -> Vec<Instruction> {
    let say = |text| Instruction { text, commands: Vec::new() };
    let mut steps = Vec::new();
    for sharing in upgrade.pools.chunk_by(|a, b| a.waves == b.waves) {
        let with_spares = sharing
            .iter()
            .map(|outcome| &outcome.pool)
            .filter(|pool| pool.upgrader.spares == Spares::AddedByUser && pool.pace.surge > 0);
        steps.extend(
            with_spares.map(|pool| {
                say(format!("Add {} to pool {}.", count(pool.pace.surge, "spare node"), pool.name))
            }),
        );
        let first = &sharing[0];
        if !first.pool.upgrader.is_manual() {
            steps.push(managed(cluster, shell, first));
            continue;
        }
        let loses_pods = sharing
            .iter()
            .flat_map(|outcome| &outcome.obstacles)
            .any(|obstacle| obstacle.kind == ObstacleKind::Lost);
        let flags = ["drain", "--ignore-daemonsets", "--delete-emptydir-data"].map(String::from).into_iter();
        let flags = flags.chain(loses_pods.then(|| "--force".into()));
        let drain = flags
            .chain(first.pool.shut_budget.seconds().map(|limit| format!("--timeout={limit}s")))
            .collect_vec();
        let waves = first.waves.clone().take(most_waves);
        steps.extend(waves.map(|at| by_hand(cluster, shell, at + 1, &upgrade.waves[at], &drain)));
        let rest = first.waves.len().saturating_sub(most_waves);
        steps.extend((rest > 0).then(|| {
            say(format!("Go on with the {} that -o wide and -o json list.", count(rest, "further wave")))
        }));
    }
    steps
}

fn managed(cluster: &Cluster, shell: &Shell, outcome: &PoolOutcome) -> Instruction {
    let (pool, command) = (&outcome.pool, pace_command(cluster, shell, outcome));
    let (name, who) = (&pool.name, pool.upgrader.title);
    let verdict = outcome.fastest.map_or(outcome.verdict, |(_, verdict)| verdict);
    let how = match pool.upgrader.known_by {
        Sign::DaemonSet(_) => " with its flag --concurrency",
        _ if pool.upgrader.command.contains("CLUSTER") => ", filling in the words in capitals",
        _ => "",
    };
    let sentences = [
        (verdict != Verdict::Completes)
            .then(|| format!("First deal with what is in the way in pool {name}.")),
        outcome.fastest.map(|(pace, _)| {
            format!("Set pool {name} to {} at a time{how}.", count(pace.nodes_at_once(pool.upgrader), "node"))
        }),
        Some(format!("Have {who} upgrade pool {name}, and wait until all pods are ready.")),
    ];
    Instruction { text: sentences.into_iter().flatten().join(" "), commands: Vec::from_iter(command) }
}

fn by_hand(cluster: &Cluster, shell: &Shell, number: usize, wave: &Wave, drain: &[String]) -> Instruction {
    let nodes = wave.nodes.iter().map(|node| cluster.node(*node));
    let names = nodes.clone().map(|node| node.metadata.name.to_string()).collect_vec();
    let on = |verb: &[String], names: &[String]| shell.kubectl("", &[&verb[..1], names, &verb[1..]].concat());
    let mut commands = match &names[..] {
        [_] => vec![on(drain, &names)],
        // One kubectl would drain the nodes one after another.
        _ => {
            let at_once = quoted(&names).zip(shell.kubectl("", drain));
            let at_once =
                at_once.map(|(all, drain)| format!("echo {all} | xargs -n 1 -P {} {drain}", names.len()));
            vec![on(&["cordon".into()], &names), at_once]
        }
    };
    let is_any_kept = nodes.clone().any(|node| !node.is_fargate());
    // A node that somebody had cordoned stays so, and Fargate deletes a node with its pod.
    let opened = nodes
        .filter(|node| !node.spec.unschedulable && !node.is_fargate())
        .map(|node| node.metadata.name.to_string())
        .collect_vec();
    if is_any_kept {
        commands.push(Some("# Upgrade these nodes now.".into()));
    }
    if !opened.is_empty() {
        commands.push(on(&["uncordon".into()], &opened));
    }
    let down = match truncated_list(wave.outages.iter().map(|workload| name_from("", workload)), 3) {
        names if names.is_empty() => names,
        names => format!(" {}", words::sentence(&format!("these may go down: {names}"))),
    };
    let added = added_nodes_note(cluster, wave.nodes.iter()).map_or(String::new(), |note| format!(" {note}"));
    Instruction {
        text: format!(
            "Wave {number}, {}: drain, upgrade, uncordon, and wait until all pods are ready.{down}{added}",
            wave.seconds
        ),
        commands: commands.into_iter().flatten().collect(),
    }
}

/// Explains the names of nodes that do not exist yet, if there are any among `nodes`.
pub(super) fn added_nodes_note<'a>(
    cluster: &Cluster,
    mut nodes: impl Iterator<Item = &'a NodeId>,
) -> Option<String> {
    nodes
        .any(|node| cluster.node(*node).metadata.uid.is_empty() && cluster.node_name(*node).contains("-new-"))
        .then(|| "A name with -new- stands for a node that a fix adds.".into())
}
