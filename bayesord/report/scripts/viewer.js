// The viewer's controls, and its list of raters.
import { byId, html } from "drawing.js";
import { clearMarks, makePointable } from "pointing.js";
import { rowsInView } from "readout.js";
import { csvButton, pictureButtons } from "saving.js";
import { data, panels } from "series.js";
import { finds } from "tables.js";
import { drawOverlay, drawTrace } from "traces.js";
import { View, tidy } from "view.js";

const FIRST_ROWS = 5, MORE_ROWS = 30;
const PRINTED_ROWS = 100, PRINTED_HEIGHT = 40; // Ten sheets or so.
const MOST_ELSEWHERE = 8, SAVED_WIDTH = 900;

const view = new View(), overlay = byId("overlay");
let rows = FIRST_ROWS;

function about({ advice, weight, agreement, lag }) {
  const facts = [advice, `weight ${Number((100 * weight).toPrecision(2))}%`];
  if (agreement !== null) facts.push(`agreement ${agreement.toFixed(2)}`);
  if (lag) facts.push(`lag ${Number(lag.toFixed(1))} s`);
  return facts.join(", ");
}

function drawTop(width = overlay.clientWidth) {
  overlay.querySelector("span").textContent = view.title;
  overlay.querySelector(".plot").replaceChildren(drawOverlay(view, width));
  byId("link").href = view.address;
  byId("unpick").hidden = !view.picked.size;
}

function newRow(trace, width, height) {
  const tick = html("input", { type: "checkbox", checked: view.picked.has(trace.name) });
  // The list keeps its order for now, so that the row does not jump from under the pointer.
  tick.onchange = () => {
    view.picked[tick.checked ? "add" : "delete"](trace.name);
    history.replaceState(null, "", view.address);
    drawTop();
  };
  const plot = html("div", { className: "plot", tabIndex: 0 }, drawTrace(view, trace, width, height));
  makePointable(plot, view, trace, changed);
  const caption = html("figcaption", {}, html("label", {}, tick, trace.name), html("span", { className: "aside" }, about(trace)));
  return html("figure", { className: "row" }, caption, plot);
}

// Links to the raters whom the search finds, but who did not rate this recording.
function elsewhere() {
  const { name: dimension, raters } = view.panel.dimension, here = new Set(view.panel.traces.map(({ name }) => name));
  const wanted = (name, at) => raters.advice[at] !== null && !here.has(name) && finds(view.find, name, raters.advice[at]);
  const names = view.find ? data.raters.filter(wanted) : [];
  const link = (rater) => html("a", { href: `#${new URLSearchParams({ rater, dimension })}` }, rater);
  const links = names.slice(0, MOST_ELSEWHERE).flatMap((name, at) => [at ? ", " : `In other recordings (${names.length}): `, link(name)]);
  return names.length > MOST_ELSEWHERE ? [...links, "…"] : links;
}

function drawRows(printWidth) {
  const listed = view.listed, shown = listed.slice(0, printWidth ? PRINTED_ROWS : rows), width = printWidth ?? overlay.clientWidth;
  byId("rows").replaceChildren(...shown.map((trace) => newRow(trace, width, printWidth && PRINTED_HEIGHT)));
  const matching = view.find ? `; ${listed.length} match “${view.find}”` : "";
  const advice = printWidth && shown.length < listed.length ? " To print others, find or sort them first." : "";
  byId("shown").textContent = `Showing ${shown.length} of this recording's ${view.panel.raters} raters${matching}.${advice}`;
  byId("elsewhere").replaceChildren(...elsewhere());
  byId("more").hidden = shown.length === listed.length;
}

// At the width of a printed sheet, or else of the window.
export function drawViewer(printWidth) {
  const { panel, from, to, find, sort } = view;
  const dimensions = panels.filter((own) => own.recording === panel.recording).map(({ dimension }) => dimension.name);
  byId("dimension").replaceChildren(...dimensions.map((name) => new Option(name, name)));
  const values = { recording: panel.recording, dimension: panel.dimension.name, from: tidy(from), to: tidy(to), find, sort };
  for (const [id, value] of Object.entries(values)) if (byId(id).value !== `${value}`) byId(id).value = value;
  for (const id of ["earlier", "later", "wider", "whole"]) byId(id).disabled = view.whole;
  clearMarks();
  drawTop(printWidth);
  drawRows(printWidth);
}

function changed() {
  history.replaceState(null, "", view.address);
  drawViewer();
}

function followAddress() {
  if (!view.follow(location.hash)) return;
  rows = FIRST_ROWS;
  changed();
  overlay.previousElementSibling.scrollIntoView();
}

export function startViewer() {
  const actions = {
    change: {
      recording: ({ value }) => view.open({ recording: value }),
      dimension: ({ value }) => view.open({ dimension: value }),
      from: ({ valueAsNumber }) => view.startAt(valueAsNumber),
      to: ({ valueAsNumber }) => view.endAt(valueAsNumber),
      sort: ({ value }) => (view.sort = value),
    },
    input: { find: ({ value }) => (view.find = value) },
    click: {
      earlier: () => view.move(-0.5),
      later: () => view.move(0.5),
      wider: () => view.move(0, 2),
      whole: () => view.zoom(-Infinity, Infinity),
      unpick: () => view.picked.clear(),
      more: () => (rows += MORE_ROWS),
    },
  };
  for (const [event, controls] of Object.entries(actions)) {
    for (const [id, act] of Object.entries(controls)) {
      byId(id).addEventListener(event, () => {
        act(byId(id));
        changed();
      });
    }
  }
  for (const name of data.recordings) byId("recording").append(new Option(name, name));
  makePointable(overlay.querySelector(".plot"), view, undefined, changed);
  const pictures = () => [
    [view.title, drawOverlay(view, SAVED_WIDTH)],
    ...view.listed.slice(0, rows).map((trace) => [`${trace.name} (${about(trace)})`, drawTrace(view, trace, SAVED_WIDTH)]),
  ];
  const table = () => ({ name: view.title, rows: rowsInView(view, view.listed) });
  overlay.querySelector("figcaption").append(...pictureButtons(pictures), csvButton(table));
  addEventListener("hashchange", followAddress);
  drawViewer();
  followAddress();
}
