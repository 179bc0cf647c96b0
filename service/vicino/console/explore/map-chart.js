// Drawing the map: the sample, the decision regions under it, and a query joined to its neighbours.

import { axis, Plot, themed } from "../lib/charts.js";

const MARGIN = 0.05;
const REGION_OPACITY = 0.22;

const isPlaced = ({ x, y }) => x != null && y != null;

/** The range of each axis that shows all these points. */
export function boundsOf(points) {
  const range = (name) => {
    const values = points.filter(isPlaced).map((point) => point[name]);
    const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
    const margin = (high - low) * MARGIN || Math.abs(low) * MARGIN || 1;
    return { min: low - margin, max: high + margin };
  };
  return { x: range("x"), y: range("y") };
}

function underlay({ regions, center, neighbors }) {
  return {
    id: "underlay",
    beforeDraw({ ctx: pen, chartArea: area }) {
      if (!regions) return;
      pen.save();
      pen.globalAlpha = REGION_OPACITY;
      pen.drawImage(regions, area.left, area.top, area.width, area.height);
      pen.restore();
    },
    // Over the sample, which is drawn first, and under the points that they join.
    afterDatasetDraw({ ctx: pen, scales: { x, y } }, { index }) {
      if (index !== 2 || !center || !isPlaced(center)) return;
      pen.save();
      Object.assign(pen, { strokeStyle: themed("text")(), lineWidth: 1.25, globalAlpha: 0.7 });
      pen.beginPath();
      for (const neighbor of neighbors.filter(isPlaced)) {
        pen.moveTo(x.getPixelForValue(center.x), y.getPixelForValue(center.y));
        pen.lineTo(x.getPixelForValue(neighbor.x), y.getPixelForValue(neighbor.y));
      }
      pen.stroke();
      pen.restore();
    },
  };
}

function layer(points, task, radius, style) {
  const data = points.filter(isPlaced);
  const marks = data.map(task.markOf);
  // At one radius, the other shapes look smaller than a circle.
  const radii = marks.map(({ shape }) => (shape === "circle" ? radius : radius * 1.2));
  return {
    data,
    pointBackgroundColor: marks.map(({ color }) => color),
    pointStyle: marks.map(({ shape }) => shape),
    pointRadius: radii,
    pointHoverRadius: radius + 3,
    pointHitRadius: 4,
    ...style,
  };
}

function described({ id, label, target }, { formatTarget }) {
  const facts = [id == null ? "Your query" : `Point ${id}`, label != null && `Label: ${label}`];
  return [...facts, target != null && `Target: ${formatTarget(target)}`].filter(Boolean);
}

export class MapChart extends Plot {
  constructor(signal) {
    super("Map of the sample", signal, "map");
  }

  /** `scene` has the `sample` and any `center`, `neighbors` and `regions`. `onPick` gets a point, or a bare place. */
  show(scene, { task, titles, bounds, onPick }) {
    const { sample, center, neighbors } = scene;
    const scale = (name) => axis(titles[name], { ...bounds[name], ticks: { includeBounds: false } });
    const ink = { pointBorderColor: themed("text"), pointBorderWidth: 1.5 };
    const onClick = (event, [hit], { data, scales, chartArea }) => {
      const point = hit && data.datasets[hit.datasetIndex].data[hit.index];
      const isInside = event.x >= chartArea.left && event.y <= chartArea.bottom;
      if (isInside) onPick(point ?? { x: scales.x.getValueForPixel(event.x), y: scales.y.getValueForPixel(event.y) });
    };
    const label = ({ raw }) => described(raw, task);
    const centerStyle = { pointStyle: "circle", pointBackgroundColor: themed("surface"), pointBorderWidth: 3.5 };
    this.canvas.ariaLabel = `Map of the sample: ${titles.y} against ${titles.x}`;
    this.draw(
      [
        layer(center ? [center] : [], task, 6, { ...ink, ...centerStyle }),
        layer(neighbors, task, 5.5, ink),
        layer(sample, task, sample.length > 500 ? 3 : 4, { pointBorderWidth: 0, pointBorderColor: "transparent" }),
      ],
      {
        scales: { x: scale("x"), y: scale("y") },
        interaction: { mode: "nearest", intersect: true },
        plugins: { tooltip: { filter: (_item, position) => position === 0, callbacks: { label } } },
        onClick,
      },
      [underlay(scene)],
    );
  }
}
