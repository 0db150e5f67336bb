// Puts the page together. A view that the input can't fill gives nothing.
import { answer, comparison } from "./answer.js";
import { controls } from "./controls.js";
import { cacheCurves, ramCurve } from "./curves.js";
import { byId, element } from "./dom.js";
import { expertDifferences, experts } from "./experts.js";
import { flameGraph } from "./flame.js";
import { heatmap } from "./heatmap.js";
import { layers } from "./layers.js";
import { opTable } from "./ops.js";
import { restore } from "./selection.js";
import { redraws } from "./surface.js";

const explorer = element(
  "div",
  {},
  ...[controls, experts, heatmap, opTable, flameGraph, layers].flatMap((view) => view()),
);
document
  .querySelector("main")
  ?.append(...answer(), ...comparison(expertDifferences()), ...ramCurve(), explorer, ...cacheCurves());
restore();
addEventListener("hashchange", restore);

const darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.onchange = () => redraws.forEach((redraw) => redraw());
byId("theme").onclick = () => {
  const { style } = document.documentElement;
  style.colorScheme = (style.colorScheme ? style.colorScheme === "dark" : darkness.matches)
    ? "light"
    : "dark";
  redraws.forEach((redraw) => redraw());
};
document.body.ariaBusy = "false";
