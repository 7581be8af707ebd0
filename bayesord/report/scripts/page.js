// Starts the page, and draws it again for another width or for print.
import { startCharts } from "charts.js";
import { byId } from "drawing.js";
import { startTables } from "tables.js";
import { drawViewer, startViewer } from "viewer.js";

const SHEET = 700; // Pixels across A4 or Letter, within usual margins.

const drawCharts = startCharts();
let drawnWidth = document.body.clientWidth, folded = [], printing = false;

function draw() {
  drawCharts(printing ? SHEET / 2 - 10 : undefined);
  drawViewer(printing ? SHEET : undefined);
}

// A phone also resizes whenever its address bar slides away, which changes no width.
addEventListener("resize", () => {
  if (!printing && drawnWidth !== (drawnWidth = document.body.clientWidth)) draw();
});
addEventListener("beforeprint", () => {
  printing = true;
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const details of folded) details.open = true;
  draw();
});
addEventListener("afterprint", () => {
  printing = false;
  for (const details of folded) details.open = false;
  draw();
});
for (const details of document.querySelectorAll("details:has(.chart)")) {
  details.ontoggle = () => printing || drawCharts();
}
byId("theme").onclick = () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
};

startTables();
drawCharts();
startViewer();
