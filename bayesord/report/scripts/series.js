// Unpacks what viewer.py packs: panels, each with a consensus and its raters' traces.
import { byId } from "drawing.js";

const TYPES = { float64: Float64Array, uint32: Uint32Array, uint16: Uint16Array, uint8: Uint8Array, int8: Int8Array };
const SLACK = 1e-7; // Seconds that rounding may have moved a time.

export const data = JSON.parse(byId("data").textContent);

async function inflated({ type, bytes }) {
  const letters = atob(bytes), compressed = new Uint8Array(letters.length);
  for (let at = 0; at < letters.length; at++) compressed[at] = letters.charCodeAt(at);
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new TYPES[type](await new Response(stream).arrayBuffer());
}

// Running totals, in place. Those of 16 bits wrap around, as their changes did.
function summed(array) {
  for (let at = 1; at < array.length; at++) array[at] += array[at - 1];
  return array;
}

async function unpacked(packed) {
  const arrays = {};
  for (const [name, own] of Object.entries(packed)) {
    const array = await inflated(own);
    if (name.endsWith("Changes")) arrays[name.replace("Changes", "Steps")] = summed(array);
    else arrays[name] = array;
  }
  if (arrays.count) arrays.stop = summed(arrays.count.slice());
  return arrays;
}

const [index, consensuses, traces] = await Promise.all([data.panels, data.consensus, data.traces].map(unpacked));

// Points from `first` up to `stop` of the arrays, each a frame or a segment.
class Series {
  constructor(arrays, row, dimension) {
    Object.assign(this, { arrays, row, dimension, stop: arrays.stop[row], first: arrays.stop[row] - arrays.count[row] });
    this.levels = [...arrays.levels.subarray(row * data.states, row * data.states + dimension.labels.length)];
    this.low = arrays.valueLow[row];
    this.unit = arrays.valueUnit[row];
    this.high = this.low + 0xffff * this.unit;
  }

  start(point) {
    return this.arrays.spans?.[2 * point] ?? this.arrays.start[this.row] + (point - this.first) * data.step;
  }

  end(point) {
    return this.arrays.spans?.[2 * point + 1] ?? this.start(point + 1);
  }

  // -1 in a gap.
  state(point) {
    return this.arrays.state[point];
  }

  value(point) {
    return this.low + this.unit * this.arrays.valueSteps[point];
  }

  // Of "chances", or of the consensus's "shares".
  percent(kind, point, state) {
    return this.arrays[kind][state * this.arrays.state.length + point];
  }

  // To the decimals that packing kept.
  rounded(number) {
    const decimals = Math.min(Math.max(Math.floor(-Math.log10(this.unit)), 0), 100);
    return Number(this.unit ? number.toFixed(decimals) : number.toPrecision(6));
  }

  // The first point that ends after a time.
  after(time) {
    let low = this.first, high = this.stop;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.end(middle) > time + SLACK) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  // The rated points that lie between two times, if only in part.
  *between(from, to) {
    for (let point = this.after(from); point < this.stop && this.start(point) < to - SLACK; point++) {
      if (this.state(point) >= 0) yield point;
    }
  }

  // The rated point at a time, or else one within `reach` seconds of it.
  at(time, reach = 0) {
    return this.between(time, time + 2 * SLACK).next().value ?? this.between(time - reach, time + reach).next().value;
  }
}

class Consensus extends Series {
  name = "Consensus";

  sd(point) {
    return this.arrays.sdLow[this.row] + this.arrays.sdUnit[this.row] * this.arrays.sdSteps[point];
  }

  raters(point) {
    return this.arrays.raters[point];
  }
}

class Trace extends Series {
  constructor(row, dimension) {
    super(traces, row, dimension);
    const rater = traces.rater[row];
    this.name = data.raters[rater];
    for (const [fact, values] of Object.entries(dimension.raters)) this[fact] = values[rater];
  }

  // One of its values on the fused rating's axis; NaN if it has no place there.
  beside(value) {
    return traces.shift[this.row] + traces.scale[this.row] * value;
  }
}

class Panel {
  constructor(row) {
    this.row = row;
    this.recording = data.recordings[index.recording[row]];
    this.dimension = data.dimensions[index.dimension[row]];
    [this.start, this.end] = [index.start[row], index.end[row]];
    [this.firstTrace, this.raters] = [index.firstTrace[row], index.firstTrace[row + 1] - index.firstTrace[row]];
    this.size = traces.stop[this.firstTrace + this.raters - 1] - (traces.stop[this.firstTrace - 1] ?? 0);
  }

  get consensus() {
    return (this.madeConsensus ??= new Consensus(consensuses, this.row, this.dimension));
  }

  get traces() {
    return (this.madeTraces ??= Array.from({ length: this.raters }, (_, at) => new Trace(this.firstTrace + at, this.dimension)));
  }

  has(rater) {
    return traces.rater.subarray(this.firstTrace, this.firstTrace + this.raters).some((code) => data.raters[code] === rater);
  }
}

export const panels = Array.from(index.start, (_, row) => new Panel(row));
export const segments = "spans" in traces;
