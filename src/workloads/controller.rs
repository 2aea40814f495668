//! The Deployment, StatefulSet, DaemonSet, Job or CronJob of a pod, from the pod's name. Pure.
//!
//! No file on a node names a pod's owner, but Kubernetes builds the names of pods from the
//! owner's, and from alphabets that spell few words.

use super::layout::is_number;

/// The random ending of a generated name.
const RANDOM: &str = "bcdfghjklmnpqrstvwxz2456789";
const RANDOM_LENGTH: usize = 5;
/// The hash of a Deployment's template: a 32-bit number, with these for its ten digits.
const HASH: &str = "456789bcdf";
/// Before the random ending is added, a name is cut so that the whole has this length.
const MAX_GENERATED: usize = 63;

/// The name of what made `pod`, or else the pod's own.
pub(super) fn of(pod: &str) -> &str {
    let Some(base) = without_random_ending(pod) else {
        // A StatefulSet numbers its pods.
        return without(pod, is_number).unwrap_or(pod);
    };
    match base.strip_suffix('-') {
        Some(base) => without(base, |part| part.len() >= 5 && is_hash(part))
            .or_else(|| without(base, is_schedule))
            .or_else(|| without(without(base, is_number)?, is_schedule))
            .unwrap_or(base),
        None if pod.len() == MAX_GENERATED => {
            without(base, |part| is_hash(part) || is_number(part)).unwrap_or(base)
        }
        None => without(pod, is_number).unwrap_or(pod),
    }
}

fn without_random_ending(pod: &str) -> Option<&str> {
    let (base, ending) = pod.split_at_checked(pod.len().checked_sub(RANDOM_LENGTH)?)?;
    (base.len() > 1 && ending.chars().all(|c| RANDOM.contains(c))).then_some(base)
}

/// `name` without its last part, if that passes the test.
fn without(name: &str, test: impl Fn(&str) -> bool) -> Option<&str> {
    let (rest, last) = name.rsplit_once('-')?;
    (!rest.is_empty() && test(last)).then_some(rest)
}

fn is_hash(part: &str) -> bool {
    part.len() <= 10 && part.chars().all(|c| HASH.contains(c))
}

/// A CronJob names each Job after its time, in minutes since 1970.
fn is_schedule(part: &str) -> bool {
    part.len() == 8 && is_number(part) && part.starts_with(['2', '3', '4']) && !is_date(part)
}

/// Such as 20260131. As a number of minutes it would be older than Kubernetes.
fn is_date(part: &str) -> bool {
    part.starts_with("20")
}

#[cfg(test)]
mod tests {
    #[test]
    fn pods_lead_to_their_controllers() {
        let long = "a".repeat(52);
        for (pod, controller) in [
            ("coredns-5d78c9869d-x2lqp", "coredns"),
            ("my-api-v2-bd6b677dc-6v6ml", "my-api-v2"),
            ("postgres-0", "postgres"),
            ("kafka-broker-12", "kafka-broker"),
            ("kube-proxy-9hw2d", "kube-proxy"),
            ("driver-535-9hw2d", "driver-535"),
            ("backup-29981340-7xk2p", "backup"),
            ("backup-29981340-3-7xk2p", "backup"),
            ("migrate-20260131-7xk2p", "migrate-20260131"),
            ("web-db-7xk2p", "web-db"),
            (&format!("{long}-5d78cx2lqp"), &long),
            (&format!("{long}-workex2lqp"), &format!("{long}-worke")),
            ("my-nginx", "my-nginx"),
            ("debug", "debug"),
            ("-bcdfg", "-bcdfg"),
            ("é-ééé", "é-ééé"),
        ] {
            assert_eq!(super::of(pod), controller);
        }
    }
}
