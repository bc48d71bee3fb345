//! Choosing devices on one node for all of a pod's claims at once.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    DeviceGap, DeviceProblem, DeviceTally,
    claims::PodClaim,
    selector::{Selected, Selector},
};
use crate::{
    cluster::PublishedDevice,
    model::{AllocationMode, DeviceConstraint, DeviceRequest, ExactDeviceRequest, Taint},
};

const MAX_PER_CLAIM: usize = 32;
/// What the first choice of a `firstAvailable` earns. Each later one earns a point less.
const FIRST_CHOICE_POINTS: i64 = 8;

/// A device given to a claim. Both are indexes into what `allocate` was given.
#[derive(Clone, Copy)]
pub struct AllocatedDevice {
    pub claim: usize,
    pub offer: usize,
    pub admin_access: bool,
    /// A bit for each of the claim's constraints that covers the device.
    constraints: u64,
}

pub enum Outcome {
    /// With the points that its `firstAvailable` choices earn the node.
    Allocated(Vec<AllocatedDevice>, i64),
    /// The claim to blame, and why.
    Refused(usize, DeviceProblem),
    Unsure,
}

/// One way to satisfy a request, and the devices that could.
struct Alternative {
    usable: Vec<usize>,
    tally: DeviceTally,
    admin_access: bool,
    constraints: u64,
    points: i64,
}

impl Alternative {
    fn has_enough(&self) -> bool {
        self.usable.len() >= self.tally.wanted
    }
}

struct Search<'a> {
    claims: &'a [&'a PodClaim],
    offers: &'a [&'a PublishedDevice],
    picks: Vec<AllocatedDevice>,
    points: i64,
    steps: usize,
    max_steps: usize,
    /// What is not modelled about a device that might serve.
    doubt: Option<DeviceGap>,
    /// A claim whose selector fails on a device.
    error: Option<(usize, DeviceProblem)>,
}

/// Also returns any unmodelled feature that makes the pod's result uncertain.
pub fn allocate(
    claims: &[&PodClaim],
    offers: &[&PublishedDevice],
    max_steps: usize,
) -> (Outcome, Option<DeviceGap>) {
    let mut search = Search {
        claims,
        offers,
        picks: Vec::new(),
        points: 0,
        steps: 0,
        max_steps,
        doubt: None,
        error: None,
    };
    let mut requests = Vec::new();
    for (claim, wanted) in claims.iter().enumerate() {
        for (request, selectors) in wanted.claim.spec.devices.requests.iter().zip(&wanted.selectors) {
            let alternatives = request.alternatives().zip(selectors);
            let surveyed = alternatives.map(|(one, selectors)| search.survey(claim, request, one, selectors));
            requests.push((claim, surveyed.collect_vec()));
        }
    }
    let short = requests.iter().find(|(_, alternatives)| !alternatives.iter().any(Alternative::has_enough));
    let found = short.is_none() && search.satisfy(&requests);
    let failing = search.error.as_ref().map(|_| DeviceGap::SelectorError);
    let outcome = match (search.doubt, search.error, short) {
        _ if found => Outcome::Allocated(search.picks, search.points),
        (Some(doubt), ..) => return (Outcome::Unsure, Some(doubt)),
        _ if search.steps > max_steps => return (Outcome::Unsure, Some(DeviceGap::Search)),
        (_, Some((claim, error)), _) => Outcome::Refused(claim, error),
        (_, _, Some((claim, alternatives))) => {
            let tallies = alternatives.iter().map(|one| one.tally.clone());
            Outcome::Refused(*claim, DeviceProblem::TooFew(tallies.collect()))
        }
        _ => {
            let constraints = |claim: usize| &claims[claim].claim.spec.devices.constraints;
            let claim = (0..claims.len()).find(|claim| !constraints(*claim).is_empty()).unwrap_or(0);
            let alike = constraints(claim).iter().map(|one| one.match_attribute.clone()).collect();
            let wanted =
                requests.iter().filter_map(|(_, all)| all.iter().map(|one| one.tally.wanted).min()).sum();
            let free = requests.iter().flat_map(|(_, all)| all).flat_map(|one| &one.usable).unique().count();
            Outcome::Refused(claim, DeviceProblem::NoCombination { wanted, free, alike })
        }
    };
    (outcome, failing)
}

impl Search<'_> {
    /// Sorts the offered devices into those that one alternative of a request could use, and those that it could not.
    fn survey(
        &mut self,
        claim: usize,
        request: &DeviceRequest,
        one: &ExactDeviceRequest,
        selectors: &[Arc<Selector>],
    ) -> Alternative {
        let (name, all) = (request.name_of(one), one.allocation_mode == AllocationMode::All);
        let mut tally = DeviceTally {
            request: name.clone(),
            class: one.device_class_name.clone(),
            all,
            ..Default::default()
        };
        let mut usable = Vec::new();
        for (index, offer) in self.offers.iter().enumerate() {
            let (device, holder) = (offer.device(), offer.holder.as_ref().filter(|_| !one.admin_access));
            let mut answers =
                selectors.iter().map(|selector| selector.select(&offer.slice)[offer.index].clone());
            let objection = answers.by_ref().find_position(|answer| *answer != Selected::Yes);
            let of_class = selectors.len() - one.selectors.len();
            tally.of_class += usize::from(objection.as_ref().is_none_or(|(at, _)| *at >= of_class));
            if let Some((at, answer)) = objection {
                let expression = selectors[at].expression.clone();
                match answer {
                    Selected::Lacks(key) if holder.is_none() || all => {
                        let error =
                            DeviceProblem::SelectorFails { expression, device: device.name.clone(), key };
                        self.error.get_or_insert((claim, error));
                    }
                    Selected::Unknown => self.doubt = Some(DeviceGap::Selector(expression)),
                    _ if at >= of_class => tally.unmet = Some(expression),
                    _ => {}
                }
                continue;
            }
            tally.matching += 1;
            let tolerated =
                |taint: &Taint| one.tolerations.iter().any(|toleration| toleration.tolerates(taint));
            let bars = |taint: &Taint| taint.bars_scheduling() && !tolerated(taint);
            if let Some(taint) = device.taints.iter().find(|taint| bars(taint)) {
                tally.taints.push(taint.clone());
            } else if let Some(rule) = offer.taint_rules.iter().find(|rule| bars(&rule.spec.taint)) {
                tally.taints.push(rule.spec.taint.clone());
                tally.taint_rules.push(rule.metadata.reference());
            } else if device.allow_multiple_allocations {
                self.doubt = Some(DeviceGap::SharedCapacity);
            } else if let Some(holder) = holder {
                tally.holders.push(holder.clone());
            } else if !device.consumes_counters.is_empty() {
                self.doubt = Some(DeviceGap::Partitions);
            } else if !offer.whole_pool {
                self.doubt = Some(DeviceGap::IncompletePool);
            } else {
                usable.push(index);
            }
        }
        tally.wanted = if all { tally.matching } else { one.count }.max(1);
        let covers = |constraint: &DeviceConstraint| {
            constraint.requests.is_empty()
                || constraint.requests.iter().any(|covered| *covered == name || *covered == request.name)
        };
        let constraints = self.claims[claim].claim.spec.devices.constraints.iter().take(64).positions(covers);
        let constraints = constraints.fold(0, |bits, at| bits | 1 << at);
        let choice = request.first_available.iter().position(|choice| choice.name == one.name);
        let points = choice.map_or(0, |index| FIRST_CHOICE_POINTS - index as i64);
        Alternative { usable, tally, admin_access: one.admin_access, constraints, points }
    }

    fn satisfy(&mut self, requests: &[(usize, Vec<Alternative>)]) -> bool {
        let Some(((claim, alternatives), later)) = requests.split_first() else { return true };
        let room = MAX_PER_CLAIM - self.picks.iter().filter(|pick| pick.claim == *claim).count();
        let mut possible = alternatives.iter().filter(|one| one.tally.wanted <= room);
        let chosen = possible.find(|one| self.choose(*claim, one, &one.usable, one.tally.wanted, later));
        self.points += chosen.map_or(0, |chosen| chosen.points);
        chosen.is_some()
    }

    /// Picks `left` more devices out of `from`, and then those of the later requests.
    fn choose(
        &mut self,
        claim: usize,
        one: &Alternative,
        from: &[usize],
        left: usize,
        later: &[(usize, Vec<Alternative>)],
    ) -> bool {
        if left == 0 {
            return self.satisfy(later);
        }
        let pick = |offer| AllocatedDevice {
            claim,
            offer,
            admin_access: one.admin_access,
            constraints: one.constraints,
        };
        let open = from.iter().copied().filter(|offer| self.allows(pick(*offer))).collect_vec();
        for at in 0..(open.len() + 1).saturating_sub(left) {
            self.steps += 1;
            if self.steps > self.max_steps {
                return false;
            }
            self.picks.push(pick(open[at]));
            if self.choose(claim, one, &open[at + 1..], left - 1, later) {
                return true;
            }
            self.picks.pop();
        }
        false
    }

    /// Whether a device is still free, and meets its claim's `matchAttribute` constraints beside the earlier picks.
    fn allows(&self, new: AllocatedDevice) -> bool {
        let clashes = |old: &AllocatedDevice| {
            old.offer == new.offer && (old.claim == new.claim || !(old.admin_access || new.admin_access))
        };
        let constraints = self.claims[new.claim].claim.spec.devices.constraints.iter().take(64).enumerate();
        let mut covering = constraints.filter(|(at, _)| new.constraints >> at & 1 == 1);
        !self.picks.iter().any(clashes)
            && covering.all(|(at, constraint)| {
                let value =
                    |pick: &AllocatedDevice| self.offers[pick.offer].attribute(&constraint.match_attribute);
                let first =
                    self.picks.iter().find(|old| old.claim == new.claim && old.constraints >> at & 1 == 1);
                value(&new).is_some() && first.is_none_or(|first| value(first) == value(&new))
            })
    }
}
