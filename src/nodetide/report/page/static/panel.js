// One section: a heading, a page of rows, and buttons that stay in place so that they keep the focus.

import { el, number, redraw } from "./dom.js";

export function panel(name, { title, empty, columns, list }, turnTo) {
  const range = el("span.quiet");
  const body = el("div.body");
  let page = 0;
  const [back, forth] = [["Previous", "‹", -1], ["Next", "›", 1]].map(([label, sign, step]) => {
    const button = el("button", { type: "button", "aria-label": `${label} page: ${title}` }, sign);
    button.addEventListener("click", () => button.ariaDisabled !== "true" && turnTo(page + step));
    return button;
  });
  const pager = el("div.pager", range, back, forth);
  const heading = el("div.heading", el("h2", { id: `${name}-title` }, title), pager);
  const element = el("section", { id: name, "aria-labelledby": `${name}-title` }, heading, body);

  function table(rows) {
    const head = el("tr", Object.keys(columns).map((label) => el("th", { scope: "col" }, label)));
    const cells = (row) =>
      Object.values(columns).map((draw, index) => (index ? el("td", draw(row)) : el("th", { scope: "row" }, draw(row))));
    const lines = rows.map((row) => el("tr", cells(row)));
    return el("table", { "aria-labelledby": `${name}-title` }, el("thead", head), el("tbody", lines));
  }

  function show({ sections }) {
    const { total, found, start, rows } = sections[name];
    const end = start + rows.length;
    page = sections[name].page;
    element.hidden = !total && !empty;
    pager.hidden = rows.length === found;
    range.textContent = `${number(start + 1)}–${number(end)} of ${number(found)}`;
    back.ariaDisabled = String(start === 0);
    forth.ariaDisabled = String(end === found);
    redraw(body, [total > 0, rows], () => {
      if (!rows.length) return el("p.quiet", total ? "Nothing here matches the search." : empty);
      return columns ? table(rows) : el("ol", rows.map(list));
    });
  }
  return { element, show };
}
