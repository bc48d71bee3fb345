//! Keeps a Secret's values out of the answer to its dry run.
//!
//! The server echoes them, and a webhook may quote them in any encoding. So nothing is searched for:
//! only wording that is known to hold no value is let through.

use super::{Answer, ApiError, StatusCause};

const WITHHELD: &str = "the text is not shown, since it could quote the Secret";
const PROBLEMS: [&str; 6] =
    ["Invalid value", "Required value", "Too long", "Duplicate value", "Unsupported value", "Forbidden"];

pub(super) fn without_values(answer: Result<Answer, ApiError>) -> Result<Answer, ApiError> {
    let withheld = |warnings: Vec<String>| {
        warnings.iter().take(1).map(|_| format!("the server has a warning; {WITHHELD}")).collect()
    };
    match answer {
        Ok(Answer::Accepted { warnings, .. }) => {
            Ok(Answer::Accepted { object: serde_json::Value::Null, warnings: withheld(warnings) })
        }
        Ok(Answer::Refused { code, reason, message, causes, warnings }) => {
            let is_validation = message.starts_with("Secret \"");
            let causes = causes.into_iter().filter(|_| is_validation).filter_map(|cause| {
                let problem = PROBLEMS.iter().find(|problem| cause.message.starts_with(**problem))?;
                Some(StatusCause { field: cause.field, message: (*problem).into() })
            });
            let (causes, warnings) = (causes.collect(), withheld(warnings));
            Ok(Answer::Refused { code, reason, message: refusal(&message), causes, warnings })
        }
        Ok(Answer::NotPermitted { .. }) => Ok(Answer::NotPermitted { message: WITHHELD.into() }),
        Err(ApiError::Status { code, .. }) => Err(ApiError::Status { code, message: WITHHELD.into() }),
        Err(ApiError::Forbidden { .. }) => Err(ApiError::Forbidden { message: WITHHELD.into() }),
        Err(other) => Err(other),
    }
}

fn refusal(message: &str) -> String {
    let forbidden = message.strip_prefix("secrets \"").and_then(|rest| rest.split_once("\" is forbidden: "));
    let why = forbidden.map_or(message, |(_, why)| why);
    if ["namespaces \"", "exceeded quota: ", "unable to create new content"]
        .iter()
        .any(|start| why.starts_with(start))
    {
        return why.into();
    }
    let by_admission =
        ["admission webhook \"", "ValidatingAdmissionPolicy '"].iter().any(|by| why.starts_with(by));
    match why.split_once(" denied ") {
        Some((who, _)) if by_admission => format!("{who} denied the request; {WITHHELD}"),
        _ => format!("the server refuses it; {WITHHELD}"),
    }
}
