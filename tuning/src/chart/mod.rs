//! Line and bar charts as SVG. They have no background, and read on light pages and on dark ones.

mod scale;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub use scale::Scale;

use anyhow::{Context, Result};

/// Each series of a chart gets one of these.
pub const COLORS: [(u8, u8, u8); 8] = [
    (0x2f, 0x81, 0xf7),
    (0xe1, 0x6f, 0x24),
    (0x1f, 0xa5, 0x88),
    (0xb0, 0x62, 0xe0),
    (0xe0, 0x4b, 0x7a),
    (0xb8, 0x9a, 0x10),
    (0x28, 0xb4, 0xd8),
    (0x8a, 0x8f, 0x98),
];

/// The color of text and axes. Its contrast is over 4 against both white and black.
const INK: RGBColor = RGBColor(0x72, 0x7b, 0x86);
const SIZE: (u32, u32) = (640, 340);
/// With more bars than this, their figures would run into each other.
const MOST_FIGURES: usize = 12;

type Drawn<T> = std::result::Result<T, DrawingAreaErrorKind<std::io::Error>>;
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Scale, Scale>>;

pub struct Series {
    pub name: String,
    /// For bars, `x` is the number of the group.
    pub points: Vec<(f64, f64)>,
}

/// The legend is left to the page, which has room for long names.
pub fn lines(x: Scale, y: Scale, series: &[Series]) -> Result<String> {
    render(|area| {
        let mut chart = frame(area, x, y, true)?;
        for (series, color) in series.iter().zip(colors()) {
            chart.draw_series(LineSeries::new(series.points.clone(), color.stroke_width(2)))?;
            chart
                .draw_series(series.points.iter().map(|&at| Circle::new(at, 4, color.filled())))?;
        }
        Ok(())
    })
}

pub struct Bars<'a> {
    pub title: &'a str,
    pub groups: Vec<String>,
    pub y: Scale,
    pub show: fn(f64) -> String,
    /// A legend in the chart has room only for short names.
    pub has_legend: bool,
}

impl Bars<'_> {
    pub fn draw(self, series: &[Series]) -> Result<String> {
        let count = self.groups.len();
        let ticks = (0..).map(f64::from).zip(self.groups).step_by(count.div_ceil(16).max(1));
        let mut x = Scale::of_ticks(self.title, ticks.collect());
        x.span = -0.5..count as f64 - 0.5;
        let width = 0.8 / series.len() as f64;
        render(|area| {
            let mut chart = frame(area, x, self.y, false)?;
            for (place, (one, color)) in series.iter().zip(colors()).enumerate() {
                for &(group, value) in &one.points {
                    let middle = group - 0.4 + width * (place as f64 + 0.5);
                    let corners = [(middle - 0.45 * width, 0.0), (middle + 0.45 * width, value)];
                    chart.draw_series([Rectangle::new(corners, color.filled())])?;
                    if count * series.len() <= MOST_FIGURES {
                        let (left, top) = chart.backend_coord(&(middle, value));
                        let style = font().pos(Pos::new(HPos::Center, VPos::Bottom));
                        area.draw_text(&(self.show)(value), &style, (left, top - 2))?;
                    }
                }
                if self.has_legend {
                    let left = 100 + 90 * place as i32;
                    area.draw(&Rectangle::new([(left, 2), (left + 12, 14)], color.filled()))?;
                    area.draw_text(&one.name, &font(), (left + 18, 2))?;
                }
            }
            Ok(())
        })
    }
}

fn colors() -> impl Iterator<Item = RGBColor> {
    COLORS.into_iter().cycle().map(|(red, green, blue)| RGBColor(red, green, blue))
}

fn font() -> TextStyle<'static> {
    ("sans-serif", 17).into_font().color(&INK)
}

fn render(draw: impl FnOnce(&Area) -> Drawn<()>) -> Result<String> {
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    draw(&area).and_then(|()| area.present()).context("cannot draw a chart")?;
    drop(area);
    Ok(svg)
}

fn frame<'a, 'b>(area: &'a Area<'b>, x: Scale, y: Scale, has_x_grid: bool) -> Drawn<Chart<'a, 'b>> {
    let titles = (x.title.clone(), y.title.clone());
    let mut chart = ChartBuilder::on(area)
        .margin_top(28)
        .margin_right(30)
        .margin_left(4)
        .margin_bottom(4)
        .x_label_area_size(46)
        .y_label_area_size(84)
        .build_cartesian_2d(x, y)?;
    let mut mesh = chart.configure_mesh();
    if !has_x_grid {
        mesh.disable_x_mesh();
    }
    mesh.x_desc(titles.0).y_desc(titles.1).label_style(font()).axis_desc_style(font());
    mesh.bold_line_style(INK.mix(0.2)).axis_style(INK.mix(0.5)).draw()?;
    Ok(chart)
}
