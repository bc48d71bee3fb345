//! The check that every request's path passes before it is sent.

use super::ApiError;

/// Refuses Secrets, and any spelling that a server could take for a different path or for a query.
pub(super) fn check(path: &str) -> Result<(), ApiError> {
    let plain = |segment: &str| {
        !matches!(segment, "" | "." | "..")
            && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-._:@".contains(c))
    };
    if !path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(plain)) {
        return Err(ApiError::invalid_path(path));
    }
    // A namespace or another object may itself be named "secrets".
    match path.split('/').collect::<Vec<_>>()[1..] {
        ["api", _, "secrets", ..]
        | ["api", _, "namespaces", _, "secrets", ..]
        | ["api", _, "watch", "secrets", ..]
        | ["api", _, "watch", "namespaces", _, "secrets", ..] => Err(ApiError::Secret),
        _ => Ok(()),
    }
}

/// As `check`, for collections only: subresources such as `exec` and `proxy` ignore `dryRun`.
pub(super) fn check_collection(path: &str) -> Result<(), ApiError> {
    check(path)?;
    match path.split('/').collect::<Vec<_>>()[1..] {
        ["api", _, _]
        | ["api", _, "namespaces", _, _]
        | ["apis", _, _, _]
        | ["apis", _, _, "namespaces", _, _] => Ok(()),
        _ => Err(ApiError::invalid_path(path)),
    }
}

/// Whether this is exactly one namespace's collection of Secrets.
pub(super) fn is_secrets(path: &str) -> bool {
    matches!(path.split('/').collect::<Vec<_>>()[..], ["", "api", "v1", "namespaces", _, "secrets"])
        && check(path) == Err(ApiError::Secret)
}

/// An object itself, and never one of its subresources.
pub(super) fn of_object(collection: &str, name: &str) -> Result<String, ApiError> {
    let path = format!("{collection}/{name}");
    check_collection(collection)?;
    check(&path)?;
    if name.contains('/') { Err(ApiError::invalid_path(&path)) } else { Ok(path) }
}

/// A slash in either name would lead to another subresource.
pub(super) fn of_eviction(namespace: &str, name: &str) -> Result<String, ApiError> {
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction");
    check(&path)?;
    if namespace.contains('/') || name.contains('/') { Err(ApiError::invalid_path(&path)) } else { Ok(path) }
}
