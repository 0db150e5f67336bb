// The views that don't follow the selection.
import { call, data, ops, passes, reads, shapes } from "./data.js";
import { csv, element, section, show, table } from "./dom.js";

/** @type {(text: string) => Blob} */
const svg = (text) => new Blob([text], { type: "image/svg+xml" });
const METRICS = {
  operation_count: "ops",
  duration_ms: "ms in all",
  prompt_tokens: "prompt tokens",
  prompt_ms: "ms for the prompt",
  token_count: "passes counted",
  p50_token_ms: "ms a pass, median",
  p99_token_ms: "ms a pass, 99th percentile",
  tokens_per_second: "tokens a second",
  experts_seen: "experts chosen",
  entropy_bits: "bits of routing entropy",
  previous_overlap: "overlap with the pass before",
};

export function addSummary() {
  const { trace, map, baseline } = data.arguments;
  const [summary, before] = [data.run.summary, data.before.summary];
  const findings = [data.run, data.before]
    .flatMap((totals) => totals.findings ?? [])
    .map(({ run, severity, code, message }) =>
      element(
        "p",
        { className: `${severity} finding` },
        element("b", {}, `${severity}: ${code}`),
        `${before ? ` (${run})` : ""}. ${message}`,
      ),
    );
  const counted = passes.filter((pass) => pass.is_counted);
  const kinds = [...new Set(counted.map((pass) => pass.pass_kind))].join(" and ");
  const about = summary
    ? `${summary.run}: whole-run figures count ${show(counted.length)} ${kinds} passes of ${show(passes.length)}.`
    : "The trace has no records.";
  const metrics = Object.entries(METRICS).filter(([key]) => summary && summary[key] !== null);
  const figures = metrics.map(([key, label]) =>
    element("div", { className: "hint" }, element("b", {}, show(summary?.[key])), label),
  );
  const changes = metrics.map(([metric]) => {
    const [old, now] = [before?.[metric] ?? null, summary?.[metric] ?? null];
    return { metric, before: old, after: now, ratio: old ? Number(now) / Number(old) : null };
  });
  const sql = section(
    "summary",
    "Summary",
    { csv: () => csv([summary, before].filter((row) => row !== null)) },
    ...findings,
    element("p", {}, about),
    ...(before
      ? [element("h3", {}, `Against ${before.run}`), table(changes)]
      : [element("div", { className: "figures" }, ...figures)]),
  );
  sql.textContent = `FROM tt.diagnose(${trace}, map := ${map});\n${before ? call("compare", baseline, trace) : call("run_summary", trace)}`;
}

export function addCaches() {
  const figure = element("img", {
    src: `data:image/svg+xml,${encodeURIComponent(data.cache_figure)}`,
    alt: "Hit rate by cache size and policy",
  });
  const downloads = { csv: () => csv(data.caches ?? []), svg: () => svg(data.cache_figure) };
  const content = data.caches
    ? figure
    : element("p", {}, "There is nothing to cache: the counted passes log no experts.");
  section("caches", "Caches", downloads, content).textContent = call(
    "cache_simulation",
    data.arguments.trace,
  );
}

export function addFlameGraph() {
  const style =
    "<body><style>body { margin: 0 } body > svg { display: block; width: 100%; height: 100vh }</style>";
  // The graph keeps its zoom in the address, which an inline frame doesn't have.
  const prelude = style + "<script>history.replaceState = () => {}</" + "script>";
  const frame = element("iframe", { title: "Flame graph" });
  frame.sandbox.add("allow-scripts");
  // It measures itself as it loads, and a frame that is out of view has no width yet.
  new IntersectionObserver(([{ isIntersecting }]) => {
    if (isIntersecting) frame.srcdoc ||= prelude + data.flame_graph.slice(data.flame_graph.indexOf("<svg"));
  }).observe(frame);
  section("flame", "Where the time goes", { svg: () => svg(data.flame_graph) }, frame).textContent =
    `FROM tt.folded_stacks(${data.arguments.trace});`;
}

/** Each layer's ops in the counted passes, by type. */
function opsByLayer() {
  const counted = new Set(passes.filter((pass) => pass.is_counted).map((pass) => pass.pass_id));
  const sums = shapes.map(() => ({ count: 0, ns: 0, bytes: 0 }));
  ops.shape.forEach((shape, op) => {
    if (!counted.has(ops.pass[op])) return;
    sums[shape].count++;
    sums[shape].ns += ops.duration[op] || 0;
    for (let read = ops.firstRead[op]; read < ops.firstRead[op + 1]; read++)
      sums[shape].bytes += reads.bytes[read];
  });
  /** @type {Map<string, {layer_id: number, operation_type: string, operation_count: number, total_ms: number, bytes_read: number}>} */
  const types = new Map();
  shapes.forEach(({ layer_id, operation_type }, shape) => {
    if (layer_id === null || !sums[shape].count) return;
    const sum = types.get(`${layer_id} ${operation_type}`) ?? {
      layer_id,
      operation_type,
      operation_count: 0,
      total_ms: 0,
      bytes_read: 0,
    };
    sum.operation_count += sums[shape].count;
    sum.total_ms += sums[shape].ns / 1e6;
    sum.bytes_read += sums[shape].bytes;
    types.set(`${layer_id} ${operation_type}`, sum);
  });
  return [...types.values()].sort((a, b) => a.layer_id - b.layer_id || b.total_ms - a.total_ms);
}

export function addLayers() {
  const types = opsByLayer();
  const layers = [...new Set(types.map((type) => type.layer_id))].map((layer) => {
    const own = types.filter((type) => type.layer_id === layer);
    const experts = (data.run.experts ?? [])
      .filter((expert) => expert.layer_id === layer)
      .sort((a, b) => b.token_share - a.token_share);
    const health = data.health?.find((row) => row.layer_id === layer);
    const facts = [
      `${show(own.reduce((ms, type) => ms + type.total_ms, 0))} ms`,
      experts.length && `${experts.length} experts chosen`,
      health?.finding,
    ];
    const title = `Layer ${layer}: ${facts.filter(Boolean).join(", ")}`;
    const statistics = Object.entries(health ?? {})
      .filter(([name, value]) => value !== null && !["run", "layer_id"].includes(name))
      .map(([statistic, value]) => ({ statistic, value }));
    const tables = [own, experts.slice(0, 10), statistics].filter((rows) => rows.length).map(table);
    return element(
      "details",
      {},
      element("summary", {}, title),
      element("div", { className: "side-by-side" }, ...tables),
    );
  });
  const content = layers.length ? layers : [element("p", {}, "No counted op names a layer.")];
  section("layers", "Layers", { csv: () => csv(types) }, ...content).textContent =
    `WITH layer AS (FROM tt.ops(${data.arguments.trace}) WHERE layer_id = 0)\nFROM tt.op_stats('layer');` +
    (data.health ? `\n${call("layer_health", data.arguments.trace)}` : "");
}
