// How often each row of the map is read, in the whole run or the selection.
import { ops, reads, routedLayerOf, runs, spans } from "./data.js";
import { chosenLayerTokens, opsSoFar } from "./selection.js";

export const mapRows = [...spans.values()].filter((span) => span.is_row && span.size_bytes > 0);
export const rowNumbers = new Map(mapRows.map((row, at) => [row.range_id, at]));
const rowLayers = mapRows.map((row) => (row.expert_id === null ? NaN : routedLayerOf(row)));

/** For each row, its accesses and how often a token reads each of its bytes. @typedef {{accesses: Float64Array, heat: Float64Array}} FileHeat */

const noSums = () => [0, 1, 2].map(() => new Float64Array(mapRows.length));

/**
 * A slice is set against the tokens that reached its layer, and any other weight against the passes that read
 * it, so that a pass that was cut off lowers neither.
 * @type {(sums: Float64Array[], layerTokens: Map<number, number | null>) => FileHeat}
 */
const fileHeat = ([accesses, passes, bytes], layerTokens) => {
  // Plain loops: this runs for each frame of scrubbing, over some 45,000 rows of a large model.
  let most = 1;
  for (let at = 0; at < passes.length; at++) most = Math.max(most, passes[at]);
  const heat = new Float64Array(bytes.length);
  for (let at = 0; at < bytes.length; at++) {
    if (!bytes[at]) continue;
    const tokens = Number.isNaN(rowLayers[at]) ? passes[at] : (layerTokens.get(rowLayers[at]) ?? most);
    heat[at] = bytes[at] / mapRows[at].size_bytes / tokens;
  }
  return { accesses, heat };
};

export const runHeats = runs.map(({ heat, layerTokens }) => {
  const sums = noSums();
  heat.range.forEach((id, at) =>
    [heat.accesses, heat.passes, heat.bytes].forEach(
      (column, sum) => (sums[sum][rowNumbers.get(id) ?? -1] = column[at]),
    ),
  );
  return fileHeat(sums, layerTokens);
});

export function heatOfChosen() {
  const [accesses, passes, bytes] = noSums();
  const lastStep = new Int32Array(mapRows.length).fill(-1);
  for (const op of opsSoFar("span")) {
    for (let read = ops.firstRead[op]; read < ops.firstRead[op + 1]; read++) {
      const at = rowNumbers.get(reads.range[read]);
      if (at === undefined) continue;
      accesses[at]++;
      bytes[at] += reads.bytes[read];
      passes[at] += Number(lastStep[at] !== ops.step[op]);
      lastStep[at] = ops.step[op];
    }
  }
  return fileHeat([accesses, passes, bytes], chosenLayerTokens());
}

/** Leaves out the outermost fiftieths of the run's rows, which would make the rest one colour. */
export function heatScale() {
  const values = runHeats[0].heat.filter((value) => value > 0).sort();
  const high = values[Math.floor(values.length * 0.98)] ?? 1;
  return { low: Math.min(values[Math.floor(values.length / 50)] ?? 1, high / 4), high, isLog: true };
}
