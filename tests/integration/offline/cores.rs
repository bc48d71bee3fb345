//! Work that is spread over cores gives the same report on any number of them.

use crate::support::*;

#[test]
fn a_report_does_not_depend_on_the_number_of_cores() {
    let sandbox = Sandbox::offline();
    let large =
        (0..1500).map(|at| deployment(&format!("app{at}"), 1).cpu(if at % 500 == 7 { "1GB" } else { "1" }));
    sandbox.write("large.yaml", documents(large));
    for (command, sign) in [
        ("audit -A --demo", "not-coming-back"),
        ("shrink --demo", "pdb"),
        ("plan-upgrade --demo", "postgres"),
        ("drain-simulate --each --demo", "blocked"),
        ("drain-simulate --rolling 2 --demo", "maxUnavailable"),
        ("check-manifest --offline large.yaml", "app1007"),
    ] {
        let [one, many] = [1, 5].map(|cores| {
            sandbox.shell(&format!("RAYON_NUM_THREADS={cores} kubectl-placement {command} -o json"))
        });
        assert!(one.stdout == many.prints(&[sign]).stdout, "{command}");
    }
}
