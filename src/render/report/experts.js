// Layer by expert, for the selection, the whole run and the baseline.
import { call, data, selections } from "./data.js";
import { blank, csv, element, png, section, show, showTooltip, sideBySide } from "./dom.js";
import { COLD, legend, viridis } from "./palette.js";
import { EVERY_KIND, chosen, countChosenPasses, views } from "./selection.js";

/** @typedef {import("./data.js").Expert} ExpertShare */

const MARGIN = 22;
const MOST_CELLS_A_SIDE = 1024;

/** @type {(ids: Float64Array, more: number[]) => number} */
const countOf = (ids, more) =>
  Math.min(
    MOST_CELLS_A_SIDE,
    1 + [...more, ids.reduce((a, b) => Math.max(a, b), 0)].reduce((a, b) => Math.max(a, b)),
  );
const layerCount = countOf(
  selections.layer,
  (data.before.experts ?? []).map((expert) => expert.layer_id),
);
const expertCount = countOf(
  selections.expert,
  (data.before.experts ?? []).map((expert) => expert.expert_id),
);
const cellHeight = Math.max(4, Math.min(14, Math.floor(420 / layerCount)));

/** @returns {ExpertShare[]} */
function sharesOfChosen() {
  const counts = new Uint32Array(layerCount * expertCount);
  selections.pass.forEach((pass, at) => {
    const isChosen =
      pass >= chosen.from && pass <= chosen.to && (!chosen.layer || +chosen.layer === selections.layer[at]);
    if (isChosen && selections.expert[at] >= 0 && selections.expert[at] < expertCount)
      counts[selections.layer[at] * expertCount + selections.expert[at]]++;
  });
  const passCount = countChosenPasses();
  const cells = Array.from(counts, (count, cell) => ({
    layer_id: Math.floor(cell / expertCount),
    expert_id: cell % expertCount,
    token_share: count / passCount,
  }));
  return cells.filter((cell) => cell.token_share > 0);
}

/** @type {(canvas: HTMLCanvasElement, shares: ExpertShare[]) => void} */
const drawMatrix = (canvas, shares) => {
  const { context, width, ink } = blank(canvas, layerCount * cellHeight + 16);
  const cellWidth = (width - MARGIN) / expertCount;
  context.fillStyle = COLD;
  context.fillRect(MARGIN, 0, width, layerCount * cellHeight);
  for (const { layer_id, expert_id, token_share } of shares) {
    context.fillStyle = viridis(token_share);
    context.fillRect(
      Math.floor(MARGIN + expert_id * cellWidth),
      layer_id * cellHeight,
      Math.ceil(cellWidth),
      cellHeight,
    );
  }
  context.fillStyle = ink;
  for (let layer = 0; layer < layerCount; layer += Math.ceil(24 / cellHeight))
    context.fillText(String(layer), 0, layer * cellHeight + 10);
  for (let expert = 0; expert < expertCount; expert += Math.ceil(30 / cellWidth)) {
    context.fillText(String(expert), MARGIN + expert * cellWidth + 2, layerCount * cellHeight + 13);
  }
  canvas.onpointermove = (event) => {
    const [layer, expert] = [
      Math.floor(event.offsetY / cellHeight),
      Math.floor((event.offsetX - MARGIN) / cellWidth),
    ];
    const share =
      shares.find((cell) => cell.layer_id === layer && cell.expert_id === expert)?.token_share ?? 0;
    showTooltip(
      event,
      expert >= 0 && layer < layerCount
        ? `Layer ${layer}, expert ${expert}\n${show(100 * share)}% of passes`
        : undefined,
    );
  };
  canvas.onpointerleave = (event) => showTooltip(event, undefined);
};

export function addExperts() {
  const { trace } = data.arguments;
  const wholeRuns = [data.run, ...(data.before.summary ? [data.before] : [])].map(
    (totals) => totals.experts ?? [],
  );
  if (!selections.pass.length) {
    section(
      "experts",
      "Experts",
      {},
      element("p", {}, "The trace logs no experts, as in a dense model."),
    ).textContent = call("expert_hotness", trace);
    return;
  }
  const canvases = [[], ...wholeRuns].map(() =>
    element("canvas", { role: "img", ariaLabel: "Layer by expert" }),
  );
  const sql = section(
    "experts",
    "Experts",
    { csv: () => csv(wholeRuns[0]), png: () => png(canvases[1]) },
    sideBySide(["Selection", "Whole run", "Baseline"], canvases),
    legend(
      "0",
      "1",
      "share of passes that choose the expert; grey is never chosen. Layers run down, and experts across.",
    ),
    element(
      "p",
      { className: "hint" },
      "A pass of several tokens may log only some of its experts; the findings say whether any here does.",
    ),
  );
  views.push(() => {
    [sharesOfChosen(), ...wholeRuns].forEach((shares, at) => drawMatrix(canvases[at], shares));
    const cte = `WITH chosen AS (FROM tt.ops(${trace}) WHERE pass_id BETWEEN ${chosen.from} AND ${chosen.to})\n`;
    sql.textContent = `${cte}FROM tt.expert_hotness('chosen', ${EVERY_KIND})${chosen.layer && ` WHERE layer_id = ${chosen.layer}`};\n${call("expert_hotness", trace)}`;
  });
}
