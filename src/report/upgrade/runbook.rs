//! The commands that set a pool's pace, and that drain a wave by hand.

use itertools::Itertools;

use crate::{
    analysis::{
        drain::Verdict,
        upgrade::{PoolOutcome, Upgrade, Wave},
    },
    cluster::Cluster,
    escape,
    report::{Shell, document::Instruction},
    words::{self, count, name_from, truncated_list},
};

const DRAIN_FLAGS: [&str; 2] = ["--ignore-daemonsets", "--delete-emptydir-data"];

/// None where no pace is safe, or no command sets it.
pub(super) fn pace_command(shell: &Shell, PoolOutcome { pool, fastest, .. }: &PoolOutcome) -> Option<String> {
    let nodes = fastest.as_ref()?.0.nodes_at_once(pool.upgrader).to_string();
    let words = pool.upgrader.command.split_whitespace();
    let words = words.map(|word| word.replace("{nodes}", &nodes).replace("{pool}", &pool.name)).collect_vec();
    match words.split_first()? {
        (program, arguments) if program == "kubectl" => shell.kubectl("", arguments),
        _ => Some(words.iter().map(|word| escape::shell_word(word)).collect::<Option<Vec<_>>>()?.join(" ")),
    }
}

/// Each pool's pace or, for nodes that are drained by hand, each wave. At most `most_waves` get commands.
pub(super) fn steps(
    cluster: &Cluster,
    shell: &Shell,
    upgrade: &Upgrade,
    most_waves: usize,
) -> Vec<Instruction> {
    let mut steps = Vec::new();
    for outcome in upgrade.pools.iter().unique_by(|own| own.waves.start) {
        let pool = &outcome.pool;
        if pool.upgrader.is_manual() {
            let waves = outcome.waves.clone().take(most_waves);
            steps.extend(waves.map(|at| by_hand(cluster, shell, at + 1, &upgrade.waves[at])));
            let rest = outcome.waves.len().saturating_sub(most_waves);
            let text =
                format!("Go on with the {} that -o wide and -o json list.", count(rest, "further wave"));
            steps.extend((rest > 0).then_some(Instruction { text, commands: Vec::new() }));
            continue;
        }
        let (name, who) = (&pool.name, pool.upgrader.title);
        let command = pace_command(shell, outcome);
        let text = match outcome.fastest {
            Some((pace, verdict)) => {
                let first = if verdict == Verdict::Completes {
                    ""
                } else {
                    "First deal with what is still in the way. "
                };
                let at_once = count(pace.nodes_at_once(pool.upgrader), "node");
                let caution = match &command {
                    Some(command) if command.contains("budgets") => {
                        " The command replaces all the pool's budgets."
                    }
                    Some(command) if command.contains("CLUSTER") => " Fill in the words in capitals.",
                    _ => "",
                };
                format!("{first}Set pool {name} to {at_once} at a time, and have {who} upgrade it.{caution}")
            }
            None => format!("Have {who} upgrade pool {name}."),
        };
        steps.push(Instruction { text, commands: Vec::from_iter(command) });
    }
    steps
}

fn by_hand(cluster: &Cluster, shell: &Shell, number: usize, wave: &Wave) -> Instruction {
    let names = wave.nodes.iter().map(|node| cluster.node_name(*node).as_str()).collect_vec();
    let kubectl = |verb, flags: &[&str]| shell.kubectl("", &[&[verb], &names[..], flags].concat());
    let down = match truncated_list(wave.outages.iter().map(|workload| name_from("", workload)), 3) {
        names if names.is_empty() => names,
        names => format!(" {}", words::sentence(&format!("these may go down: {names}"))),
    };
    // kubectl cordons all the nodes that it is given before it drains the first.
    let commands = [kubectl("drain", &DRAIN_FLAGS), kubectl("uncordon", &[])];
    Instruction {
        text: format!(
            "Wave {number}, {}: drain, upgrade, uncordon, and wait until all pods are ready.{down}",
            wave.seconds
        ),
        commands: commands.into_iter().flatten().collect(),
    }
}
