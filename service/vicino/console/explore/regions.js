// Decision regions: the server's prediction at each cell of a grid.

import { onDataset, send } from "../lib/api.js";
import { h } from "../lib/dom.js";

const COLUMNS = 80;
const ROWS = 56;

/** An image of one pixel a cell, covering `bounds`. `valuesAt(x, y)` gives a place's vector. */
export async function regionsOf(dataset, task, { x, y }, valuesAt, options, signal) {
  const along = ({ min, max }, share) => min + (max - min) * share;
  const vectors = Array.from({ length: COLUMNS * ROWS }, (_, cell) =>
    valuesAt(along(x, ((cell % COLUMNS) + 0.5) / COLUMNS), along(y, 1 - (Math.floor(cell / COLUMNS) + 0.5) / ROWS)));
  // Exact queries are left out of live recall, which should speak of real ones and not of a grid.
  const request = onDataset("POST", dataset.name, `${task.route}/batch`, { body: { vectors, ...options, exact: true } });
  const { results } = await send(request, signal);
  const image = h("canvas", { width: COLUMNS, height: ROWS });
  const pen = image.getContext("2d");
  results.forEach((answer, cell) => {
    pen.fillStyle = task.colorOfAnswer(answer);
    pen.fillRect(cell % COLUMNS, Math.floor(cell / COLUMNS), 1, 1);
  });
  return image;
}
