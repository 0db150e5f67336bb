// Builds elements. Names from a trace only ever become text nodes.

/** @typedef {string | number | boolean | null} Cell */
/** @typedef {Record<string, Cell>} Row */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown>} properties
 * @returns {HTMLElementTagNameMap[Tag]}
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children);
  return made;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

// Made once: `toLocaleString` would make one for every cell of every frame.
const SMALL_NUMBER = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const LARGE_NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @param {Cell | undefined} value */
export function show(value) {
  if (typeof value !== "number") return String(value ?? "");
  return (Math.abs(value) < 100 ? SMALL_NUMBER : LARGE_NUMBER).format(value);
}

/** @param {number} bytes */
export function showBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${show(bytes / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {Row[]} rows */
export function table(rows) {
  /** @type {(tag: "th" | "td", cells: Cell[]) => HTMLElement} */
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, show(cell))));
  return element(
    "table",
    {},
    line("th", Object.keys(rows[0] ?? {})),
    ...rows.map((row) => line("td", Object.values(row))),
  );
}

/** @type {(event: MouseEvent, text: string | undefined) => void} */
export const showTooltip = (event, text) => {
  const tooltip = Object.assign(byId("tooltip"), { hidden: !text, textContent: text });
  tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20)}px`;
  tooltip.style.top = `${Math.min(event.clientY + 14, innerHeight - tooltip.offsetHeight - 4)}px`;
};

/** @param {Iterable<Row>} rows */
export function csv(rows) {
  /** @param {Cell} cell */
  const field = (cell) =>
    // A spreadsheet would run text that starts like a formula.
    typeof cell === "string"
      ? `"${cell.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`
      : String(cell ?? "");
  const lines = [];
  for (const row of rows) {
    if (!lines.length) lines.push(`${Object.keys(row).join(",")}\n`);
    lines.push(`${Object.values(row).map(field).join(",")}\n`);
  }
  return new Blob([lines.join("")], { type: "text/csv" });
}

/** @type {(canvas: HTMLCanvasElement) => Promise<Blob | null>} */
export const png = (canvas) => new Promise((resolve) => canvas.toBlob(resolve));

/**
 * A view with its downloads, and a place for the SQL that gives its numbers.
 * @param {string} id
 * @param {string} title
 * @param {Record<string, () => Blob | Promise<Blob | null>>} downloads by file ending
 * @param {(Node | string)[]} content
 */
export function section(id, title, downloads, ...content) {
  const buttons = Object.entries(downloads).map(([ending, make]) => {
    const onclick = async () => {
      const href = URL.createObjectURL((await make()) ?? new Blob());
      element("a", { href, download: `${id}.${ending}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    };
    return element("button", { onclick }, ending.toUpperCase());
  });
  const heading = element("div", { className: "heading" }, element("h2", {}, title), ...buttons);
  const sql = element("pre");
  document.querySelector("main")?.append(element("section", { id }, heading, ...content, sql));
  return sql;
}

/**
 * Clears a canvas, at the size that it has on the page.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function blank(canvas, height) {
  const width = canvas.clientWidth;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const { color, backgroundColor } = getComputedStyle(canvas.closest("section") ?? canvas);
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { fillStyle: backgroundColor, font: "11px system-ui, sans-serif" });
  context.fillRect(0, 0, width, height);
  return { context, width, ink: color };
}

/** @type {(titles: string[], canvases: HTMLCanvasElement[]) => HTMLElement} */
export const sideBySide = (titles, canvases) =>
  element(
    "div",
    { className: "side-by-side" },
    ...canvases.map((canvas, at) => element("div", {}, element("h3", {}, titles[at]), canvas)),
  );
