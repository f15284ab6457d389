// DOM construction. Data enters the document only as text nodes and attribute values, never as markup.

export function populateNode(node, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) node.append(child ?? "");
  return node;
}

export const createHtml = (tag, attributes = {}, ...children) => populateNode(document.createElement(tag), attributes, children);
export const createSvg = (tag, attributes = {}, ...children) =>
  populateNode(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const createButton = (text, onclick, attributes = {}) => Object.assign(createHtml("button", { type: "button", ...attributes }, text), { onclick });
export const createNote = (text) => createHtml("p", { class: "note" }, text);
export const createLegendKey = (colour, text) => createHtml("span", { class: "key" }, createSwatch(colour), text);
export const addTooltip = (node, text) => populateNode(node, {}, [createSvg("title", {}, text)]);
export const readEmbeddedFigures = () => JSON.parse(document.getElementById("figures").textContent);
export const drawCharts = (root) => root.querySelectorAll(".chart").forEach((chart) => chart.draw());

export function createSwatch(colour) {
  const node = createHtml("span", { class: "swatch" });
  node.style.background = colour;
  return node;
}

export function createTable(headers, rows) {
  const createRow = (tag, cells) => createHtml("tr", {}, cells.map((cell) => createHtml(tag, {}, cell)));
  return createHtml("table", {}, createRow("th", headers), rows.map((cells) => createRow("td", cells)));
}

/** Create a titled section. Its `body` property is the element that contains `children`. */
export function createPanel(title, widthClass = "", children = [], controls = []) {
  const [header, body] = [createHtml("header", {}, createHtml("h2", {}, title), controls), createHtml("div", {}, children)];
  return Object.assign(createHtml("section", { class: `panel ${widthClass}`, "aria-label": title, tabindex: -1 }, header, body), { body });
}

/** Append `children` to the main element, draw their charts, and redraw the charts on every resize. */
export function mountPage(className, ...children) {
  const main = populateNode(document.querySelector("main"), { class: className }, children);
  drawCharts(main);
  new ResizeObserver(() => requestAnimationFrame(() => drawCharts(main))).observe(main);
  return main;
}

/** Replace the children of `node`, preserving the scroll position and the focus. */
export function replaceContent(node, ...children) {
  const restoreFocus = node !== document.activeElement && node.contains(document.activeElement) ? rememberFocus() : null;
  const scrollTop = node.querySelector(".scrollable")?.scrollTop;
  node.replaceChildren(populateNode(document.createDocumentFragment(), {}, children));
  drawCharts(node);
  if (scrollTop) node.querySelector(".scrollable")?.scrollTo(0, scrollTop);
  restoreFocus?.();
}

/** Return a function that focuses the focused control again, or its replacement with the same `data-key`, or else its panel. */
export function rememberFocus() {
  const control = document.activeElement;
  const [key, panel] = [control.dataset.key, control.closest("section")];
  return () => {
    const replacement = key && document.querySelector(`[data-key="${CSS.escape(key)}"]`);
    (control.isConnected ? control : replacement || panel)?.focus({ preventScroll: true });
  };
}
