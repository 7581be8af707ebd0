// Draws a view: all raters with the consensus, and one rater alone.
import { ASIDE, INK, RULE, axisBelow, box, clamp, extent, filled, fitted, key, picture, scale, stroked, svg, text } from "drawing.js";
import { data } from "series.js";

export const LEFT = 52, RIGHT = 8;
const TOP = 22, OVERLAY_HEIGHT = 220, LINE_HEIGHT = 13;
const MOST_CORNERS = 100_000; // In all the grey lines of a crowd, which is drawn more coarsely.
const SPIKES = 0.1; // Stretching makes spikes of relative traces that barely move. So many ends are cut off.
const BAND = "color-mix(in srgb, var(--link) 35%, var(--paper))";
// Warm colours, as the labels' are cool.
const PICKED = ["#d1381b,#ff7a5c", "#b0279c,#f582e2", "#b36b00,#ffb340", "#7a4a2b,#d9ad8c"].map((pair) => `light-dark(${pair})`);

const tenth = (pixels) => Math.round(pixels * 10) / 10;

// The points in view as cells of whole pixels. Each has a pixel at least, which it may have to share.
export function cellsOf(series, { from, to }, width, grain = 1) {
  const columns = Math.max(Math.floor((width - LEFT - RIGHT) / grain), 1), size = (width - LEFT - RIGHT) / columns;
  const column = (time) => Math.round(((time - from) / (to - from)) * columns), cells = [];
  for (const point of series.between(from, to)) {
    const left = clamp(column(series.start(point)), 0, columns - 1), right = clamp(column(series.end(point)), left + 1, columns);
    const last = cells.at(-1);
    if (last && right <= last.right) last.points.push(point);
    else cells.push({ left: Math.max(left, last?.right ?? 0), right, points: [point] });
  }
  return cells.map(({ left, right, points }) => ({ left: tenth(LEFT + left * size), right: tenth(LEFT + right * size), points }));
}

// Level across each cell, passing through the highest and lowest of the points that share it.
function line(cells, height) {
  let path = "", reached, level;
  for (const { left, right, points } of cells) {
    const heights = points.map(height).filter(Number.isFinite).map(tenth);
    if (!heights.length) continue;
    const corners = [heights[0], heights.reduce((a, b) => Math.min(a, b)), heights.reduce((a, b) => Math.max(a, b)), heights.at(-1)];
    if (left !== reached) path += `M${left} ${(level = heights[0])}`;
    for (const corner of corners) if (corner !== level) path += `V${(level = corner)}`;
    path += `H${(reached = right)}`;
  }
  return path;
}

// Boxes between the [top, bottom] that each cell has, joining neighbours that are alike.
function area(cells, sides) {
  const boxes = [];
  for (const cell of cells) {
    const [top, bottom] = sides(cell).map(tenth), last = boxes.at(-1);
    if (last?.[2] === cell.left && last[1] === top && last[3] === bottom) last[2] = cell.right;
    else if (bottom > top) boxes.push([cell.left, top, cell.right, bottom]);
  }
  return boxes.map((own) => box(...own)).join("");
}

// The states stacked, lowest at the bottom, by each one's mean `percent` in a cell.
function strip(series, cells, top, height, percent, more) {
  const reached = new Map(cells.map((cell) => [cell, top + height]));
  return series.dimension.colours.map((colour, state) => {
    const sides = (cell) => {
      const bottom = reached.get(cell), sum = cell.points.reduce((total, point) => total + percent(point, state), 0);
      reached.set(cell, bottom - (height * sum) / cell.points.length / 100);
      return [reached.get(cell), bottom];
    };
    return filled(area(cells, sides), colour, more);
  });
}

const labelled = (series) => (point, state) => 100 * (series.state(point) === state);
const percents = (series, kind) => (point, state) => series.percent(kind, point, state);

function valueAxis({ words }, y, spacing) {
  const all = y.ticks(spacing).filter((tick) => !words.length || tick in words);
  const ticks = y(all[0]) - y(all[1]) < LINE_HEIGHT ? [all[0], all.at(-1)] : all;
  return ticks.flatMap((tick) => [
    stroked(`M${LEFT - 3} ${y(tick)}h3`, ASIDE),
    text(fitted(words[tick] ?? `${tick}`, LEFT - 5), LEFT - 5, y(tick), "end"),
  ]);
}

function levelLines({ levels, dimension }, y, cells) {
  if (!cells.length) return text("nothing to show here", LEFT + 8, (y.first + y.last) / 2);
  const dashed = (level, state) =>
    stroked(`M${cells[0].left} ${y(level)}H${cells.at(-1).right}`, dimension.colours[state], 1.5, { "stroke-dasharray": "5 4" });
  return levels.flatMap((level, state) => (Number.isFinite(level) ? [dashed(level, state)] : []));
}

const timeAxis = ({ from, to }, width, y) => axisBelow(scale([from, to], [LEFT, width - RIGHT]), y, " s");

// From values to the overlay's pixels. It holds the whole recording, so zooming does not move it.
export function overlayScale({ traces, consensus }) {
  const all = Float64Array.from(traces.flatMap((trace) => [trace.beside(trace.low), trace.beside(trace.high)]).filter(Number.isFinite)).sort();
  const cut = data.relative ? Math.floor(SPIKES * all.length) : 0, ends = [all[cut], all.at(-1 - cut)];
  return scale(extent([...ends, consensus.low, consensus.high, ...consensus.levels], 0.04), [TOP + OVERLAY_HEIGHT, TOP]);
}

export function drawOverlay(view, width) {
  const { traces, consensus, dimension } = view.panel, y = overlayScale(view.panel);
  const cells = cellsOf(consensus, view, width), grain = Math.ceil((traces.length * width) / MOST_CORNERS);
  const path = (trace, size) => line(cellsOf(trace, view, width, size), (point) => y(trace.beside(trace.value(point))));
  const opacity = clamp(3 / Math.sqrt(traces.length), 0.06, 1);
  const picked = traces.filter(({ name }) => view.picked.has(name)).map((trace, at) => [trace, PICKED[at % PICKED.length]]);
  const bandSides = ({ points }) => {
    const edge = (sign) => (point) => y(consensus.value(point) + sign * data.band * consensus.sd(point));
    return [Math.min(...points.map(edge(1))), Math.max(...points.map(edge(-1)))];
  };
  let top = y.first + 6;
  const strips = [["label", 12, labelled(consensus)], ["chance", 24, percents(consensus, "chances")], ["raters", 24, percents(consensus, "shares")]];
  const stripParts = strips.flatMap(([name, height, percent]) => {
    const parts = [text(name, LEFT - 5, top + height / 2, "end"), ...strip(consensus, cells, top, height, percent, { class: name })];
    top += height + 4;
    return parts;
  });
  const labels = dimension.labels.map((label, state) => [label, dimension.colours[state]]);
  const names = picked.map(([trace, colour]) => [trace.name, colour]);
  const legend = key([...labels, ["fused rating", INK], ["90% band", BAND], ...names], LEFT, top + 24, width);
  return picture(
    width, legend.bottom, `All raters and the consensus: ${view.title}`,
    text(fitted(dimension.axis, width), 0, 9),
    stroked(box(LEFT, y.last, width - RIGHT, y.first), RULE),
    valueAxis(dimension, y, 30),
    svg(
      "svg", { y: TOP, width, height: OVERLAY_HEIGHT, viewBox: `0 ${TOP} ${width} ${OVERLAY_HEIGHT}` }, // Clips the lines.
      svg("g", { opacity: 0.65 }, traces.map((trace) => stroked(path(trace, grain), ASIDE, 0.9, { "stroke-opacity": opacity }))),
      filled(area(cells, bandSides), BAND, { class: "band", opacity: 0.85 }),
      levelLines(consensus, y, cells),
      stroked(line(cells, (point) => y(consensus.value(point))), INK, 1.6, { class: "fused" }),
      picked.map(([trace, colour]) => stroked(path(trace, 1), colour, 1.8, { class: "picked" })),
    ),
    stripParts, timeAxis(view, width, top), legend.parts,
  );
}

export function drawTrace(view, trace, width, height = 64) {
  // Raters share an axis, unless their traces have no common scale.
  const alike = data.relative ? [trace] : view.panel.traces;
  const y = scale(extent([...alike.flatMap(({ low, high }) => [low, high]), ...trace.levels], 0.1), [4 + height, 4]);
  const cells = cellsOf(trace, view, width);
  return picture(
    width, height + 36, `${trace.name}: ${view.title}`,
    stroked(box(LEFT, 4, width - RIGHT, y.first), RULE),
    strip(trace, cells, 4, height, labelled(trace), { opacity: 0.28 }),
    valueAxis(trace.dimension, y, 16),
    levelLines(trace, y, cells),
    stroked(line(cells, (point) => y(trace.value(point))), INK, 1.3),
    strip(trace, cells, y.first + 2, 9, percents(trace, "chances"), { class: "chance" }),
    timeAxis(view, width, y.first + 12),
  );
}
