// The model's file, wrapped into lines, for the selection, the whole run and the baseline.
import { call, data, ops, rangesOf, reads, spans } from "./data.js";
import { blank, csv, element, png, section, show, showBytes, showTooltip, sideBySide } from "./dom.js";
import { COLD, legend, viridis } from "./palette.js";
import { EVERY_KIND, choose, chosen, chosenSql, countChosenPasses, views } from "./selection.js";

/** @typedef {import("./data.js").Span} MapRow */
/** @typedef {{heat: Map<number, import("./data.js").Heat>, passes: number}} FileHeat */

const LINES = 20;
const LINE_HEIGHT = 19;
const GUTTER = 62;

const mapRows = [...spans.values()].filter((span) => span.is_row);
/** Shards are laid end to end. @type {Map<number, number>} */
const shardStarts = new Map();
let fileBytes = 1;
for (const row of mapRows) {
  if (!shardStarts.has(row.shard)) shardStarts.set(row.shard, shardStarts.size ? fileBytes : 0);
  fileBytes = Math.max(fileBytes, (shardStarts.get(row.shard) ?? 0) + row.offset_end);
}
/** @type {(span: MapRow) => [number, number]} */
const placeOf = (span) => [
  (shardStarts.get(span.shard) ?? 0) + span.offset_start,
  (shardStarts.get(span.shard) ?? 0) + span.offset_end,
];
const zoom = { start: 0, bytes: fileBytes };

/** @returns {FileHeat} */
function heatOfChosen() {
  const heat = new Map();
  for (const op of chosen.ops) {
    for (let read = ops.firstRead[op]; read < ops.firstRead[op + 1]; read++) {
      const range_id = reads.range[read];
      const sum =
        heat.get(range_id) ?? heat.set(range_id, { range_id, access_count: 0, bytes_read: 0 }).get(range_id);
      sum.access_count++;
      sum.bytes_read += reads.bytes[read];
    }
  }
  return { heat, passes: countChosenPasses() };
}

/** @type {(totals: import("./data.js").Totals) => FileHeat} */
const heatOfRun = (totals) => ({
  heat: new Map(totals.heat?.map((heat) => [heat.range_id, heat])),
  passes: Number(totals.summary?.token_count),
});

/** @type {(canvas: HTMLCanvasElement, fileHeat: FileHeat) => void} */
const drawFile = (canvas, { heat, passes }) => {
  const { context, width, ink } = blank(canvas, LINES * LINE_HEIGHT);
  /** @type {(span: MapRow, paint: (x: number, y: number, width: number, height: number) => void) => void} */
  const eachPiece = (span, paint) => {
    const [start, end] = placeOf(span).map((byte) => ((byte - zoom.start) / zoom.bytes) * LINES);
    for (let line = Math.max(0, Math.floor(start)); line < Math.min(LINES, end); line++) {
      const [left, right] = [Math.max(start - line, 0), Math.min(end - line, 1)].map(
        (part) => Math.round((GUTTER + part * (width - GUTTER)) * 2) / 2,
      );
      paint(left, line * LINE_HEIGHT + 1, right - left, LINE_HEIGHT - 3);
    }
  };
  for (const row of mapRows) {
    const perPass = (heat.get(row.range_id)?.bytes_read ?? 0) / (row.offset_end - row.offset_start) / passes;
    context.fillStyle = perPass > 0 ? viridis(1 + Math.log10(perPass) / 2) : COLD;
    eachPiece(row, (...box) => context.fillRect(...box));
  }
  Object.assign(context, { strokeStyle: "#ff2d55", lineWidth: 2.5, fillStyle: ink });
  const lit = [...(chosen.op === undefined ? [] : rangesOf(chosen.op)), chosen.span ?? 0].flatMap(
    (id) => spans.get(id) ?? [],
  );
  for (const span of lit)
    eachPiece(span, (x, y, length, height) => context.strokeRect(x, y, Math.max(length, 1), height));
  const [unit, name] = fileBytes > 1e9 ? [1e9, "GB"] : [1e6, "MB"];
  const digits = Math.min(6, Math.max(1, Math.ceil(-Math.log10(zoom.bytes / LINES / unit))));
  for (let line = 0; line < LINES; line++) {
    context.fillText(
      `${((zoom.start + (line * zoom.bytes) / LINES) / unit).toFixed(digits)} ${name}`,
      0,
      line * LINE_HEIGHT + 13,
      GUTTER - 4,
    );
  }
  canvas.ariaLabel = `Heatmap of ${showBytes(zoom.bytes)} from byte ${Math.round(zoom.start)}. Lit: ${lit.map((span) => span.tensor_name).join(", ")}`;
};

/** @type {(canvas: HTMLCanvasElement, heatNow: () => FileHeat, redraw: () => void) => void} */
const listen = (canvas, heatNow, redraw) => {
  /** @type {(event: MouseEvent) => number} */
  const partAt = ({ offsetX, offsetY }) =>
    (Math.floor(offsetY / LINE_HEIGHT) + Math.max(0, offsetX - GUTTER) / (canvas.clientWidth - GUTTER)) /
    LINES;
  /** @param {MouseEvent} event */
  const rowAt = (event) => {
    const byte = zoom.start + partAt(event) * zoom.bytes;
    return mapRows.findLast((row) => placeOf(row)[0] <= byte && byte < placeOf(row)[1]);
  };
  /** @type {(byte: number, event: MouseEvent) => void} */
  const keepUnderPointer = (byte, event) => {
    zoom.start = Math.max(0, Math.min(fileBytes - zoom.bytes, byte - partAt(event) * zoom.bytes));
    redraw();
  };
  let grip = { byte: 0, x: 0, y: 0, isDragging: false };
  canvas.onwheel = (event) => {
    event.preventDefault();
    const byte = zoom.start + partAt(event) * zoom.bytes;
    zoom.bytes = Math.min(fileBytes, Math.max(LINES * 64, zoom.bytes * Math.exp(event.deltaY / 300)));
    keepUnderPointer(byte, event);
  };
  canvas.onpointerdown = (event) =>
    (grip = { byte: zoom.start + partAt(event) * zoom.bytes, x: event.x, y: event.y, isDragging: false });
  canvas.onpointermove = (event) => {
    grip.isDragging ||= event.buttons > 0 && Math.hypot(event.x - grip.x, event.y - grip.y) > 4;
    if (event.buttons && grip.isDragging) keepUnderPointer(grip.byte, event);
    const row = rowAt(event);
    const count = heatNow().heat.get(row?.range_id ?? 0)?.access_count ?? 0;
    const expert = row?.expert_id === null ? "" : `expert ${row?.expert_id}, `;
    showTooltip(
      event,
      row &&
        `${row.tensor_name}\n${expert}${showBytes(row.offset_end - row.offset_start)}, ${show(count)} accesses`,
    );
  };
  canvas.onpointerleave = (event) => showTooltip(event, undefined);
  canvas.onclick = (event) => grip.isDragging || choose({ span: rowAt(event)?.range_id, op: undefined });
};

export function addHeatmap() {
  const heats = [
    heatOfChosen(),
    heatOfRun(data.run),
    ...(data.before.summary ? [heatOfRun(data.before)] : []),
  ];
  const canvases = heats.map(() => element("canvas", { role: "img" }));
  const redraw = () => canvases.forEach((canvas, at) => drawFile(canvas, heats[at]));
  canvases.forEach((canvas, at) => listen(canvas, () => heats[at], redraw));
  const rows = () =>
    mapRows.map(({ range_id, tensor_name, expert_id, shard, offset_start, offset_end }) => {
      const row = { tensor_name, expert_id, shard, offset_start, offset_end };
      const [selected, run, baseline] = heats.map(({ heat }) => heat.get(range_id)?.access_count ?? 0);
      return { ...row, selected_accesses: selected, run_accesses: run, baseline_accesses: baseline ?? null };
    });
  const onclick = () => {
    Object.assign(zoom, { start: 0, bytes: fileBytes });
    redraw();
  };
  const sql = section(
    "heatmap",
    "The model's file",
    { csv: () => csv(rows()), png: () => png(canvases[1]) },
    sideBySide(["Selection", "Whole run", "Baseline"], canvases),
    data.run.heat ? "" : element("p", {}, "All cold: the counted passes read no weights."),
    legend("0.01", "1", "reads of each byte per pass, on a log scale; grey is never read."),
    element(
      "p",
      { className: "hint" },
      "Scroll to zoom, drag to pan, click to see a tensor's ops. ",
      element("button", { onclick }, "Reset zoom"),
    ),
  );
  let counted = chosen.ops;
  views.push(() => {
    if (counted !== chosen.ops) [counted, heats[0]] = [chosen.ops, heatOfChosen()];
    const { trace, map } = data.arguments;
    sql.textContent = `${chosenSql()}FROM tt.memory_hotness('chosen', ${map}, ${EVERY_KIND});\n${call("memory_hotness", trace, map)}`;
    redraw();
  });
}
