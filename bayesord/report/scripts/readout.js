// A point's numbers, as labels.csv and consensus.csv have them: beside the pointer, or as rows.
import { byId, clamp, html } from "drawing.js";
import { data, segments } from "series.js";
import { tidy } from "view.js";

const BESIDE = 14; // Pixels from the pointer.
const inSpreadsheet = new Map(data.inSpreadsheet);

const chances = (series, kind, point) => series.dimension.labels.map((_, state) => series.percent(kind, point, state));

function facts(series, point) {
  const { labels, words } = series.dimension, value = series.rounded(series.value(point));
  const listed = (kind) => chances(series, kind, point).map((percent, state) => `${labels[state]} ${percent}%`).join(", ");
  const found = {
    time: segments ? `${tidy(series.start(point))} to ${tidy(series.end(point))} s` : `${tidy(series.start(point))} s`,
    value: !series.sd && value in words ? `${value} (${words[value]})` : `${value}`,
    label: labels[series.state(point)],
    chance: listed("chances"),
  };
  if (!series.sd) return found;
  const error = ` (SD ${Number(series.sd(point).toPrecision(2))})`;
  return { ...found, value: found.value + error, raters: `${listed("shares")} (of ${series.raters(point)})` };
}

export function hideReadout() {
  byId("readout").hidden = true;
}

// `point` is undefined where nothing was rated. `x` and `y` are places in the window.
export function showReadout(series, point, time, more, x, y) {
  const readout = byId("readout");
  const entries = point === undefined ? { time: `${Number(time.toFixed(2))} s`, value: "not rated" } : facts(series, point);
  const pairs = Object.entries({ ...entries, ...more }).flatMap(([name, words]) => [html("dt", {}, name), html("dd", {}, words)]);
  readout.replaceChildren(html("b", {}, series.name), html("dl", {}, ...pairs));
  Object.assign(readout, { hidden: false }).style.left = 0;
  const { offsetWidth: width, offsetHeight: height } = readout, room = document.documentElement.clientWidth - width;
  readout.style.left = `${clamp(x + BESIDE > room ? x - BESIDE - width : x + BESIDE, 0, room)}px`;
  readout.style.top = `${y - BESIDE - height > 0 ? y - BESIDE - height : y + BESIDE}px`;
}

// The consensus and these traces within the view. The consensus has no rater.
export function rowsInView(view, traces) {
  const { recording, dimension, consensus } = view.panel, asText = (name) => inSpreadsheet.get(name) ?? name;
  const heading = ["recording", "dimension", "source", "rater", ...(segments ? ["start", "end"] : ["time"]), "value", "sd", "label"];
  const rows = [consensus, ...traces].flatMap((series) =>
    Array.from(series.between(view.from, view.to), (point) => [
      asText(recording), asText(dimension.name), ...(series.sd ? ["consensus", ""] : ["rater", asText(series.name)]),
      ...(segments ? [series.start(point), series.end(point)] : [Number(series.start(point).toFixed(9))]),
      series.rounded(series.value(point)), series.sd && Number(series.sd(point).toPrecision(3)),
      asText(dimension.labels[series.state(point)]), ...chances(series, "chances", point).map((percent) => percent / 100),
    ]));
  return [[...heading, ...dimension.labels.map((label) => `p_${label}`)], ...rows];
}
