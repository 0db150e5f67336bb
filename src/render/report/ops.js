// The table of ops. Only the rows in view exist as elements.
import { data, ops, rangesOf, reads, shapes, spans } from "./data.js";
import { csv, element, section, show } from "./dom.js";
import { EVERY_KIND, choose, chosen, chosenSql, views } from "./selection.js";

const ROW_HEIGHT = 24;
const ROWS_IN_VIEW = 16;
/** Browsers cap an element's height, so beyond this the scroll position is scaled. */
const MAX_SCROLL_HEIGHT = 8_000_000;
/** @type {[field: keyof ReturnType<typeof describeOp>, heading: string, width: number][]} */
const COLUMNS = [
  ["entry_id", "Entry", 10],
  ["pass_id", "Pass", 6],
  ["layer_id", "Layer", 5],
  ["start_ms", "Start (ms)", 12],
  ["duration_us", "Time (µs)", 9],
  ["bytes_read", "Bytes read", 13],
  ["operation_type", "Op", -16],
  ["dst_name", "Result", -26],
  ["sources", "Sources", 0],
];

/**
 * A row is one text, since laying out an element for each cell takes most of a frame.
 * A negative width aligns to the left.
 * @param {(column: (typeof COLUMNS)[number]) => string} textOf
 */
const aligned = (textOf) =>
  COLUMNS.map((column) => textOf(column).padStart(column[2]).padEnd(-column[2])).join("  ");

/** @param {number} op */
function opLine(op) {
  const row = describeOp(op);
  return aligned(([field]) => (field === "start_ms" ? row.start_ms.toFixed(3) : show(row[field])));
}

/** @param {number} op */
function describeOp(op) {
  const { layer_id, operation_type, dst_name, sources } = shapes[ops.shape[op]];
  const bytes_read = reads.bytes
    .subarray(ops.firstRead[op], ops.firstRead[op + 1])
    .reduce((a, b) => a + b, 0);
  const duration_us = Number.isNaN(ops.duration[op]) ? null : ops.duration[op] / 1e3;
  return {
    entry_id: ops.entry[op],
    pass_id: ops.pass[op],
    layer_id,
    operation_type,
    dst_name,
    sources,
    bytes_read,
    start_ms: ops.start[op] / 1e6,
    duration_us,
  };
}

export function addOps() {
  let listed = chosen.ops;
  const lines = Array.from({ length: ROWS_IN_VIEW }, () => element("div", { className: "op" }));
  const content = element("div", {}, element("div", { id: "rows" }, ...lines));
  const scroller = element("div", { id: "scroller", tabIndex: 0 }, content);
  const count = element("span", { id: "op-count" });
  const clear = element(
    "button",
    { id: "clear", onclick: () => choose({ span: undefined }) },
    "Show all tensors",
  );

  scroller.onscroll = () => {
    const part = scroller.scrollTop / Math.max(1, scroller.scrollHeight - scroller.clientHeight);
    const first = Math.round(part * Math.max(0, listed.length - ROWS_IN_VIEW));
    lines.forEach((line, at) => {
      const op = listed.at(first + at);
      line.textContent = op === undefined ? "" : opLine(op);
      line.classList.toggle("chosen", op !== undefined && op === chosen.op);
      line.onclick = () => choose({ op });
    });
  };
  const rows = function* () {
    for (const op of listed) yield describeOp(op);
  };
  const head = element(
    "div",
    { className: "op head" },
    aligned(([, heading]) => heading),
  );
  const sql = section(
    "ops",
    "Ops",
    { csv: () => csv(rows()) },
    element("p", { className: "hint" }, count, " ", clear),
    head,
    scroller,
  );

  let shownFor = { ops: new Uint32Array(), span: chosen.span };
  views.push(() => {
    const span = spans.get(chosen.span ?? 0);
    if (shownFor.ops !== chosen.ops || shownFor.span !== chosen.span) {
      shownFor = { ops: chosen.ops, span: chosen.span };
      listed = span ? chosen.ops.filter((op) => rangesOf(op).includes(span.range_id)) : chosen.ops;
      content.style.height = `${Math.min(MAX_SCROLL_HEIGHT, listed.length * ROW_HEIGHT)}px`;
      scroller.scrollTop = 0;
    }
    count.textContent = `${show(listed.length)} selected ops${span ? ` read ${span.tensor_name}.` : ". Click one to light up its bytes above."}`;
    clear.hidden = !span;
    const accesses = `tt.weight_accesses('chosen', ${data.arguments.map}, ${EVERY_KIND})`;
    const filter = span
      ? ` WHERE entry_id IN (SELECT entry_id FROM ${accesses} WHERE shard = ${span.shard} AND offset_start = ${span.offset_start})`
      : "";
    sql.textContent = `${chosenSql()}FROM chosen${filter};`;
    scroller.dispatchEvent(new Event("scroll"));
  });
}
