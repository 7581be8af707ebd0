// Elements, scales and axes, from which every figure is built.
export const INK = "var(--ink)", ASIDE = "var(--aside)", FAINT = "var(--faint)", RULE = "var(--rule)";
const FONT = "12px system-ui, sans-serif";
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = FONT;

export const byId = (id) => document.getElementById(id);
export const clamp = (number, low, high) => Math.min(Math.max(number, low), high);
export const textWidth = (words) => ruler.measureText(words).width;

// Strings among the children become text, so no name can act as markup.
export function html(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) element.append(child);
  return element;
}

export function picture(width, height, label, ...children) {
  const attributes = { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label };
  return svg("svg", { ...attributes, "font-size": 12, "font-family": "system-ui, sans-serif" }, ...children);
}

export const filled = (d, colour, more = {}) => svg("path", { d, style: `fill:${colour}`, ...more });
export const stroked = (d, colour, width = 1, more = {}) =>
  svg("path", { d, style: `fill:none;stroke:${colour}`, "stroke-width": width, "stroke-linejoin": "round", ...more });
export const box = (left, top, right, bottom) => `M${left} ${top}H${right}V${bottom}H${left}Z`;

// `y` is the middle of the line.
export function text(words, x, y, anchor = "start", more = {}) {
  return svg("text", { x, y: y + 4, "text-anchor": anchor, style: `fill:${ASIDE}`, ...more }, words);
}

export function fitted(words, width) {
  const letters = [...words];
  if (textWidth(words) <= width) return words;
  while (letters.length > 1 && textWidth(`${letters.join("")}…`) > width) letters.pop();
  return `${letters.join("")}…`;
}

function roundTicks(low, high, count) {
  const rough = (high - low) / count, unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((multiple) => multiple * unit >= rough);
  const first = Math.ceil(low / step - 1e-9), length = Math.floor(high / step + 1e-9) - first + 1;
  if (length < 2) return roundTicks(low, high, count + 1);
  return Array.from({ length }, (_, at) => Number(((first + at) * step).toPrecision(12)));
}

function logTicks(low, high, count) {
  if (high < 5 * low) return roundTicks(low, high, count);
  const powers = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) powers.push(power);
  const within = (multiples) =>
    powers.flatMap((power) => multiples.map((m) => Number(`${m}e${power}`))).filter((tick) => low <= tick && tick <= high);
  return [[1, 2, 3, 5, 7], [1, 2, 5], [1, 3]].map(within).find((ticks) => ticks.length <= count) ?? within([1]);
}

// From numbers to pixels, with round `ticks` at least `spacing` pixels apart.
export function scale([low, high], [first, last], log = false) {
  const bend = log ? Math.log : (number) => number;
  const place = (number) => first + ((bend(number) - bend(low)) / (bend(high) - bend(low))) * (last - first);
  const ticks = (spacing) => (log ? logTicks : roundTicks)(low, high, Math.max(Math.abs(last - first) / spacing, 2));
  return Object.assign(place, { ticks, first, last });
}

// The range of some numbers with a margin, and never empty.
export function extent(numbers, margin = 0) {
  let low = Infinity, high = -Infinity;
  for (const number of numbers) if (Number.isFinite(number)) [low, high] = [Math.min(low, number), Math.max(high, number)];
  if (low > high) return [0, 1];
  const pad = high - low > 1e-9 * Math.abs(high) ? margin * (high - low) : Math.abs(high) / 10 || 1;
  return [low - pad, high + pad];
}

export function axisBelow(x, y, unit = "") {
  const ticks = x.ticks(64);
  const labels = ticks.map((tick) => {
    const words = `${tick}${unit}`;
    return text(words, Math.min(x(tick), x.last + 8 - textWidth(words) / 2), y + 12, "middle");
  });
  return [stroked(`M${x.first} ${y}H${x.last}${ticks.map((tick) => `M${x(tick)} ${y}v4`).join("")}`, FAINT), ...labels];
}

// Swatches for [name, colour] pairs, wrapped to the width.
export function key(entries, left, top, width) {
  let x = left, y = top + 8;
  const parts = entries.flatMap(([name, colour]) => {
    const words = fitted(name, width - left - 16), size = textWidth(words) + 16;
    if (x + size > width && x > left) [x, y] = [left, y + 18];
    const own = [filled(box(x, y - 5, x + 11, y + 6), colour), text(words, x + 15, y)];
    x += size + 12;
    return own;
  });
  return { parts, bottom: entries.length ? y + 10 : top };
}
