// The Tune view: what each setting buys, and a way to adopt it.

import { h } from "../lib/dom.js";
import { hasOnlyTerms } from "../lib/state.js";
import { indexesCard } from "./indexes.js";
import { learningCard } from "./learning.js";
import { recallCard } from "./recall.js";
import { scoresCard } from "./scores.js";
import { summaryCard } from "./summary.js";

// Larger datasets are measured only on request, since that takes seconds of the server's time.
const MEASURED_AT_ONCE_VALUES = 500_000;
const USUAL_TERMS = 50;

export function tuneView(current, signal) {
  const { count, dim, text, sparse } = current();
  const isSmall = count * (dim + (text || sparse ? USUAL_TERMS : 0)) <= MEASURED_AT_ONCE_VALUES;
  // An inverted index is exact and has no rivals, and terms have no weights to learn.
  if (hasOnlyTerms(current())) {
    const scores = scoresCard(current, signal);
    if (isSmall) scores.start();
    return [summaryCard(current, signal), scores.element];
  }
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
