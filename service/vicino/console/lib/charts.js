// Chart.js, dressed in the page's theme.

import "../vendor/chart.js/chart.umd.min.js";
import { h } from "./dom.js";

const { Chart } = globalThis;
const rootStyle = getComputedStyle(document.documentElement);

/** A colour of the theme, as an option that is read anew at each drawing. */
export const themed = (name) => () => rootStyle.getPropertyValue(`--${name}`);

Chart.defaults.font.family = rootStyle.fontFamily;
Chart.defaults.locale = "en";
Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.plugins.legend.display = false;
Chart.defaults.plugins.tooltip.displayColors = false;

document.addEventListener("themechange", () => Object.values(Chart.instances).forEach((chart) => chart.update()));

export function axis(title, { ticks, ...options } = {}) {
  return {
    type: "linear",
    title: { display: Boolean(title), text: title, color: themed("muted") },
    ticks: { color: themed("muted"), maxTicksLimit: 8, maxRotation: 0, ...ticks },
    grid: { color: themed("line"), tickColor: "transparent" },
    border: { display: false },
    ...options,
  };
}

export const series = ({ color, shape }, data, options) =>
  ({ data, backgroundColor: color, borderColor: color, pointStyle: shape, pointRadius: 4, borderWidth: 2, ...options });

/** A canvas that holds one scatter chart at a time, and frees it when `signal` aborts. */
export class Plot {
  chart = null;

  constructor(description, signal, kind = "") {
    this.canvas = h("canvas", { role: "img", "aria-label": description });
    this.element = h("div", { class: `chart ${kind}` }, this.canvas);
    signal.addEventListener("abort", () => this.chart?.destroy());
  }

  draw(datasets, options, plugins = []) {
    this.chart?.destroy();
    this.chart = new Chart(this.canvas, { type: "scatter", data: { datasets }, options, plugins });
    return this.element;
  }
}
