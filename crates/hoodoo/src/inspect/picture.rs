//! Key ranges as an SVG drawing: a bar for each file.

use super::text::{count, printable, size};
use super::{Depth, FileRange};

const WIDTH: f64 = 880.0;
const MARGIN: f64 = 20.0;
const TOP: f64 = 64.0;
const PLOT_HEIGHT: f64 = 280.0;
const THICKEST_BAR: f64 = 18.0;
/// With more, bars are too thin to point at, and a path for each partition keeps the drawing small.
const MOST_SINGLE_BARS: usize = 1_000;
/// Neighbouring partitions differ in colour.
const COLOURS: [&str; 4] = ["#c2552d", "#2f6f8f", "#d9a03a", "#5b8c5a"];

/// Draws titled panels side by side, as one SVG document. Each has the files of a partition together.
pub fn picture(panels: &[(&str, &Depth)]) -> String {
    let most = panels.iter().map(|(_, depth)| depth.ranges.len()).max().unwrap_or(0);
    let plot_height = PLOT_HEIGHT.min(most.max(1) as f64 * THICKEST_BAR);
    let (height, step) = (TOP + plot_height + 36.0, (WIDTH - MARGIN) / panels.len().max(1) as f64);
    let drawn = panels.iter().enumerate().map(|(at, (title, depth))| {
        let panel = panel(title, depth, step - MARGIN, plot_height);
        format!("<g transform=\"translate({:.0} 0)\">\n{panel}</g>\n", MARGIN + at as f64 * step)
    });
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" role=\"img\" \
         font-family=\"system-ui, sans-serif\" font-size=\"13\" fill=\"#555\">\n\
         <rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"#fbf8f3\"/>\n{}</svg>\n",
        drawn.collect::<String>()
    )
}

fn panel(title: &str, depth: &Depth, width: f64, height: f64) -> String {
    let pitch = (height / depth.ranges.len().max(1) as f64).min(THICKEST_BAR);
    let thickness = if pitch > 1.2 { pitch * 0.75 } else { pitch };
    let place = |row: usize, file: &FileRange| {
        let length = ((file.to - file.from) * width).max(1.0);
        ((file.from * width).min(width - length), TOP + row as f64 * pitch, length)
    };
    let (mut bars, mut rows) = (String::new(), 0..);
    for (files, colour) in
        depth.ranges.chunk_by(|a, b| a.partition == b.partition).zip(COLOURS.iter().cycle())
    {
        let files = files.iter().zip(rows.by_ref()).map(|(file, row)| (file, place(row, file)));
        if depth.ranges.len() > MOST_SINGLE_BARS {
            let path: String =
                files.map(|(_, (x, y, length))| format!("M{x:.0} {y:.1}h{length:.0}")).collect();
            bars += &format!(
                "<path stroke=\"{colour}\" stroke-width=\"{:.2}\" d=\"{path}\"/>\n",
                thickness.max(0.2)
            );
            continue;
        }
        bars.extend(files.map(|(file, (x, y, length))| {
            format!(
                "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{length:.1}\" height=\"{thickness:.1}\" fill=\"{colour}\">\
                 <title>{}</title></rect>\n",
                escaped(format!("{} {}", file.partition, size(file.bytes)).trim_start())
            )
        }));
    }
    let [least, greatest] =
        [&depth.least, &depth.greatest].map(|end| escaped(end.as_deref().unwrap_or_default()));
    let (files, axis, labels) =
        (count(depth.ranges.len() as u64, "file"), TOP + height + 4.0, TOP + height + 22.0);
    format!(
        "<text y=\"30\" font-size=\"16\" font-weight=\"600\" fill=\"#222\">{}</text>\n\
         <text y=\"50\">{files}; a search for one {} opens {:.1} in each partition</text>\n{bars}\
         <path stroke=\"#999\" d=\"M0 {axis}h{width}\"/>\n\
         <text y=\"{labels}\">{least}</text><text x=\"{width}\" y=\"{labels}\" text-anchor=\"end\">{greatest}</text>\n",
        escaped(title),
        escaped(&depth.column),
        depth.mean,
    )
}

/// Text that stays text in an element or a quoted attribute, in HTML and in XML.
pub(super) fn escaped(text: &str) -> String {
    let escape = |char: char| match char {
        '&' | '<' | '>' | '"' | '\'' => format!("&#{};", u32::from(char)),
        '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER.to_string(),
        other => other.to_string(),
    };
    printable(text).chars().map(escape).collect()
}
