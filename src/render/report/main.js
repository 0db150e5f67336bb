// Puts the page together.
import { byId } from "./dom.js";
import { addExperts } from "./experts.js";
import { addHeatmap } from "./heatmap.js";
import { addOps } from "./ops.js";
import { addCaches, addFlameGraph, addLayers, addSummary } from "./sections.js";
import { addControls, choose, chosen } from "./selection.js";

for (const add of [
  addSummary,
  addControls,
  addHeatmap,
  addOps,
  addExperts,
  addCaches,
  addFlameGraph,
  addLayers,
])
  add();
choose({ from: chosen.from });

byId("theme").onclick = () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  choose({});
};
addEventListener("resize", () => choose({}));
matchMedia("(prefers-color-scheme: dark)").onchange = () => choose({});
document.body.ariaBusy = "false";
