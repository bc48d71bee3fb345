//! `--instance-types` files, and `--add-node` with overrides or a file.

use serde_json::{Value, json};

use crate::support::*;

const LISTED: &str = "- name: large
  capacity: {cpu: 8, memory: 32Gi, pods: 50}
  overhead: {cpu: 100m}
  offerings: [{zone: a, capacityType: spot}]
";

/// One small node in zone `a`, a NodePool on AWS, and this pod.
fn sandbox(waiting: Object) -> Sandbox {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let pool = object("karpenter.sh/v1", "NodePool", "main")
        .spec(json!({"template": {"spec": {"nodeClassRef": class}}}));
    let sandbox = Sandbox::offline();
    let small = node("n1").label(ZONE, "a").allocatable(json!({"cpu": "1"}));
    sandbox.write("cluster.json", list([small, pool, waiting]).to_string());
    sandbox
}

fn verdict(waiting: Object, types: impl AsRef<[u8]>) -> Value {
    let sandbox = sandbox(waiting);
    sandbox.write("types", types);
    let report =
        sandbox.placement("explain --snapshot cluster.json --instance-types types -o json").exits(1).json();
    report["pods"][0]["scaleUp"]["verdict"].clone()
}

#[test]
fn a_list_is_read_as_people_save_it() {
    let windows = format!("\u{feff}---\n---\n{LISTED}").replace('\n', "\r\n");
    let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [LISTED.as_bytes(), windows.as_bytes(), &wide] {
        assert_eq!(
            [verdict(pod("p").cpu("7900m"), file), verdict(pod("p").cpu("7901m"), file)],
            ["yes", "no"]
        );
    }
}

/// 2 cores less 70m, and 92.5% of 8192Mi less 674Mi.
#[test]
fn what_aws_describes_is_sized_and_labelled_as_karpenter_does() {
    let described = json!({"InstanceTypes": [{
        "InstanceType": "m5.large", "SupportedUsageClasses": ["on-demand", "spot"], "Hypervisor": "nitro",
        "ProcessorInfo": {"SupportedArchitectures": ["x86_64"], "Manufacturer": "Intel"},
        "VCpuInfo": {"DefaultVCpus": 2}, "MemoryInfo": {"SizeInMiB": 8192},
        "NetworkInfo": {"MaximumNetworkInterfaces": 3, "Ipv4AddressesPerInterface": 10},
    }]});
    let selecting =
        |key: &str, value: &str| pod("p").cpu("1500m").pod_spec(json!({"nodeSelector": {key: value}}));
    let memory = |amount: &str| {
        pod("p").container(json!({"resources": {"requests": {"cpu": "1500m", "memory": amount}}}))
    };
    for (waiting, want) in [
        (pod("p").cpu("1930m"), "yes"),
        (pod("p").cpu("1931m"), "no"),
        (memory("6903Mi"), "yes"),
        (memory("6904Mi"), "no"),
        (selecting("karpenter.k8s.aws/instance-generation", "5"), "yes"),
        (selecting("kubernetes.io/arch", "arm64"), "no"),
        (selecting("karpenter.k8s.aws/instance-local-nvme", "75"), "unknown"),
    ] {
        assert_eq!(verdict(waiting.clone(), described.to_string()), want, "{}", waiting.0);
    }
}

#[test]
fn a_bad_list_is_refused_with_its_cause() {
    let sandbox = sandbox(pod("p"));
    for (file, said) in [
        ("", "it lists none"),
        ("name: large", "not a list"),
        (&LISTED.replace("capacityType", "kind"), "item 1: unknown field `kind`"),
        (&LISTED.replace("32Gi", "lots"), "lots"),
        (r#"{"InstanceTypes": [], "NextToken": "x"}"#, "only one page"),
    ] {
        sandbox.write("types", file);
        sandbox
            .placement("explain --snapshot cluster.json --instance-types types")
            .gives_up(&["types", said]);
    }
}

#[test]
fn an_added_node_takes_overrides_or_comes_from_a_file() {
    let sandbox = sandbox(pod("p").cpu("20").pod_spec(json!({"nodeSelector": {"disk": "ssd"}})));
    sandbox
        .write("big.yaml", documents([node("big").label("disk", "ssd").allocatable(json!({"cpu": "32"}))]));
    sandbox.write("bare.yaml", documents([object("v1", "Node", "bare")]));
    let explain = |added: &str| {
        sandbox.placement(&format!("explain --snapshot cluster.json -o json --add-node {added}"))
    };
    for (added, want) in [
        ("n1=2,cpu=32,disk=ssd", json!(["n1-new-1", "n1-new-2"])),
        ("n1,cpu=32", json!([])),
        ("n1,disk=ssd --add-node n1,cpu=32,disk=ssd", json!(["n1-new-2"])),
        ("@big.yaml", json!(["big-new-1"])),
        ("@big.yaml=1,cpu=8", json!([])),
    ] {
        assert_eq!(explain(added).json()["pods"][0]["feasibleNodes"], want, "{added}");
    }
    for (added, said) in [
        ("n1,cpu=many", "write a quantity"),
        ("n1,ssd", "KEY=VALUE"),
        ("@missing.yaml", "missing.yaml"),
        ("@bare.yaml", "status.allocatable.cpu"),
    ] {
        explain(added).gives_up(&[said]);
    }
}

#[test]
fn a_type_may_merge_another_but_not_leave_out_its_pods() {
    let merged = LISTED.replace("- name", "- &large\n  name")
        + "- <<: *large\n  name: huge\n  capacity: {cpu: 64, memory: 1Ti, pods: 9}\n";
    assert_eq!(verdict(pod("p").cpu("32"), merged), "yes");
    let sandbox = sandbox(pod("p"));
    sandbox.write("types", LISTED.replace(", pods: 50", ""));
    sandbox
        .placement("explain --snapshot cluster.json --instance-types types")
        .gives_up(&["no capacity.pods"]);
}
