// Sorts and searches the tables of raters.
import { byId, html } from "drawing.js";

export const alphabetically = new Intl.Collator(undefined, { numeric: true }).compare;

// Whether a search finds a rater: by part of their name, or by the start of their advice.
export function finds(search, name, advice) {
  const wanted = search.trim().toLowerCase();
  return name.toLowerCase().includes(wanted) || (wanted.length > 2 && advice.startsWith(wanted));
}

function sort(heading) {
  const body = heading.closest("table").tBodies[0], sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const cells = [...body.rows].map((row) => row.cells[heading.cellIndex]);
  const missing = (cell) => cell.dataset.number === undefined;
  const byNumber = (a, b) => missing(a) - missing(b) || sign * (a.dataset.number - b.dataset.number) || 0;
  cells.sort(heading.matches(".n") ? byNumber : (a, b) => sign * alphabetically(a.textContent, b.textContent));
  for (const cell of cells) body.append(cell.parentNode);
}

export function startTables() {
  const search = byId("find-in-tables"), figures = [...document.querySelectorAll("figure.long")];
  const counts = figures.map((figure) => {
    for (const heading of figure.querySelectorAll("th")) {
      heading.replaceChildren(html("button", { type: "button", onclick: () => sort(heading) }, heading.textContent));
    }
    return figure.querySelector("figcaption span").appendChild(html("span"));
  });
  search.oninput = () =>
    figures.forEach((figure, at) => {
      const rows = [...figure.querySelector("tbody").rows];
      for (const row of rows) row.hidden = !finds(search.value, row.cells[0].textContent, row.cells[1].textContent.trim());
      const shown = rows.filter((row) => !row.hidden).length;
      counts[at].textContent = search.value ? `: ${shown} of ${rows.length} match “${search.value}”` : `: all ${rows.length}`;
    });
  for (const link of document.querySelectorAll("[data-find]")) {
    link.onclick = () => {
      search.value = link.dataset.find;
      search.oninput();
    };
  }
  search.oninput();
}
