//! A report as one page that needs no other file and runs no script.

use super::Report;
use super::picture::{escaped, picture};
use super::text::Section;

const MOST_PARTITIONS: usize = 100;
const STYLE: &str = "\
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 880px; margin: 2em auto; padding: 0 1em }
h1 { margin-bottom: 0; overflow-wrap: anywhere } h2 { font-size: 1.1em; margin: 1.8em 0 .4em }
p { margin: .3em 0; color: #555; overflow-wrap: anywhere } svg { display: block; margin: 1em 0 }
section { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th { font-size: .75em; color: #666 } th, td { text-align: left; padding: .2em 1.6em .2em 0; border-bottom: 1px solid #eee }
.commands td:first-child { font-family: ui-monospace, monospace; white-space: pre-wrap; user-select: all }";

impl Report {
    /// The report as a self-contained HTML page, with a drawing of each measured column's key ranges.
    pub fn html(&self) -> String {
        let pictures = self
            .depths
            .iter()
            .map(|depth| picture(&[(&format!("Range of {} in each file", depth.column), depth)]));
        let body: String = pictures.chain(self.sections(MOST_PARTITIONS).iter().map(table)).collect();
        format!(
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{name}</title>\n<style>\n{STYLE}\n</style>\n</head>\n\
             <body>\n<h1>{name}</h1>\n<p>{}</p>\n<p>{}</p>\n{body}</body>\n</html>\n",
            escaped(&self.location),
            escaped(&self.summary()),
            name = escaped(&self.name),
        )
    }
}

fn table(Section { title, header, rows }: &Section) -> String {
    let class = if header.is_empty() { " class=\"commands\"" } else { "" };
    let header: String = header.iter().map(|name| format!("<th>{name}</th>")).collect();
    let row = |cells: &Vec<String>| {
        format!(
            "<tr>{}</tr>\n",
            cells.iter().map(|cell| format!("<td>{}</td>", escaped(cell))).collect::<String>()
        )
    };
    let rows: String = rows.iter().map(row).collect();
    format!(
        "<section>\n<h2>{}</h2>\n<table{class}>\n<tr>{header}</tr>\n{rows}</table>\n</section>\n",
        escaped(title)
    )
}
