//! Lays a document out as a ticket: the verdict and what to do, with the rest folded.

use itertools::Itertools;

use super::document::{Block, Document, Instruction, OnPage};
use crate::escape::{self, BREAK, escaped};

/// The further rows of a table are folded.
const MAX_ROWS: usize = 12;
/// With more headlines than this, all but the first are folded.
const MAX_HEADLINES: usize = 4;

impl Document {
    pub(super) fn to_markdown(&self) -> String {
        let (body, footer) =
            self.0.split_at(self.0.len() - usize::from(matches!(self.0.last(), Some(Block::Footer(_)))));
        let headlines = body.iter().positions(|block| matches!(block, Block::Headline(..))).collect_vec();
        let (lead, rest) =
            body.split_at(if headlines.len() > MAX_HEADLINES { headlines[1] } else { body.len() });
        let rest =
            (!rest.is_empty()).then(|| folded("Each finding in full", &rest.iter().map(block).join("\n\n")));
        let is_folded = |block: &&Block| matches!(block, Block::Table { on_page: OnPage::Folded(_), .. });
        let (details, lead): (Vec<_>, Vec<_>) = lead.iter().partition(is_folded);
        format!(
            "{}\n",
            lead.into_iter()
                .chain(details)
                .map(block)
                .chain(rest)
                .chain(footer.iter().map(block))
                .format("\n\n")
        )
    }
}

/// The title is HTML, and so never text from a cluster.
fn folded(title: &str, content: &str) -> String {
    format!("<details><summary>{title}</summary>\n\n{content}\n\n</details>")
}

fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    let row = |cells: &mut dyn Iterator<Item = String>| format!("| {} |", cells.format(" | "));
    let head =
        [row(&mut header.iter().map(|title| markdown(title))), row(&mut header.iter().map(|_| "---".into()))];
    head.into_iter()
        .chain(rows.iter().map(|cells| row(&mut cells.iter().map(|cell| markdown(cell)))))
        .join("\n")
}

fn block(block: &Block) -> String {
    match block {
        Block::Headline(mark, text, _) => format!("### {} {}", mark.symbol(), markdown(text)),
        Block::Paragraph(text) => markdown(text),
        Block::Table { header, rows, on_page: OnPage::Folded(title) } => folded(title, &table(header, rows)),
        Block::Table { header, rows, .. } if rows.len() > MAX_ROWS + 1 => {
            let (first, rest) = rows.split_at(MAX_ROWS);
            format!(
                "{}\n\n{}",
                table(header, first),
                folded(&format!("{} more", rest.len()), &table(header, rest))
            )
        }
        Block::Table { header, rows, .. } => table(header, rows),
        Block::Steps(title, steps) => {
            let items = steps.iter().enumerate().map(|(index, Instruction { text, commands })| {
                // An indented block has no closing fence for its text to forge.
                let code = commands.iter().map(|command| format!("\n       {}", escaped(command))).join("");
                format!("{}. {}{}{code}", index + 1, markdown(text), if code.is_empty() { "" } else { "\n" })
            });
            format!("**{title}**\n\n{}", items.format("\n\n"))
        }
        Block::Code(lines) => lines.iter().map(|line| format!("    {line}")).join("\n"),
        Block::Footer(lines) => markdown(&lines.join(BREAK.as_str())),
    }
}

/// Text that no Markdown renderer turns into markup, HTML, a link or a mention.
fn markdown(text: &str) -> String {
    let line = |line: &str| {
        let line = escaped(line.trim()).replace('\\', "\\\\");
        let escape = |c: char| if "`*_[]<>|&#~@$".contains(c) { format!("\\{c}") } else { c.to_string() };
        line.chars().map(escape).join("").replace("://", "\\://").replace("www.", "www\\.")
    };
    escape::lines(text).map(line).join("<br>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_in_text_stays_text() {
        assert_eq!(
            markdown(&format!("<b>[a](x://y)|`\\{BREAK}\x1b")),
            r"\<b\>\[a\](x\://y)\|\`\\<br>\\u{1b}"
        );
    }
}
