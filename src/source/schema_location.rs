//! JSON schemas from `--schema-location`: folders and URLs, in kubeconform's notation.

use std::{
    fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use serde_json::Value as Json;
use ureq::Agent;

use super::{
    publish::publish,
    web::{self, is_loopback},
};
use crate::{
    cluster::Version,
    error::{Error, Result},
};

/// For one download, from the name lookup to the last byte.
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_MEBIBYTES: u64 = 32;
const LAYOUT: &str =
    "/{{.NormalizedKubernetesVersion}}-standalone{{.StrictSuffix}}/{{.ResourceKind}}{{.KindSuffix}}.json";

pub struct SchemaLocations {
    templates: Vec<String>,
    cache: Option<PathBuf>,
    insecure: bool,
    /// `master`, or such as `v1.32.0`.
    version: String,
    strict: bool,
    timeout: Duration,
    agent: OnceLock<Agent>,
}

impl SchemaLocations {
    /// Without a `version` it is `master`. `default` stands for the bundled schemas, and is left out.
    pub fn new(
        locations: &[String],
        cache: Option<PathBuf>,
        insecure: bool,
        version: Option<Version>,
        strict: bool,
    ) -> Result<Self> {
        let complete = |location: &String| match location.ends_with("json") {
            true => location.clone(),
            false => format!("{}{LAYOUT}", location.trim_end_matches('/')),
        };
        let version = version.map_or("master".into(), |version| {
            format!("v1.{}.{}", version.minor, version.patch.unwrap_or(0))
        });
        let templates = locations.iter().filter(|location| *location != "default").map(complete).collect();
        let locations =
            Self { templates, cache, insecure, version, strict, timeout: TIMEOUT, agent: OnceLock::new() };
        // A mistake in a template shows now, not on the day that a custom resource is added.
        for template in &locations.templates {
            locations.expand(template, "v1", "kind")?;
        }
        Ok(locations)
    }

    /// A folder that is not there would pass for one without the schema.
    pub fn require_folders(locations: &[String]) -> Result<()> {
        for location in
            locations.iter().filter(|location| *location != "default" && !location.contains("://"))
        {
            let fixed = location
                .split_once("{{")
                .map_or(Some(location.as_str()), |(start, _)| Some(start.rsplit_once('/')?.0));
            if let Some(missing) = fixed.filter(|path| !path.is_empty() && !Path::new(path).exists()) {
                return Err(Error::new(
                    format!("--schema-location {missing} does not exist"),
                    "check the path, or leave the flag out",
                ));
            }
        }
        Ok(())
    }

    /// The first schema that is found and can be parsed.
    pub fn find(&self, api_version: &str, kind: &str) -> Result<Option<Json>> {
        if !api_version.splitn(2, '/').chain([kind]).all(is_plain_name) {
            return Ok(None);
        }
        for template in &self.templates {
            let place = self.expand(template, api_version, kind)?;
            let is_url = place.starts_with("http://") || place.starts_with("https://");
            if let Some(schema) = if is_url { self.fetch(&place)? } else { read(Path::new(&place))? } {
                return Ok(Some(schema));
            }
        }
        Ok(None)
    }

    fn expand(&self, template: &str, api_version: &str, kind: &str) -> Result<String> {
        let (group, version) = api_version.split_once('/').unwrap_or((api_version, api_version));
        let suffix = match api_version.contains('/') {
            true => format!("-{}-{version}", group.split('.').next().unwrap_or_default()),
            false => format!("-{version}"),
        };
        let (kind, suffix) = (kind.to_lowercase(), suffix.to_lowercase());
        let variables = [
            (".Group", group),
            (".ResourceKind", &kind),
            (".ResourceAPIVersion", version),
            (".KindSuffix", &suffix),
            (".NormalizedKubernetesVersion", &self.version),
            (".StrictSuffix", if self.strict { "-strict" } else { "" }),
        ];
        let mut pieces = template.split("{{");
        let mut place = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, after) = piece.split_once("}}").unwrap_or_default();
            let Some((_, value)) = variables.iter().find(|(known, _)| *known == name.trim()) else {
                let known = variables.map(|(name, _)| format!("{{{{{name}}}}}")).join(", ");
                let cause = format!(
                    "--schema-location {} has a variable that is unknown or not closed",
                    web::without_credentials(template)
                );
                return Err(Error::new(cause, format!("use {known}")));
            };
            place.extend([*value, after]);
        }
        Ok(place)
    }

    fn fetch(&self, url: &str) -> Result<Option<Json>> {
        let name = super::digest::of_text(url);
        if let Some(cache) = &self.cache
            && let Some(schema) = read(&cache.join(&name))?
        {
            return Ok(Some(schema));
        }
        let body = match self.download(url) {
            Ok(body) => body,
            Err(ureq::Error::StatusCode(404)) => return Ok(None),
            Err(error) => return Err(self.failure(url, &error)),
        };
        let schema = parse(&body);
        if let (Some(cache), Some(_)) = (&self.cache, &schema) {
            keep(cache, &name, &body).map_err(|error| {
                let cause = format!("cannot write to the schema cache {}: {error}", cache.display());
                Error::new(cause, "give --cache a folder that you can write to")
            })?;
        }
        Ok(schema)
    }

    fn download(&self, url: &str) -> Result<Vec<u8>, ureq::Error> {
        let agent = self.agent.get_or_init(|| web::agent(self.timeout, self.insecure));
        let config = agent.get(url).config().https_only(url.starts_with("https://"));
        let request = if is_loopback(url) { config.proxy(None) } else { config }.build();
        request.call()?.body_mut().with_config().limit(MAX_MEBIBYTES << 20).read_to_vec()
    }

    fn failure(&self, url: &str, error: &ureq::Error) -> Error {
        let why = match error {
            ureq::Error::StatusCode(status) => format!("the server answered {status}"),
            ureq::Error::Timeout(_) => format!("no answer within {:?}", self.timeout),
            ureq::Error::BodyExceedsLimit(_) => format!("it is larger than {MAX_MEBIBYTES} MiB"),
            ureq::Error::BadUri(_) => "it is not a valid URL".into(),
            _ => error.to_string(),
        };
        let next_step = match why.contains("certificate") {
            true => {
                "trust the server's authority with SSL_CERT_FILE, or pass --offline --insecure-skip-tls-verify"
            }
            false => "check --schema-location and HTTPS_PROXY, or give the definition with --crd",
        };
        Error::new(format!("cannot download the schema {}: {why}", web::without_credentials(url)), next_step)
    }
}

/// A name from a manifest must not lead out of the location, nor add to its URL.
fn is_plain_name(name: &str) -> bool {
    name.split('.').all(|label| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    })
}

fn parse(bytes: &[u8]) -> Option<Json> {
    serde_json::from_slice(bytes).ok().filter(Json::is_object)
}

pub(super) fn read(path: &Path) -> Result<Option<Json>> {
    let (mut bytes, limit) = (Vec::new(), MAX_MEBIBYTES << 20);
    let why = match fs::File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 <= limit => return Ok(parse(&bytes)),
        Ok(_) => format!("it is larger than {MAX_MEBIBYTES} MiB"),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => error.to_string(),
    };
    Err(Error::new(
        format!("cannot read the schema {}: {why}", path.display()),
        "check --schema-location and --cache",
    ))
}

/// The file appears whole, so that another run never reads half of it.
fn keep(cache: &Path, name: &str, body: &[u8]) -> io::Result<()> {
    fs::create_dir_all(cache)?;
    publish(&cache.join(name), |mut file| file.write_all(body))
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    fn locations(templates: &[String]) -> SchemaLocations {
        SchemaLocations::new(templates, None, false, "1.32".parse().ok(), true).unwrap()
    }

    #[test]
    fn templates_expand_as_in_kubeconform() {
        for (location, api_version, expected) in [
            ("s/", "networking.k8s.io/v1", "s/v1.32.0-standalone-strict/thing-networking-v1.json"),
            ("s", "v1", "s/v1.32.0-standalone-strict/thing-v1.json"),
            ("{{ .Group }}/{{.ResourceKind}}_{{.ResourceAPIVersion}}.json", "a.io/v2", "a.io/thing_v2.json"),
        ] {
            let locations = locations(&["default".into(), location.into()]);
            assert_eq!(locations.expand(&locations.templates[0], api_version, "Thing").unwrap(), expected);
        }
        for wrong in ["{{.Kind}}.json", "{{.Group.json"] {
            assert!(SchemaLocations::new(&[wrong.into()], None, false, None, true).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_manifest_cannot_lead_out_of_the_location() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("schemas/a.io")).unwrap();
        for name in ["outside.json", "schemas/a.io/inside.json"] {
            fs::write(folder.path().join(name), "{}").unwrap();
        }
        let locations = locations(&[format!(
            "{}/schemas/{{{{.Group}}}}/{{{{.ResourceKind}}}}.json",
            folder.path().display()
        )]);
        assert!(locations.find("a.io/v1", "Inside").unwrap().is_some());
        for (api_version, kind) in [("../v1", "Outside"), ("a.io/v1", "../../Outside"), ("/v1", "../Outside")]
        {
            assert_eq!(locations.find(api_version, kind), Ok(None), "{api_version} {kind}");
        }
        assert!(locations.agent.get().is_none());
    }

    #[test]
    fn a_server_that_hangs_is_given_up_on_and_its_password_is_not_shown() {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = silent.local_addr().unwrap();
        let mut locations = locations(&[format!("http://user:hidden@{address}/a.json")]);
        locations.timeout = Duration::from_millis(50);
        let error = locations.find("a.io/v1", "Thing").unwrap_err();
        assert_eq!(
            error.cause,
            format!("cannot download the schema http://{address}/a.json: no answer within 50ms")
        );
    }
}
