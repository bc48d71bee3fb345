//! Near misses: the name that was probably meant.

/// The candidate closest to `written`, if one is close enough to be a typo.
pub fn closest<T: AsRef<str>>(written: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let lower = written.to_lowercase();
    let most = (written.chars().count() / 3).clamp(1, 3);
    let others = candidates.into_iter().filter(|candidate| candidate.as_ref() != written);
    others
        .filter(|candidate| candidate.as_ref().len().abs_diff(written.len()) <= most)
        .map(|candidate| (strsim::osa_distance(&lower, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= most)
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, candidate)| candidate)
}

/// Like `closest`, but also knows that `az`, `zone` and `topology.kubernetes.io/zone` mean the same.
pub fn closest_label_key<T: AsRef<str> + Clone>(written: &str, keys: &[T]) -> Option<T> {
    fn meaning(key: &str) -> String {
        match key.rsplit('/').next().unwrap_or(key).to_lowercase().as_str() {
            "az" | "availability-zone" | "availabilityzone" => "zone".into(),
            "host" | "node" | "nodename" => "hostname".into(),
            other => other.into(),
        }
    }
    let synonyms =
        keys.iter().filter(|key| key.as_ref() != written && meaning(key.as_ref()) == meaning(written));
    let current = synonyms.min_by_key(|key| (key.as_ref().contains("beta."), key.as_ref().to_owned()));
    current.cloned().or_else(|| closest(written, keys.iter().cloned()))
}

/// A typo in a label's value. `zone-a` is no typo for `zone-b`: values often differ by one character on purpose.
pub fn closest_value<T: AsRef<str>>(written: &str, values: impl IntoIterator<Item = T>) -> Option<T> {
    let typo = |value: &T| {
        let (a, b) = (written.to_lowercase(), value.as_ref().to_lowercase());
        let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
        a == b
            || (a.len() > 4
                && digits(&a) == digits(&b)
                && (a.len() != b.len() || a.chars().last() == b.chars().last()))
    };
    let near = |value: &T| value.as_ref().len().abs_diff(written.len()) <= 3;
    closest(written, values.into_iter().filter(near).filter(typo))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_slips_but_not_siblings() {
        assert_eq!(closest("wroker-1", ["worker-1", "worker-2"]), Some("worker-1"));
        assert_eq!(closest("db", ["worker-1"]), None);
        assert_eq!(
            closest_label_key("az", &["pool", "topology.kubernetes.io/zone"]),
            Some("topology.kubernetes.io/zone")
        );
        assert_eq!(closest_value("SSD", ["hdd", "ssd"]), Some("ssd"));
        assert_eq!(closest_value("genral", ["general"]), Some("general"));
        assert_eq!(closest_value("ssd", ["hdd"]), None);
        assert_eq!(closest_value("zone-a", ["zone-b"]), None);
    }
}
