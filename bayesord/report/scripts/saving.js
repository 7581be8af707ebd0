// Saves figures as SVG or PNG, and rows as CSV.
import { INK, box, filled, fitted, html, picture, text } from "drawing.js";

const MARGIN = 12, CAPTION = 24;
const PNG_ZOOM = 3, TALLEST_PNG = 16000; // Browsers refuse much taller canvases.

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// [caption, picture] pairs one above another, in light colours that need no style sheet.
function standalone(parts) {
  const width = parts[0][1].width.baseVal.value;
  let y = MARGIN;
  const children = parts.flatMap(([caption, part]) => {
    const heading = text(fitted(caption, width / 1.15), MARGIN, y + 8, "start", { "font-weight": 600, style: `fill:${INK}` });
    part.setAttribute("x", MARGIN);
    part.setAttribute("y", y + CAPTION);
    y += CAPTION + part.height.baseVal.value + MARGIN;
    return [heading, part];
  });
  const whole = picture(width + 2 * MARGIN, y, parts[0][0], filled(box(0, 0, width + 2 * MARGIN, y), "#fff"), children);
  const holder = document.body.appendChild(html("div", { hidden: true, style: "color-scheme:light" }, whole));
  for (const shape of whole.querySelectorAll("[style]")) {
    const style = getComputedStyle(shape);
    for (const name of ["fill", "stroke"]) shape.setAttribute(name, style[name]);
  }
  for (const shape of whole.querySelectorAll("[style]")) shape.removeAttribute("style");
  holder.remove();
  return new XMLSerializer().serializeToString(whole);
}

async function asPng(source) {
  const image = html("img", { src: `data:image/svg+xml,${encodeURIComponent(source)}` });
  await image.decode();
  const zoom = Math.min(PNG_ZOOM, TALLEST_PNG / image.height);
  const canvas = html("canvas", { width: zoom * image.width, height: zoom * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

const saveButton = (words, onclick) => html("button", { type: "button", className: "save", onclick }, words);

// `draw` gives new [caption, picture] pairs. The first caption names the file.
export function pictureButtons(draw) {
  const formats = { svg: (source) => new Blob([source], { type: "image/svg+xml" }), png: asPng };
  return Object.entries(formats).map(([suffix, convert]) =>
    saveButton(`Save ${suffix.toUpperCase()}`, async () => {
      const parts = draw();
      download(`${parts[0][0]}.${suffix}`, await convert(standalone(parts)));
    }));
}

// `make` gives a name and rows. Strings are quoted, and a missing number is an empty cell.
export function csvButton(make) {
  const cell = (value) => (typeof value === "string" ? `"${value.replaceAll('"', '""')}"` : Number.isFinite(value) ? value : "");
  return saveButton("Save CSV", () => {
    const { name, rows } = make();
    download(`${name}.csv`, new Blob([rows.map((row) => `${row.map(cell).join(",")}\n`).join("")], { type: "text/csv" }));
  });
}
