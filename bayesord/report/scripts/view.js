// What the viewer is showing, and that as an address.
import { clamp } from "drawing.js";
import { data, panels, segments } from "series.js";
import { alphabetically, finds } from "tables.js";

const ORDERS = {
  name: () => 0,
  advice: (a, b) => (a.advice === "keep") - (b.advice === "keep") || alphabetically(a.advice, b.advice),
  weight: (a, b) => b.weight - a.weight,
  agreement: (a, b) => (a.agreement ?? -2) - (b.agreement ?? -2),
};
const SHORTEST = segments ? 0.01 : data.step; // Seconds in view.

const largest = (some) => some.reduce((best, panel) => (panel.size > best.size ? panel : best));
// Those that pass the test, unless none does.
const narrowed = (some, test) => (some.some(test) ? some.filter(test) : some);

export const tidy = (seconds) => Number(seconds.toFixed(4));

export class View {
  panel = largest(narrowed(panels, (panel) => panel.dimension === data.dimensions[0]));
  from = this.panel.start;
  to = this.panel.end;
  picked = new Set();
  find = "";
  sort = "name";

  get whole() {
    return this.from <= this.panel.start && this.to >= this.panel.end;
  }

  get title() {
    return `${this.panel.recording}, ${this.panel.dimension.name}, ${tidy(this.from)} to ${tidy(this.to)} s`;
  }

  // The traces that the search finds, with picked ones first.
  get listed() {
    const found = this.panel.traces.filter((trace) => finds(this.find, trace.name, trace.advice));
    return found.sort((a, b) => this.picked.has(b.name) - this.picked.has(a.name) || ORDERS[this.sort](a, b));
  }

  // Within the recording. A range that misses it changes nothing.
  zoom(from, to) {
    [from, to] = [Math.max(tidy(from), this.panel.start), Math.min(tidy(to), this.panel.end)];
    if (from < to) Object.assign(this, { from, to: Math.max(to, Math.min(from + SHORTEST, this.panel.end)) });
  }

  // An end that is typed past the other takes the other along.
  startAt(time) {
    this.zoom(time, time < this.to ? this.to : time + this.to - this.from);
  }

  endAt(time) {
    this.zoom(time > this.from ? this.from : time - (this.to - this.from), time);
  }

  // Moves by a share of its width, and grows by a factor.
  move(share, factor = 1) {
    const { start, end } = this.panel, width = Math.min((this.to - this.from) * factor, end - start);
    const from = clamp((this.from + this.to - width) / 2 + share * width, start, end - width);
    this.zoom(from, from + width);
  }

  // The panel that best fits these wishes, in this order. Within a recording the zoom stays.
  open({ rater, recording = this.panel.recording, dimension = this.panel.dimension.name }) {
    const [inRecording, inDimension] = [(own) => own.recording === recording, (own) => own.dimension.name === dimension];
    const tests = rater === undefined ? [inRecording, inDimension] : [(own) => own.has(rater), inDimension, inRecording];
    const panel = largest(tests.reduce(narrowed, panels));
    const kept = panel.recording === this.panel.recording && !this.whole && [this.from, this.to];
    Object.assign(this, { panel, from: panel.start, to: panel.end });
    if (kept) this.zoom(...kept);
  }

  get address() {
    const { panel, find, sort } = this;
    const parts = [["recording", panel.recording], ["dimension", panel.dimension.name]];
    if (!this.whole) parts.push(["from", tidy(this.from)], ["to", tidy(this.to)]);
    parts.push(...[...this.picked].map((name) => ["pick", name]));
    if (find) parts.push(["find", find]);
    if (sort !== "name") parts.push(["sort", sort]);
    return `#${new URLSearchParams(parts)}`;
  }

  // Follows an `address`, or a link to one `rater`. Returns whether it was either.
  follow(address) {
    const parts = new URLSearchParams(address.slice(1)), wishes = Object.fromEntries(parts);
    if (!parts.has("recording") && !parts.has("rater")) return false;
    this.open(wishes);
    this.picked = new Set(parts.getAll(parts.has("rater") ? "rater" : "pick"));
    this.find = wishes.find ?? "";
    this.sort = Object.hasOwn(ORDERS, wishes.sort) ? wishes.sort : "name";
    this.zoom(-Infinity, Infinity);
    this.zoom(Number(wishes.from ?? -Infinity), Number(wishes.to ?? Infinity));
    return true;
  }
}
