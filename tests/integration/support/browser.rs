//! Opens a page in Chromium.

use regex::Regex;
use serde_json::Value;

use super::{Run, Sandbox, assets::browser, quoted};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --disable-sync --no-first-run \
    --disable-background-networking --disable-component-update --user-data-dir=profile \
    $([ $(id -u) = 0 ] && echo --no-sandbox)";

/// The page once its script has run, with this address after the `#`. None without a browser.
pub fn rendered(page: &str, address: &str) -> Option<Run> {
    let (program, sandbox) = (quoted(browser()?), Sandbox::offline());
    sandbox.write("page.html", page);
    Some(
        sandbox.shell(&format!(r#"{program} {FLAGS} --dump-dom "file://$PWD/page.html#{address}""#)).exits(0),
    )
}

/// What `probe.js` saw. The page's policy allows no second script, so it is taken out.
pub fn probed(page: &str, address: &str) -> Option<Value> {
    let probe = format!("<script>{}</script></body>", include_str!("probe.js"));
    let run = rendered(&page.replace("Content-Security-Policy", "").replace("</body>", &probe), address)?;
    let seen = Regex::new(r#"(?s)id="seen">(.*)</script>"#).unwrap().captures(&run.stdout);
    Some(serde_json::from_str(&seen.unwrap_or_else(|| panic!("{run}"))[1]).unwrap())
}
