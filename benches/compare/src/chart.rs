//! Each row's ratio beside its target, as SVG. The axis is logarithmic, so it has dots and no bars.

use std::fmt::Write;

use anyhow::{Result, ensure};

use crate::line::{Line, short};

const WIDTH: usize = 890;
const TOP: usize = 64;
const ROW_HEIGHT: usize = 38;
/// Where the axis starts and ends.
const PLOT: [f64; 2] = [290.0, 700.0];

/// It has its own background, so it is legible on a page of either shade whatever the system prefers.
const STYLE: &str = "
    text { font-family: system-ui, Helvetica, Arial, sans-serif }
    .paper { fill: #ffffff } .ink { fill: #1f2328 } .faint { fill: #59636e } .grid { fill: #d8dee4 }
    .met { fill: #0969da } .missed { fill: #bc4c00 }
    @media (prefers-color-scheme: dark) {
      .paper { fill: #0d1117 } .ink { fill: #f0f6fc } .faint { fill: #9198a1 } .grid { fill: #30363d }
      .met { fill: #58a6ff } .missed { fill: #f0883e }
    }";

pub fn draw(lines: &[Line]) -> Result<String> {
    let rows: Vec<_> = lines.iter().filter_map(|line| Some((line, line.target?))).collect();
    ensure!(!rows.is_empty(), "no line has a target");
    let values = rows.iter().flat_map(|(line, target)| [line.range[0], line.range[1], *target]);
    let (least, most) = values.fold((1.0_f64, 1.0_f64), |(a, b), own| (a.min(own), b.max(own)));
    ensure!(least > 0.0, "a ratio is not above 0");
    let (least, most) = (least / 1.3, most * 1.3);
    let x = |ratio: f64| PLOT[0] + (PLOT[1] - PLOT[0]) * (ratio / least).ln() / (most / least).ln();

    let bottom = TOP + rows.len() * ROW_HEIGHT;
    let mut svg = Svg::new(bottom + 32)?;
    svg.text([16.0, 26.0], "ink", 16, "start", "How many times as fast as the other side")?;
    let legend =
        "A dot is the median pair, its line the range of the pairs, and a tick the target.";
    svg.text([16.0, 46.0], "faint", 12, "start", legend)?;
    let ticks = (-3..4).flat_map(|power| [1.0, 2.0, 5.0].map(|step| step * 10_f64.powi(power)));
    for tick in ticks.filter(|tick| (least..most).contains(tick)) {
        let class = if tick == 1.0 { "faint" } else { "grid" };
        svg.rect([x(tick) - 0.5, TOP as f64], [1.0, (bottom - TOP) as f64], class)?;
        svg.text([x(tick), bottom as f64 + 16.0], "faint", 11, "middle", &tick.to_string())?;
    }
    for (index, (line, target)) in rows.into_iter().enumerate() {
        let y = (TOP + index * ROW_HEIGHT + ROW_HEIGHT / 2) as f64;
        let class = if line.is_missed() { "missed" } else { "met" };
        let [low, high] = line.range.map(x);
        svg.text([16.0, y - 2.0], "ink", 13, "start", &line.name)?;
        svg.text([16.0, y + 12.0], "faint", 11, "start", &line.peer_name)?;
        svg.rect([x(target) - 1.0, y - 11.0], [2.0, 22.0], "ink")?;
        svg.rect([low, y - 1.5], [high - low, 3.0], class)?;
        svg.dot([x(line.ratio), y], class)?;
        svg.text([748.0, y + 4.0], class, 14, "end", &short(line.ratio))?;
        svg.text([758.0, y + 4.0], "faint", 11, "start", &format!("target {}", line.verdict()))?;
    }
    Ok(svg.0 + "</svg>\n")
}

struct Svg(String);

impl Svg {
    fn new(height: usize) -> Result<Self> {
        let size = format!(r#"width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}""#);
        let mut svg = Self(format!("<svg xmlns=\"http://www.w3.org/2000/svg\" {size}>\n"));
        writeln!(svg.0, "<style>{STYLE}\n</style>")?;
        svg.rect([0.0, 0.0], [WIDTH as f64, height as f64], "paper")?;
        Ok(svg)
    }

    fn rect(&mut self, [x, y]: [f64; 2], [width, height]: [f64; 2], class: &str) -> Result<()> {
        let place = format!(r#"x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}""#);
        Ok(writeln!(self.0, r#"<rect class="{class}" {place}/>"#)?)
    }

    fn dot(&mut self, [x, y]: [f64; 2], class: &str) -> Result<()> {
        Ok(writeln!(self.0, r#"<circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="5.5"/>"#)?)
    }

    fn text(
        &mut self,
        at: [f64; 2],
        class: &str,
        size: u8,
        anchor: &str,
        text: &str,
    ) -> Result<()> {
        let ([x, y], text) = (at, text.replace('&', "&amp;").replace('<', "&lt;"));
        let look = format!(r#"class="{class}" font-size="{size}" text-anchor="{anchor}""#);
        Ok(writeln!(self.0, r#"<text {look} x="{x:.1}" y="{y:.1}">{text}</text>"#)?)
    }
}
