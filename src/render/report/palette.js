// Viridis, with a colour of its own for what was never touched.
import { element } from "./dom.js";

const STOPS = [
  [68, 1, 84],
  [71, 45, 123],
  [59, 82, 139],
  [44, 114, 142],
  [33, 145, 140],
  [40, 174, 128],
  [94, 201, 98],
  [173, 220, 48],
  [253, 231, 37],
];
export const COLD = "#88888833";

/** @param {number} place from 0 to 1 */
export function viridis(place) {
  const along = Math.max(0, Math.min(0.9999, place)) * (STOPS.length - 1);
  const [low, high] = STOPS.slice(Math.floor(along));
  return `rgb(${low.map((channel, at) => Math.round(channel + (high[at] - channel) * (along % 1))).join(" ")})`;
}

/** @type {(low: string, high: string, meaning: string) => HTMLElement} */
export const legend = (low, high, meaning) => {
  const ramp = element("span", { className: "ramp" });
  ramp.style.background = `linear-gradient(to right, ${STOPS.map((stop) => `rgb(${stop.join(" ")})`).join(", ")})`;
  return element("p", { className: "hint" }, low, ramp, `${high} ${meaning}`);
};
