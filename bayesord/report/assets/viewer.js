// Draws the panels that viewer.py packs.
const GAP = 255, FULL = 254, LEFT = 46, RIGHT = 16;
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const compressed = new Blob([Uint8Array.from(atob(data.bytes), (letter) => letter.charCodeAt(0))]);
const stream = compressed.stream().pipeThrough(new DecompressionStream("deflate"));
const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
let panel, from, to;

const edge = (slot) => (slot >= panel.slots ? panel.end : panel.times?.[slot] ?? panel.start + slot * data.step);
const byteAt = (row, slot, field) => bytes[panel.offset + (row * panel.slots + slot) * data.width + field];
const rounded = (number, digits) => Number(number.toPrecision(digits));

function make(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function offer(select, names) {
  const chosen = select.value;
  select.replaceChildren(...[...new Set(names)].map((name) => new Option(name, name)));
  if (names.includes(chosen)) select.value = chosen;
}

// The slots in view, with their pixels. Where many share a pixel, the first stands for them.
function visibleSlots(width) {
  const x = (time) => LEFT + Math.round(((Math.min(Math.max(time, from), to) - from) / (to - from)) * width);
  const slots = [];
  for (let slot = 0; slot < panel.slots; slot++) {
    const left = x(edge(slot)), right = x(edge(slot + 1));
    if (right > left) slots.push({ slot, left, width: right - left });
  }
  return slots;
}

function painter(canvas, row, slots) {
  const pen = canvas.getContext("2d"), colours = data.colours[panel.dimension];
  const rated = slots.filter(({ slot }) => byteAt(row, slot, 1) !== GAP);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const box = (colour, ...sides) => ((pen.fillStyle = colour), pen.fillRect(...sides));
  return {
    box,
    text(words, x, y, align = "right") {
      Object.assign(pen, { fillStyle: "#444", textAlign: align }).fillText(words, x, y);
    },
    states(top, height, opacity) {
      for (const { slot, left, width } of rated) box(colours[byteAt(row, slot, 1)] + opacity, left, top, width, height);
    },
    probabilities(top, height) {
      for (const { slot, left, width } of rated) {
        let y = top + height;
        colours.forEach((colour, state) => {
          const share = (byteAt(row, slot, 2 + state) / FULL) * height;
          box(colour, left, (y -= share), width, share);
        });
      }
    },
    bars(top, height) {
      for (const { slot, left, width } of rated) box("#666", left, top + height, width, (-byteAt(row, slot, 0) / FULL) * height);
    },
    line(y) {
      pen.beginPath();
      let reached = -1;
      for (const { slot, left, width } of rated) {
        const level = y(byteAt(row, slot, 0) / FULL);
        pen[left === reached ? "lineTo" : "moveTo"](left, level);
        pen.lineTo((reached = left + width), level);
      }
      Object.assign(pen, { strokeStyle: "#111", lineWidth: 1.2 }).stroke();
    },
  };
}

function drawConsensus(paint, width) {
  const rough = (to - from) / Math.max(width / 90, 2), unit = 10 ** Math.floor(Math.log10(rough));
  const tick = unit * [1, 2, 5, 10].find((multiple) => multiple * unit >= rough);
  for (let count = Math.ceil(from / tick); count * tick <= to; count++) {
    const x = LEFT + ((count * tick - from) / (to - from)) * width;
    paint.text(`${rounded(count * tick, 12)} s`, x, 10, x > LEFT + width - 12 ? "right" : "center");
    paint.box("#444", x, 18, 1, 4);
  }
  paint.states(22, 12, "");
  paint.probabilities(38, 56);
  paint.bars(98, 26);
  [["hard", 28], ["soft", 66], ["differ", 113]].forEach(([words, y]) => paint.text(words, LEFT - 5, y));
}

function drawRater(paint, width, levels) {
  const y = (share) => 74 - share * 62;
  paint.states(8, 70, "55");
  levels.forEach((level, state) => {
    for (let x = 0; x < width - 5; x += 9) paint.box(data.colours[panel.dimension][state], LEFT + x, y(level) - 0.75, 5, 1.5);
  });
  paint.line(y);
  paint.probabilities(80, 14);
  panel.range.forEach((value, end) => paint.text(rounded(value, 3), LEFT - 5, y(end)));
}

function zoom(start, end) {
  if (Number.isFinite(start + end) && end - start > 1e-3) [from, to] = [start, end];
  element("from").value = Number(from.toFixed(2));
  element("to").value = Number(to.toFixed(2));
  const canvases = [...element("viewer").querySelectorAll("canvas")];
  const width = canvases[0].clientWidth - LEFT - RIGHT, slots = visibleSlots(width);
  canvases.forEach((canvas, row) => {
    canvas.width = (width + LEFT + RIGHT) * devicePixelRatio;
    canvas.height = parseInt(canvas.style.height) * devicePixelRatio;
    const paint = painter(canvas, row, slots);
    if (row === 0) drawConsensus(paint, width);
    else drawRater(paint, width, panel.levels[row - 1]);
  });
}

function newRow(name, row) {
  const line = make("div"), canvas = make("canvas");
  canvas.style.height = row === 0 ? "128px" : "98px";
  const timeAt = (event) => from + ((event.offsetX - LEFT) / (canvas.clientWidth - LEFT - RIGHT)) * (to - from);
  canvas.onpointerdown = (down) => {
    const pressed = timeAt(down);
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointerup = (up) => {
      const ends = [pressed, timeAt(up)];
      if (Math.abs(ends[1] - pressed) > (to - from) / 200) zoom(Math.max(Math.min(...ends), from), Math.min(Math.max(...ends), to));
    };
  };
  line.append(make("span", name), canvas);
  return line;
}

function show() {
  const own = data.panels.filter(({ recording }) => recording === element("recording").value);
  offer(element("dimension"), own.map(({ dimension }) => dimension));
  panel = own.find(({ dimension }) => dimension === element("dimension").value);
  element("legend").replaceChildren(...data.names[panel.dimension].flatMap((name, state) => {
    const swatch = make("i");
    swatch.style.background = data.colours[panel.dimension][state];
    return [swatch, name];
  }));
  const names = ["Consensus, and how far raters differ", ...panel.raters.map((rater) => data.raters[rater])];
  element("viewer").replaceChildren(...names.map(newRow));
  zoom(panel.start, panel.end);
}

offer(element("recording"), data.panels.map(({ recording }) => recording));
element("recording").value = data.panels.reduce((a, b) => (b.raters.length * b.slots > a.raters.length * a.slots ? b : a)).recording;
element("recording").onchange = element("dimension").onchange = show;
element("from").onchange = element("to").onchange = () => zoom(element("from").valueAsNumber, element("to").valueAsNumber);
element("whole").onclick = () => zoom(panel.start, panel.end);
addEventListener("resize", () => zoom(from, to));
show();
