//! `web_fetch`

use std::{
    io,
    sync::{Arc, LazyLock},
    time::Duration,
};

use encoding_rs::{Encoding, UTF_8};
use htmd::{
    Element,
    element_handler::Handlers,
    options::{NestingDepthLimit, Options},
};
use regex_lite::Regex;
use reqwest::{Response, Url, header};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    agent::{Context, Effect, Tool, ToolResult},
    disk,
    model::{Picture, http_client, read_body},
    protocol::ToolOutput,
    store::SessionDir,
    text,
};

const TIMEOUT: Duration = Duration::from_secs(30);
const MOST_HOPS: usize = 5;
const LARGEST_PAGE: usize = 10 << 20;
const LONGEST_RESULT: usize = 25_000;
/// The conversion recurses, so a deeper page would overflow the stack.
const DEEPEST_ELEMENT: usize = 200;
const NOT_CONTENT: [&str; 8] = ["script", "style", "noscript", "template", "svg", "iframe", "nav", "head"];

/// In the header, or else in the page's own start.
static CHARSET: LazyLock<Regex> = LazyLock::new(|| text::pattern(r#"(?i)charset=["']?([\w-]+)"#));
static PRE: LazyLock<Regex> = LazyLock::new(|| text::pattern(r"<pre\b[^>]*>(?:\s*<code\b(?<attributes>[^>]*)>)?"));
/// A picture that is spelt out in the page.
static INLINE_DATA: LazyLock<Regex> = LazyLock::new(|| text::pattern(r"\(data:[^)\s]*"));

pub struct WebFetch(pub SessionDir);

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    url: String,
}

impl Tool for WebFetch {
    type Input = Input;
    const NAME: &'static str = "web_fetch";
    const DESCRIPTION: &'static str = "Get a web page as Markdown.";
    const CONCURRENT: bool = true;

    fn effect(&self, input: Input) -> Effect {
        Effect::Fetch(input.url)
    }

    async fn run(&self, Input { url }: Input, _: &str, _: &Arc<Context>) -> ToolResult {
        let address = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let address = address.ok_or("Give a whole address, which starts with https:// or http://.")?;
        let session = self.0.clone();
        // A hostile page can be slow to parse as well as to arrive.
        let read = tokio::time::timeout(TIMEOUT, async {
            let page = fetch(address).await?;
            disk::blocking(|| Ok(page.read(session))).await.map_err(|error| error.to_string())?
        });
        let read = read.await.unwrap_or_else(|_| Err(format!("it took over {}", text::duration(TIMEOUT))));
        read.map_err(|why| format!("{}: {why}", text::brief(&url, 300)))
    }
}

struct Page {
    url: Url,
    content_type: String,
    body: Vec<u8>,
}

fn header_of(response: &Response, name: header::HeaderName) -> &str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The rules were asked about one host, so a redirect to another is left for the model to follow.
async fn fetch(mut url: Url) -> Result<Page, String> {
    let failure = |error: reqwest::Error| text::root_cause(&error);
    for _ in 0..MOST_HOPS {
        let request = http_client(&url).map_err(failure)?.get(url.clone());
        let mut response = request
            .header(header::ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.5")
            .send()
            .await
            .map_err(failure)?;
        let status = response.status();
        if status.is_redirection() {
            let next =
                response.url().join(header_of(&response, header::LOCATION)).map_err(|error| error.to_string())?;
            if next.host() != url.host() {
                return Err(format!("it has moved to another host; fetch {next}"));
            }
            url = next;
            continue;
        }
        let body = read_body(&mut response, LARGEST_PAGE).await.map_err(failure)?;
        return if !status.is_success() {
            Err(format!(
                "HTTP {status}: {}",
                if body.starts_with(b"{") { text::brief(&text::decode(&body), 500) } else { "no page".into() }
            ))
        } else if body.len() > LARGEST_PAGE {
            Err(format!("it is over {} MiB; download it with bash", LARGEST_PAGE >> 20))
        } else {
            Ok(Page {
                url: response.url().clone(),
                content_type: header_of(&response, header::CONTENT_TYPE).to_lowercase(),
                body,
            })
        };
    }
    Err("it redirects too often".into())
}

impl Page {
    fn read(self, session: SessionDir) -> ToolResult {
        let Self { url, content_type, body } = self;
        if Picture::starts(&body) {
            let picture = Picture::new(url.as_str(), &body)?;
            return Ok(ToolOutput {
                content: picture.caption.clone(),
                pictures: vec![picture],
                ..ToolOutput::default()
            });
        }
        let declared = format!("{content_type} {}", String::from_utf8_lossy(&body[..body.len().min(1024)]));
        let label = CHARSET.captures(&declared).map_or(String::new(), |found| found[1].to_owned());
        let decoded = Encoding::for_label(label.as_bytes()).unwrap_or(UTF_8).decode(&body).0;
        if text::is_binary(&decoded) || body.starts_with(b"%PDF-") {
            return Err(format!("it is {content_type}, not text; download it with bash"));
        }
        let whole = if content_type.contains("html") {
            markdown(&decoded).map_err(|error| error.to_string())?
        } else {
            decoded.into_owned()
        };
        let shown = text::head(&whole, LONGEST_RESULT);
        let rest = (shown.len() < whole.len()).then(|| session.save_output(&whole)).flatten();
        let rest =
            rest.map_or(String::new(), |path| format!("\n[It goes on. The whole page is in {} ]", path.display()));
        Ok(format!("{url}\n\n{shown}{rest}").into())
    }
}

fn markdown(html: &str) -> io::Result<String> {
    let options = Options { nesting_depth_limit: NestingDepthLimit::Omit(DEEPEST_ELEMENT), ..Options::default() };
    let marked = |before: &'static str, after: &'static str| {
        move |handlers: &dyn Handlers, element: &Element<'_>| {
            let inside = handlers.walk_children(element.node, element.context).content;
            Some(format!("{before}{inside}{after}").into())
        }
    };
    let converter = htmd::HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(NOT_CONTENT.to_vec())
        .add_handler(vec!["sup"], marked("^", ""))
        .add_handler(vec!["del", "s"], marked("~~", "~~"));
    // Only a `code` in a `pre` is fenced and keeps its spaces, and Sphinx writes none.
    let html = PRE.replace_all(html, "<pre><code$attributes>").replace("</pre>", "</code></pre>");
    // A model reads names, and doesn't render them.
    let markdown = converter.build().convert(&html)?.replace("\\_", "_");
    Ok(if markdown.trim().is_empty() {
        "[The page has no text; it may need JavaScript.]".into()
    } else {
        INLINE_DATA.replace_all(&markdown, "(data:").into()
    })
}
