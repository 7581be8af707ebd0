// Pointing at a plot reads it, and dragging across it zooms. The arrow keys read it too.
import { clamp, html } from "drawing.js";
import { hideReadout, showReadout } from "readout.js";
import { LEFT, RIGHT, overlayScale } from "traces.js";

const LEAST_DRAG = 6; // Pixels; less is a tap.
const NEAR = 8; // Pixels within which a grey line is named.

// One of a kind in each plot, so that raters can be compared at a moment.
function markAll(className, left, width = 0) {
  for (const plot of document.querySelectorAll(".plot")) {
    const mark = plot.querySelector(`.${className}`) ?? plot.appendChild(html("div", { className }));
    Object.assign(mark.style, { left: `${left}px`, width: `${width}px` });
  }
}

export function clearMarks() {
  for (const mark of document.querySelectorAll(".plot > div")) mark.remove();
  hideReadout();
}

function nearestRater({ panel }, time, height) {
  const y = overlayScale(panel);
  let nearest = {}, least = NEAR;
  for (const trace of panel.traces) {
    const distance = Math.abs(y(trace.beside(trace.value(trace.at(time)))) - height);
    if (distance < least) [nearest, least] = [{ "grey line": trace.name }, distance];
  }
  return nearest;
}

// `trace` is undefined for the overlay. `zoomed` is called once a drag has changed the view.
export function makePointable(plot, view, trace, zoomed) {
  const width = () => plot.clientWidth - LEFT - RIGHT;
  const pixelOf = (event) => clamp(event.clientX - plot.getBoundingClientRect().left, LEFT, LEFT + width());
  const timeAt = (pixel) => view.from + ((pixel - LEFT) / width()) * (view.to - view.from);
  let pressed, cursor = LEFT;

  function read(pixel, clientY) {
    const series = trace ?? view.panel.consensus, time = timeAt((cursor = pixel)), sides = plot.getBoundingClientRect();
    const more = trace || clientY === undefined ? {} : nearestRater(view, time, clientY - sides.top);
    markAll("cursor", pixel);
    showReadout(series, series.at(time, timeAt(pixel + 1.5) - time), time, more, sides.left + pixel, clientY ?? sides.top);
  }

  plot.onpointerdown = (event) => {
    if (event.button !== 0) return;
    plot.setPointerCapture(event.pointerId);
    read((pressed = pixelOf(event)), event.clientY);
  };
  plot.onpointermove = (event) => {
    const pixel = pixelOf(event);
    if (pressed !== undefined) markAll("selection", Math.min(pressed, pixel), Math.abs(pixel - pressed));
    read(pixel, event.clientY);
  };
  plot.onpointerup = (event) => {
    const ends = [pressed, pixelOf(event)];
    pressed = undefined;
    if (Math.abs(ends[1] - ends[0]) >= LEAST_DRAG) {
      const unit = 10 ** Math.floor(Math.log10((view.to - view.from) / width())); // Round times, within a pixel.
      view.zoom(...ends.map((pixel) => unit * Math.round(timeAt(pixel) / unit)).sort((a, b) => a - b));
      zoomed();
    } else markAll("selection", 0);
  };
  plot.onpointercancel = () => {
    pressed = undefined;
    clearMarks();
  };
  // A finger leaves as soon as it has tapped, and its readout must stay.
  plot.onpointerleave = (event) => event.pointerType === "touch" || clearMarks();
  plot.onkeydown = (event) => {
    const steps = { ArrowLeft: -4, ArrowRight: 4 }[event.key];
    if (steps) read(clamp(cursor + steps, LEFT, LEFT + width()));
  };
}

addEventListener("scroll", clearMarks);
addEventListener("pointerdown", (event) => event.target.closest(".plot") || clearMarks());
addEventListener("keyup", (event) => ["Escape", "Tab"].includes(event.key) && clearMarks());
