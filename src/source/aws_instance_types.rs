//! An instance type as `aws ec2 describe-instance-types` prints it, sized and labelled as Karpenter on AWS does.

use serde::Deserialize;
use smol_str::{ToSmolStr, format_smolstr};

use super::instance_types::allocatable;
use crate::model::{
    ARCH, CPU, INSTANCE_TYPE, InstanceType, MEMORY, OS, Offering, PODS, Quantity, ResourceList, Text,
};

const LABEL_GROUPS: [&str; 2] = ["karpenter.k8s.aws", "eks.amazonaws.com"];
const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
const MEBIBYTE: i64 = 1 << 20;
/// The default root volume of 20Gi, of which the kubelet keeps a tenth and 1Gi.
const DISK_MIB: (i64, i64) = (20 << 10, 3 << 10);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Described {
    instance_type: Text,
    supported_usage_classes: Vec<Text>,
    processor_info: Processor,
    #[serde(rename = "VCpuInfo")]
    vcpu_info: Vcpus,
    memory_info: Memory,
    network_info: Network,
    #[serde(default)]
    hypervisor: Text,
    #[serde(default)]
    gpu_info: Gpus,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Processor {
    supported_architectures: Vec<Text>,
    #[serde(default)]
    manufacturer: Text,
}

#[derive(Deserialize)]
struct Vcpus {
    #[serde(rename = "DefaultVCpus")]
    count: u16,
}

#[derive(Deserialize)]
struct Memory {
    #[serde(rename = "SizeInMiB")]
    mib: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Network {
    maximum_network_interfaces: u16,
    ipv4_addresses_per_interface: u16,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Gpus {
    gpus: Vec<Gpu>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Gpu {
    name: Text,
    manufacturer: Text,
    count: u16,
}

impl From<Described> for InstanceType {
    fn from(described: Described) -> Self {
        let cores = i64::from(described.vcpu_info.count);
        let Network { maximum_network_interfaces: interfaces, ipv4_addresses_per_interface: addresses } =
            described.network_info;
        let pods = i64::from(interfaces) * (i64::from(addresses) - 1) + 2;
        // The hypervisor takes about 7.5% of the memory.
        let memory_mib = i64::from(described.memory_info.mib) * 925 / 1000;
        let gpus = described.gpu_info.gpus.iter();
        let gpus = gpus.map(|gpu| (format_smolstr!("{}.com/gpu", slug(&gpu.manufacturer)), gpu.count.into()));
        let sizes = |cpu, memory_mib: i64, disk_mib: i64| {
            [(CPU, cpu), (MEMORY, memory_mib * MEBIBYTE), (EPHEMERAL_STORAGE, disk_mib * MEBIBYTE)]
                .map(|(name, units)| (name.into(), units))
        };
        let capacity = list(
            sizes(cores * 1000, memory_mib, DISK_MIB.0).into_iter().chain([(PODS.into(), pods)]).chain(gpus),
        );
        let overhead = list(sizes(reserved_millicores(cores), 255 + 11 * pods + 100, DISK_MIB.1));

        let kinds = described
            .supported_usage_classes
            .iter()
            .filter(|kind| matches!(kind.as_str(), "spot" | "on-demand"));
        let offerings =
            kinds.map(|kind| Offering { capacity_type: kind.clone(), ..Offering::default() }).collect();
        Self {
            labels: described.labels().into_iter().collect(),
            name: described.instance_type,
            allocatable: allocatable(&capacity, &overhead),
            capacity,
            offerings,
        }
    }
}

impl Described {
    fn labels(&self) -> Vec<(Text, Text)> {
        let (family, size) = self.instance_type.split_once('.').unwrap_or((&self.instance_type, ""));
        let (category, rest) =
            family.split_at(family.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(family.len()));
        let generation = rest.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
        let mut attributes = vec![
            ("category", category.into()),
            ("family", family.into()),
            ("generation", generation.into()),
            ("size", size.into()),
            ("cpu", self.vcpu_info.count.to_smolstr()),
            ("memory", self.memory_info.mib.to_smolstr()),
            ("hypervisor", self.hypervisor.clone()),
            ("cpu-manufacturer", slug(&self.processor_info.manufacturer)),
        ];
        if let Some(Gpu { name, manufacturer, count }) = self.gpu_info.gpus.first() {
            attributes.extend([
                ("gpu-name", slug(name)),
                ("gpu-manufacturer", slug(manufacturer)),
                ("gpu-count", count.to_smolstr()),
            ]);
        }
        attributes.retain(|(_, value)| !value.is_empty());
        let of_provider = LABEL_GROUPS.iter().flat_map(|group| {
            attributes
                .iter()
                .map(move |(key, value)| (format_smolstr!("{group}/instance-{key}"), value.clone()))
        });
        let architectures = self.processor_info.supported_architectures.iter();
        let arch = architectures
            .rev()
            .map(|name| if name == "x86_64" { "amd64".into() } else { name.clone() })
            .next();
        let common = [
            (INSTANCE_TYPE, self.instance_type.clone()),
            (OS, "linux".into()),
            (ARCH, arch.unwrap_or_default()),
        ];
        of_provider.chain(common.map(|(key, value)| (key.into(), value))).collect()
    }
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_millicores(cores: i64) -> i64 {
    let within = |first: i64, count: i64| (cores - first).clamp(0, count);
    60 * within(0, 1) + 10 * within(1, 1) + 5 * within(2, 2) + 5 * within(4, cores) / 2
}

fn slug(name: &str) -> Text {
    name.to_lowercase().replace(' ', "-").into()
}

fn list(amounts: impl IntoIterator<Item = (Text, i64)>) -> ResourceList {
    amounts
        .into_iter()
        .map(|(name, units)| (name.clone(), Quantity::from_scheduler_units(&name, units)))
        .collect()
}
