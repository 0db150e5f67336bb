// Layer by expert, for the run or its selection, and for a baseline.
import { call, data, expertsOf, ops, runs, shapes, spans, steps } from "./data.js";
import { csv, element, labelled, menu, png, section, sideBySide, toolbar } from "./dom.js";
import { clamp, show, showCount, showShare } from "./format.js";
import { legend, paintGrid, pixelOf } from "./palette.js";
import {
  EVERY_KIND,
  choose,
  chosen,
  chosenLayerTokens,
  chosenSql,
  isWhole,
  opsSoFar,
  views,
} from "./selection.js";
import { MARK, surface } from "./surface.js";

const MARGIN = 24;
/** More than any model has; ids beyond come from damage. */
const MOST_CELLS_A_SIDE = 1024;
const EVEN_SCALE = { low: 1 / 5, high: 5, isLog: true };

const routedLayers = [...new Set(runs.flatMap((run) => [...run.layerTokens.keys()]))]
  .sort((a, b) => a - b)
  .slice(0, MOST_CELLS_A_SIDE);
const layerRows = new Map(routedLayers.map((layer, row) => [layer, row]));
const knownIds = [
  ...runs.flatMap((run) => [...run.experts.expert]),
  ...[...spans.values()].map((span) => span.expert_id ?? 0),
];
const expertCount = Math.min(MOST_CELLS_A_SIDE, 1 + knownIds.reduce((a, b) => Math.max(a, b), 0));
const cellHeight = clamp(Math.floor(420 / routedLayers.length), 4, 14);
const knowsTokens = runs.every((run) => [...run.layerTokens.values()].every((tokens) => tokens !== null));
const sharesOf = knowsTokens ? "tokens" : "the layer's choices";

/**
 * For each layer, its experts' counts, their sum, and what shares are taken of: the tokens that reached that layer.
 * @typedef {{layer: number, counts: Float64Array, choices: number, whole: number}[]} Grid
 * @type {(fill: (add: (layer: number, expert: number, count: number) => void) => void, layerTokens: Map<number, number | null>) => Grid}
 */
const gridOf = (fill, layerTokens) => {
  const rows = routedLayers.map(() => new Float64Array(expertCount));
  fill((layer, expert, count) => {
    if (layerRows.has(layer)) rows[Number(layerRows.get(layer))][expert] += count;
  });
  return routedLayers.map((layer, row) => {
    const choices = rows[row].reduce((a, b) => a + b, 0);
    return {
      layer,
      counts: rows[row],
      choices,
      whole: (knowsTokens ? layerTokens.get(layer) : choices) || 1,
    };
  });
};

const runGrids = runs.map(({ experts, layerTokens }) =>
  gridOf(
    (add) => experts.tokens.forEach((count, at) => add(experts.layer[at], experts.expert[at], count)),
    layerTokens,
  ),
);

/** Several ops of a layer read by one choice, which counts once. */
export function gridOfChosen() {
  if (isWhole("expert")) return runGrids[0];
  /** @type {Map<number | null, number>} */
  const countedStep = new Map();
  return gridOf((add) => {
    for (const op of opsSoFar("expert")) {
      const { layer_id, has_experts } = shapes[ops.shape[op]];
      if (!has_experts || countedStep.get(layer_id) === ops.step[op]) continue;
      countedStep.set(layer_id, ops.step[op]);
      for (const expert of expertsOf(op)) add(Number(layer_id), expert, 1);
    }
  }, chosenLayerTokens());
}

/** @param {Grid} grid */
export const expertRows = (grid) =>
  grid.flatMap(({ layer, counts, whole }) =>
    [...counts].flatMap((count, expert_id) =>
      count ? { layer_id: layer, expert_id, token_count: count, share: count / whole } : [],
    ),
  );

export function expertDifferences() {
  const changes = (runGrids[1] ?? []).flatMap((before, row) =>
    [...before.counts].map((count, expert) => ({
      layer: before.layer,
      expert,
      shares: [count / before.whole, runGrids[0][row].counts[expert] / runGrids[0][row].whole],
    })),
  );
  /** @param {(typeof changes)[number]} change */
  const size = ({ shares }) => Math.abs(shares[1] - shares[0]);
  const largest = changes
    .filter(size)
    .sort((a, b) => size(b) - size(a))
    .slice(0, 10);
  return largest.map(({ layer, expert, shares }) => ({
    layer,
    expert,
    [`baseline's share of ${sharesOf}`]: showShare(shares[0]),
    "this run's": showShare(shares[1]),
  }));
}

export function experts() {
  if (!routedLayers.length) return [];
  const grids = [...runGrids];
  const [scaling, order] = [
    menu(
      "scale",
      [
        ["even", "against an even share"],
        ["share", `by share of ${sharesOf}`],
      ],
      () => redraw(),
    ),
    menu(
      "order",
      [
        ["id", "by id"],
        ["heat", "hottest first"],
      ],
      () => redraw(),
    ),
  ];
  const topShare = runGrids
    .flat()
    .reduce((top, { counts, whole }) => Math.max(top, Math.max(...counts) / whole), 0);
  const ids = [...Array(expertCount).keys()];
  /** The order is the whole run's, so that cells stay in place. */
  const ranked = runGrids[0].map(({ counts }) => ids.toSorted((a, b) => counts[b] - counts[a]));
  /** @param {number} row */
  const idsOf = (row) => (order.value === "heat" ? ranked[row] : ids);
  /** @type {(line: Grid[number], expert: number) => number} */
  const againstEven = ({ counts, choices }, expert) => (counts[expert] * expertCount) / choices;
  /** @param {number[]} cell */
  const keyOf = ([row, column]) => `${routedLayers[row]}:${idsOf(row)[column]}`;
  const height = routedLayers.length * cellHeight;

  /** @type {(sheet: import("./surface.js").Sheet, grid: Grid, cursor: number[] | undefined) => void} */
  const draw = ({ context, width, ink }, grid, cursor) => {
    const isEven = scaling.value === "even";
    const [scale, pixels] = [
      isEven ? EVEN_SCALE : { low: 0, high: topShare, isLog: false },
      new Uint32Array(grid.length * expertCount),
    ];
    grid.forEach((line, row) =>
      idsOf(row).forEach(
        (id, column) =>
          (pixels[row * expertCount + column] = pixelOf(
            scale,
            isEven ? againstEven(line, id) : line.counts[id] / line.whole,
          )),
      ),
    );
    paintGrid(context, pixels, expertCount, [MARGIN, 0, width - MARGIN, height]);
    const cellWidth = (width - MARGIN) / expertCount;
    for (let row = 0; row < grid.length; row += Math.ceil(24 / cellHeight))
      context.fillText(String(routedLayers[row]), 0, row * cellHeight + 10);
    for (
      let column = 0;
      column * cellWidth < width - MARGIN - 20;
      column += 2 ** Math.ceil(Math.log2(Math.max(1, 34 / cellWidth)))
    )
      context.fillText(
        order.value === "heat" ? `#${column + 1}` : String(column),
        MARGIN + column * cellWidth + 1,
        height + 13,
      );
    const [layer, expert] = chosen.expert?.split(":").map(Number) ?? [];
    const row = layerRows.get(layer);
    context.lineWidth = 2;
    for (const [cell, colour] of /** @type {const} */ ([
      [cursor, ink],
      [row === undefined ? row : [row, idsOf(row).indexOf(expert)], MARK],
    ])) {
      context.strokeStyle = colour;
      if (cell)
        context.strokeRect(
          MARGIN + cell[1] * cellWidth - 1,
          cell[0] * cellHeight - 1,
          cellWidth + 2,
          cellHeight + 2,
        );
    }
  };
  const panels = grids.map((_, at) =>
    surface({
      label: "Layer by expert",
      height: height + 16,
      draw: (sheet, /** @type {number[] | undefined} */ cursor) => draw(sheet, grids[at], cursor),
      itemAt: (x, y, width) =>
        x >= MARGIN && y < height
          ? [
              Math.floor(y / cellHeight),
              Math.min(expertCount - 1, Math.floor(((x - MARGIN) / (width - MARGIN)) * expertCount)),
            ]
          : undefined,
      walk: (from, across, down) =>
        from
          ? [clamp(from[0] + down, 0, routedLayers.length - 1), clamp(from[1] + across, 0, expertCount - 1)]
          : [0, 0],
      describe([row, column]) {
        const [line, id] = [grids[at][row], idsOf(row)[column]];
        const shares = `${showShare(line.counts[id] / line.whole)} of ${sharesOf}, ${show(againstEven(line, id) || 0)} times an even share`;
        return `Layer ${line.layer}, expert ${id}\n${showCount(line.counts[id], "choice")}: ${shares}`;
      },
      activate: (cell) =>
        steps.length && choose({ expert: chosen.expert === keyOf(cell) ? undefined : keyOf(cell) }),
    }),
  );
  const key = element("div");
  const about = "Grey is never chosen. Layers run down, and experts across.";
  function redraw() {
    key.replaceChildren(
      scaling.value === "even"
        ? legend("≤ 0.2", "≥ 5", `times an even share, on a log scale. ${about}`)
        : legend("0", showShare(topShare), `of ${sharesOf}. ${about}`),
    );
    panels.forEach((panel) => panel.redraw());
  }
  const { node, sql } = section(
    "experts",
    "Experts",
    { csv: () => csv(expertRows(grids[0])), png: () => png(panels[0].canvas) },
    toolbar(labelled("Colour", scaling), labelled("Order", order)),
    sideBySide(
      data.before ? ["This run", "All of the baseline"] : [],
      panels.map((panel) => panel.node),
    ),
    key,
  );
  views.push(() => {
    grids[0] = gridOfChosen();
    sql.textContent = isWhole("expert")
      ? `${call("expert_hotness", data.arguments.trace)};`
      : `${chosenSql("expert")}FROM tt.expert_hotness('chosen', ${EVERY_KIND});`;
    redraw();
  });
  return [node];
}
