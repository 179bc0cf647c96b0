// The Tune view: what each setting buys, and a way to adopt it.

import { h } from "../lib/dom.js";
import { indexesCard } from "./indexes.js";
import { learningCard } from "./learning.js";
import { recallCard } from "./recall.js";
import { scoresCard } from "./scores.js";
import { summaryCard } from "./summary.js";

// Larger datasets are measured only on request, since that takes seconds of the server's time.
const MEASURED_AT_ONCE_VALUES = 500_000;

export function tuneView(current, signal) {
  const isSmall = current().count * current().dim <= MEASURED_AT_ONCE_VALUES;
  const [scores, recall] = [scoresCard(current, signal), recallCard(current, signal, isSmall)];
  // One after the other, since an evaluation beside it would distort the timings.
  if (isSmall) recall.measured().then(scores.start);
  return [
    summaryCard(current, signal),
    learningCard(current, signal),
    h("div", { class: "columns" }, scores.element, recall.element),
    indexesCard(current, signal),
  ];
}
