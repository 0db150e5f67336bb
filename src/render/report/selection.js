// The one selection that all views follow. It is kept in the page's address.
import { choices, data, expertsOf, hasOps, ops, reads, shapes, spans, steps } from "./data.js";
import { clamp, sqlText } from "./format.js";

/**
 * @typedef {object} Chosen
 * @property {number} [from] the first and last of `steps`; without them, all counted ones
 * @property {number} [to]
 * @property {number} [layer]
 * @property {string} [type] of op
 * @property {string} [search]
 * @property {string} [expert] as `layer:id`
 * @property {number} [span] a range of the map
 * @property {number} [moment] an op; the maps show what has happened until then
 */
/** @typedef {keyof Chosen} Criterion */

/** @type {Chosen} */
export const chosen = {};
/** @type {(() => void)[]} */
export const views = [];
/** @type {Map<Criterion | undefined, number[]>} */
const found = new Map();

/** Each step's first op, and then the end. */
const firstOps = [...steps.map(() => 0), ops.step.length];
for (let op = ops.step.length - 1; op >= 0; op--) firstOps[ops.step[op]] = op;

/** @param {Chosen} changes */
export function choose(changes) {
  if (Object.keys(changes).some((key) => key !== "moment")) {
    found.clear();
    delete chosen.moment;
  }
  Object.assign(chosen, changes);
  save();
  for (const draw of views) draw();
}

export const clear = () =>
  choose(Object.fromEntries(["from", ...Object.keys(chosen)].map((key) => [key, undefined])));

/** Whether nothing narrows the run but `ignored`, which a view only marks. @param {Criterion} [ignored] */
export const isWhole = (ignored) =>
  Object.entries(chosen).every(([key, value]) => key === ignored || value === undefined);

export function chosenSteps() {
  const { from, to = from } = chosen;
  return [...steps.keys()].filter((at) =>
    from === undefined ? steps[at].is_counted : from <= at && at <= Number(to),
  );
}

/** The selected ops in their order, whatever the moment. @param {Criterion} [ignored] */
export function chosenOps(ignored) {
  const key = ignored && chosen[ignored] !== undefined ? ignored : undefined;
  return (
    found.get(key) ??
    /** @type {number[]} */ (found.set(key, find(key ? { ...chosen, [key]: undefined } : chosen)).get(key))
  );
}

/** @param {Chosen} criteria */
function find({ layer, type, search, expert, span }) {
  const [expertLayer, expertId] = expert?.split(":").map(Number) ?? [];
  const fits = shapes.map(
    (shape) =>
      [layer, expertLayer].every((wanted) => wanted === undefined || wanted === shape.layer_id) &&
      (type === undefined || type === shape.operation_type) &&
      `${shape.dst_name}, ${shape.sources}`.toLowerCase().includes(search?.toLowerCase() ?? ""),
  );
  const listed = [];
  for (const step of chosenSteps()) {
    for (let op = firstOps[step]; op < firstOps[step + 1]; op++) {
      if (
        fits[ops.shape[op]] &&
        (expert === undefined || expertsOf(op).includes(expertId)) &&
        (span === undefined || reads.range.slice(ops.firstRead[op], ops.firstRead[op + 1]).includes(span))
      )
        listed.push(op);
    }
  }
  return listed;
}

/** Those up to the moment. @param {Criterion} [ignored] */
export function opsSoFar(ignored) {
  const { moment } = chosen;
  return moment === undefined ? chosenOps(ignored) : chosenOps(ignored).filter((op) => op <= moment);
}

/** For each layer, the selected steps so far in which it chose. A pass that was cut off lacks some layers. */
export function chosenLayerTokens() {
  const last = chosen.moment === undefined ? Infinity : ops.step[chosen.moment];
  /** @type {Map<number, number | null>} */
  const tokens = new Map();
  for (const step of chosenSteps().filter((at) => at <= last))
    for (const layer of choices[step].keys()) tokens.set(layer, (tokens.get(layer) ?? 0) + 1);
  return tokens;
}

export const EVERY_KIND = "passes := ['warmup', 'prompt', 'decode']";

/** A CTE named `chosen`, with the selected ops or routing. @param {Criterion[]} ignored */
export function chosenSql(...ignored) {
  const { layer, type, search, expert, span, moment } = /** @type {Chosen} */ ({
    ...chosen,
    ...Object.fromEntries(ignored.map((key) => [key, undefined])),
  });
  const [{ trace, map, passes }, all, range] = [data.arguments, chosenSteps(), spans.get(span ?? NaN)];
  const [expertLayer, expertId] = expert?.split(":") ?? [];
  const readers = `SELECT entry_id FROM tt.weight_accesses(${trace}, ${map}, ${EVERY_KIND})`;
  const conditions = hasOps
    ? [
        `pass_id BETWEEN ${steps[all[0]]?.step_id ?? 0} AND ${steps[all[all.length - 1]]?.step_id ?? -1}`,
        chosen.from === undefined &&
          all.length > 0 &&
          `pass_kind IN (${[...new Set(all.map((at) => sqlText(steps[at].pass_kind)))]})`,
        type !== undefined && `operation_type = ${sqlText(type)}`,
        search &&
          `contains(lower(concat_ws(', ', dst_name, src0_name, src1_name, src2_name, src3_name)), ${sqlText(search.toLowerCase())})`,
        range &&
          `entry_id IN (${readers} WHERE shard = ${range.shard} AND offset_start = ${range.offset_start})`,
        moment !== undefined && `entry_id <= ${ops.entry[moment]}`,
      ]
    : [
        steps.length
          ? `token BETWEEN ${all[0] + 1} AND ${all[all.length - 1] + 1}`
          : `token <= ${data.early.replayed}`,
        (search || range) &&
          `layer_id IN (${[...new Set(chosenOps().map((op) => shapes[ops.shape[op]].layer_id)), "NULL"]})`,
        range && `list_contains(expert_ids, ${range.expert_id})`,
        moment !== undefined &&
          `(token, layer_id) <= (${ops.step[moment] + 1}, ${shapes[ops.shape[moment]].layer_id})`,
      ];
  conditions.push(
    layer !== undefined && `layer_id = ${layer}`,
    expert && `layer_id = ${+expertLayer} AND list_contains(expert_ids, ${+expertId})`,
  );
  const source = hasOps
    ? `tt.ops(${trace})`
    : `(SELECT *, dense_rank() OVER (ORDER BY sequence_id ASC NULLS FIRST, pass_id ASC, token_id ASC) AS token FROM tt.routing(${trace}, passes := ${passes}))`;
  return `WITH chosen AS (FROM ${source} WHERE ${conditions.filter(Boolean).join(" AND ")})\n`;
}

let [savedAt, pendingSave] = [-Infinity, 0];

/** Browsers limit how often the address may change. */
function save() {
  clearTimeout(pendingSave);
  if (performance.now() - savedAt < 350) return void (pendingSave = setTimeout(save, 350));
  savedAt = performance.now();
  const set = Object.entries(chosen).filter(([, value]) => value !== undefined);
  const hash = `#${new URLSearchParams(set.map(([key, value]) => [key, String(value)]))}`;
  try {
    if (hash !== (location.hash || "#")) history.replaceState(null, "", hash);
  } catch {
    // A frame may have no address of its own.
  }
}

/** What the address holds may be stale, or typed by hand. */
export function restore() {
  const saved = new URLSearchParams(location.hash.slice(1));
  /** @type {(key: Criterion, form?: RegExp) => string | undefined} */
  const text = (key, form = /./) => (form.test(saved.get(key) ?? "") ? String(saved.get(key)) : undefined);
  /** @type {(key: Criterion, most?: number) => number | undefined} */
  const number = (key, most = Infinity) =>
    text(key, /^\d+$/) && most >= 0 ? clamp(Number(text(key)), 0, most) : undefined;
  const [from, span, moment] = [number("from", steps.length - 1), number("span"), number("moment")];
  const to = from === undefined ? undefined : Math.max(from, number("to", steps.length - 1) ?? from);
  const named = { type: text("type"), search: text("search"), expert: text("expert", /^\d+:\d+$/) };
  Object.assign(chosen, {
    from,
    to,
    layer: number("layer"),
    span: spans.has(span ?? NaN) ? span : undefined,
    ...named,
  });
  found.clear();
  choose({ moment: chosenOps().includes(moment ?? NaN) ? moment : undefined });
}
