// The scrubber and the filters, and the ops that they select.
import { data, ops, passes, shapes } from "./data.js";
import { element } from "./dom.js";

const firstCounted = passes.find((pass) => pass.is_counted)?.pass_id ?? 0;
const [firstPass, lastPass] = [passes[0]?.pass_id ?? 0, passes.at(-1)?.pass_id ?? 0];

/** `span` is the clicked row of the map, and `op` the clicked op. */
export const chosen = {
  from: firstCounted,
  to: firstCounted,
  layer: "",
  type: "",
  span: /** @type {number | undefined} */ (undefined),
  op: /** @type {number | undefined} */ (undefined),
  ops: new Uint32Array(),
};

/** @type {(() => void)[]} */
export const views = [];

/** @param {Partial<typeof chosen>} changes */
export function choose(changes) {
  Object.assign(chosen, changes);
  if (["from", "to", "layer", "type"].some((key) => key in changes)) {
    const fits = shapes.map(
      (shape) =>
        ["", String(shape.layer_id)].includes(chosen.layer) &&
        ["", shape.operation_type].includes(chosen.type),
    );
    const found = new Uint32Array(ops.pass.length);
    let count = 0;
    for (let op = 0; op < found.length && ops.pass[op] <= chosen.to; op++) {
      if (ops.pass[op] >= chosen.from && fits[ops.shape[op]]) found[count++] = op;
    }
    chosen.ops = found.subarray(0, count);
  }
  for (const draw of views) draw();
}

export const countChosenPasses = () =>
  passes.filter((pass) => pass.pass_id >= chosen.from && pass.pass_id <= chosen.to).length;

/** A CTE named `chosen`, with the selected ops. */
export function chosenSql() {
  const { trace } = data.arguments;
  const conditions = [`pass_id BETWEEN ${chosen.from} AND ${chosen.to}`];
  if (chosen.layer) conditions.push(`layer_id = ${chosen.layer}`);
  if (chosen.type) conditions.push(`operation_type = '${chosen.type.replaceAll("'", "''")}'`);
  return `WITH chosen AS (FROM tt.ops(${trace}) WHERE ${conditions.join(" AND ")})\n`;
}

export const EVERY_KIND = "passes := ['warmup', 'prompt', 'decode']";

export function addControls() {
  const limits = { type: "range", min: String(firstPass), max: String(lastPass) };
  const from = element("input", { ...limits, id: "from" });
  const to = element("input", { ...limits, id: "to" });
  // Moving the start keeps the number of passes, which makes it a scrubber.
  from.oninput = () =>
    choose({ from: +from.value, to: Math.min(lastPass, +from.value + chosen.to - chosen.from) });
  to.oninput = () => choose({ from: Math.min(chosen.from, +to.value), to: +to.value });

  /** @type {(id: "layer" | "type", values: string[]) => HTMLElement} */
  const menu = (id, values) => {
    const select = element(
      "select",
      { id },
      new Option("all", ""),
      ...[...new Set(values)].map((value) => new Option(value, value)),
    );
    select.onchange = () => choose({ [id]: select.value });
    return select;
  };
  const layers = shapes.flatMap((shape) => shape.layer_id ?? []).map(String);
  const status = element("span", { id: "status", className: "hint" });
  document
    .querySelector("main")
    ?.append(
      element(
        "section",
        { id: "controls" },
        element("label", {}, "From pass", from),
        element("label", {}, "to", to),
        element(
          "button",
          { id: "all-passes", onclick: () => choose({ from: firstPass, to: lastPass }) },
          "All passes",
        ),
        element("label", {}, "Layer", menu("layer", layers)),
        element("label", {}, "Op", menu("type", shapes.map((shape) => shape.operation_type).sort())),
        status,
      ),
    );
  views.push(() => {
    [from.value, to.value] = [String(chosen.from), String(chosen.to)];
    const pass = passes.find((pass) => pass.pass_id === chosen.from);
    status.textContent =
      chosen.from < chosen.to || !pass
        ? `Passes ${chosen.from} to ${chosen.to}`
        : `Pass ${pass.pass_id}: ${pass.pass_kind}, token ${pass.token_id}`;
  });
}
