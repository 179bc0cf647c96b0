// Colours that stay apart under colour blindness, with shapes as a second cue.

import { h } from "./dom.js";

// Okabe and Ito's palette, with grey for their black and a darker yellow, so that each shows on both themes.
const COLORS = ["#1f83c6", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#6cc3f2", "#cdc21f", "#8a8f98"];
const SHAPES = ["circle", "triangle", "rect", "rectRot"];
// Stops along the viridis scale, without its two ends, which vanish on one theme or the other.
const RAMP = [[86, 62, 150], [52, 104, 152], [33, 145, 140], [78, 190, 108], [216, 214, 38]];

export const RAMP_GRADIENT = `linear-gradient(to right, ${RAMP.map((stop) => `rgb(${stop})`)})`;
export const NEUTRAL = { color: "#9aa5b4", shape: "circle" };

/** The first 32 marks all differ. */
export function markAt(position) {
  const round = Math.floor(position / COLORS.length);
  return { color: COLORS[position % COLORS.length], shape: SHAPES[(position + round) % SHAPES.length] };
}

/** The colour `share` of the way along the ramp. */
export function rampAt(share) {
  const position = Math.min(Math.max(share, 0), 1) * (RAMP.length - 1);
  const stop = Math.min(Math.floor(position), RAMP.length - 2);
  return `rgb(${RAMP[stop].map((from, at) => Math.round(from + (RAMP[stop + 1][at] - from) * (position - stop)))})`;
}

export const swatch = ({ color, shape }) => h("i", { class: `swatch ${shape}`, vars: { color } });
export const named = (mark, name) => h("span", { class: "named", title: name }, swatch(mark), h("span", {}, name));
export const legend = (entries) =>
  h("ul", { class: "legend", "aria-label": "Legend" }, entries.filter(Boolean).map((entry) => h("li", {}, entry)));
