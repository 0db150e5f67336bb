// What tt.report embeds, unpacked.
import { byId } from "./dom.js";

/** @typedef {import("./dom.js").Row} Row */
/** @typedef {{layer_id: number, expert_id: number, token_share: number}} Expert */
/** @typedef {{range_id: number, access_count: number, bytes_read: number}} Heat */
/** @typedef {{packed: string}} Column */
/** @typedef {{range_id: number, is_row: boolean, tensor_name: string, expert_id: number | null, shard: number, offset_start: number, offset_end: number}} Span */
/** @typedef {{summary: Row | null, findings: Row[] | null, experts: Expert[] | null, heat: Heat[] | null}} Totals */
/**
 * @typedef {object} Embedded
 * @property {Record<"trace" | "map" | "baseline" | "passes", string>} arguments as SQL
 * @property {Totals} run
 * @property {Totals} before
 * @property {{pass_id: number, pass_kind: string, token_id: number, duration_ms: number, is_counted: boolean}[] | null} forward_passes
 * @property {Span[] | null} ranges
 * @property {{layer_id: number | null, operation_type: string, dst_name: string, sources: string}[] | null} shapes
 * @property {Column[]} ops
 * @property {Column[]} reads
 * @property {Column[]} selections
 * @property {Row[] | null} health
 * @property {Row[] | null} caches
 * @property {string} cache_figure
 * @property {string} flame_graph
 */

/** NULL becomes NaN. @param {Column} column */
async function unpack({ packed }) {
  const text = atob(packed);
  const deflated = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) deflated[at] = text.charCodeAt(at);
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const numbers = new Float64Array(bytes.length);
  let count = 0;
  for (let at = 0, value = 0, unit = 1; at < bytes.length; at++) {
    value += (bytes[at] & 0x7f) * unit;
    unit *= 128;
    if (bytes[at] < 0x80) {
      numbers[count++] = value === 0 ? NaN : value % 2 ? (value - 1) / 2 : -value / 2;
      value = 0;
      unit = 1;
    }
  }
  return numbers.slice(0, count);
}

/** @type {(packed: Column[], count: number) => Promise<Float64Array[]>} */
const columns = (packed, count) =>
  Promise.all(packed.length ? packed.map(unpack) : Array(count).fill(new Float64Array()));

/** @param {Float64Array} steps */
function accumulate(steps) {
  for (let at = 1; at < steps.length; at++) steps[at] += steps[at - 1];
  return steps;
}

/** @type {Embedded} */
export const data = JSON.parse(byId("data").textContent ?? "");
export const passes = data.forward_passes ?? [];
export const shapes = data.shapes ?? [];
export const spans = new Map((data.ranges ?? []).map((span) => [span.range_id, span]));

const [entrySteps, passSteps, shape, start, duration] = await columns(data.ops, 5);
const [readEntrySteps, range, bytes] = await columns(data.reads, 3);
const [chosenPass, chosenLayer, chosenExpert] = await columns(data.selections, 3);
for (let op = 1; op < start.length; op++) start[op] += start[op - 1] + (duration[op - 1] || 0);

/** An op's reads are those from its `firstRead` to the next op's. An unknown duration is NaN. */
export const ops = {
  entry: accumulate(entrySteps),
  pass: accumulate(passSteps),
  shape,
  start,
  duration,
  firstRead: new Uint32Array(shape.length + 1),
};
export const reads = { range, bytes };
export const selections = { pass: chosenPass, layer: chosenLayer, expert: chosenExpert };

const readEntry = accumulate(readEntrySteps);
for (let op = 0, read = 0; op < shape.length; op++) {
  while (read < readEntry.length && readEntry[read] === ops.entry[op]) read++;
  ops.firstRead[op + 1] = read;
}

/** @type {(op: number) => Float64Array} */
export const rangesOf = (op) => range.subarray(ops.firstRead[op], ops.firstRead[op + 1]);

/** @type {(macro: string, ...inputs: string[]) => string} */
export const call = (macro, ...inputs) =>
  `FROM tt.${macro}(${[...inputs, ...(data.arguments.passes === "NULL" ? [] : [`passes := ${data.arguments.passes}`])].join(", ")});`;
