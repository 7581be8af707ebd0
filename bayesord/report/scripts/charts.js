// Draws the figures that charts.py describes.
import { RULE, axisBelow, box, extent, filled, fitted, html, key, picture, scale, stroked, svg, text, textWidth } from "drawing.js";
import { pictureButtons } from "saving.js";

const HEIGHT = 180, ROW_HEIGHT = 24, RIGHT = 12;

const each = (draw) => (mark, x, y) =>
  mark.x.map((_, at) => {
    const shape = draw(mark, at, x(mark.x[at]), y(mark.y[at]), x(mark.x2?.[at]), y(mark.y2?.[at]));
    if (mark.tips.length) shape.append(svg("title", {}, mark.tips[at]));
    return shape;
  });

const MARKS = {
  dots: each((mark, _, cx, cy) => {
    const crowded = mark.x.length > 100;
    return svg("circle", { cx, cy, r: crowded ? 2.2 : 3.5, opacity: crowded ? 0.6 : 0.9, style: `fill:${mark.colour}` });
  }),
  rules: each((mark, _, x, y, x2, y2) => stroked(`M${x} ${y}L${x2} ${y2}`, mark.colour, 1.8)),
  boxes: each((mark, at, x, y, x2, y2) => filled(box(x + 0.3, y, x2 - 0.3, y2), mark.colour, { opacity: mark.opacity?.[at] ?? 1 })),
  line: (mark, x, y) => [stroked(mark.x.map((own, at) => `${at ? "L" : "M"}${x(own)} ${y(mark.y[at])}`).join(""), mark.colour, 2)],
};

function draw(chart, width) {
  const places = (...names) => chart.marks.flatMap((mark) => names.flatMap((name) => mark[name] ?? []));
  const top = chart.rows ? 4 : 26;
  const bottom = top + (chart.rows ? chart.rows.length * (chart.rowHeight ?? ROW_HEIGHT) : HEIGHT);
  const y = scale(chart.rows ? [chart.rows.length - 0.5, -0.5] : extent(places("y", "y2")), [bottom, top]);
  const names = chart.rows?.map((name, row) => [fitted(name, 0.42 * width), row]) ?? y.ticks(32).map((tick) => [`${tick}`, tick]);
  const left = 10 + Math.max(...names.map(([name]) => textWidth(name)));
  const across = places("x", "x2");
  const domain = chart.log ? extent(across.map(Math.log), 0.06).map(Math.exp) : extent(across, 0.03);
  const x = scale(domain, [left, width - RIGHT], chart.log);
  const legend = key(chart.key ?? [], left, bottom + 42, width);
  const label = fitted(chart.x, width);
  return picture(
    width, legend.bottom, chart.title,
    names.flatMap(([name, at]) => [stroked(`M${left} ${y(at)}H${x.last}`, RULE), text(name, left - 6, y(at), "end")]),
    chart.rows ? [] : text(fitted(chart.y, width), 0, 9),
    chart.marks.flatMap((mark) => MARKS[mark.kind](mark, x, y)),
    axisBelow(x, bottom),
    text(label, Math.min((left + x.last) / 2, width - textWidth(label) / 2), bottom + 31, "middle"),
    legend.parts,
  );
}

// Returns a function that draws them all: at a width, or else at their own.
export function startCharts() {
  const drawers = [...document.querySelectorAll("figure.chart")].map((figure) => {
    const chart = JSON.parse(figure.querySelector("script").textContent);
    const holder = figure.appendChild(html("div"));
    figure.querySelector("figcaption").append(...pictureButtons(() => [[chart.title, draw(chart, 560)]]));
    return (width) => holder.replaceChildren(draw(chart, width ?? (figure.clientWidth || 480)));
  });
  return (width) => drawers.forEach((drawer) => drawer(width));
}
