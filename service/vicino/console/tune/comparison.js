// What one evaluation compares: values of k, and the values of one other setting.

import { flattened } from "../lib/settings.js";
import { rankingOf, roughSize, same, spaceOf } from "../lib/state.js";

const RIVALS = {
  weights: ["uniform", "distance"],
  scaler: ["none", "standard", "minmax", "robust"],
  metric: ["euclidean", "manhattan", "chebyshev", "cosine"],
};
const LARGEST_K = 10_000;

export class Comparison {
  /** `setting` is a key of `RIVALS`. Without `ks`, the server picks them. */
  constructor(dataset, setting, ks, folds) {
    Object.assign(this, { dataset, setting, ks, folds });
  }

  /** The largest k that the training part of so many points allows. */
  largestK(points) {
    return Math.min(LARGEST_K, points - (this.folds === "loo" ? 1 : Math.ceil(points / this.folds)));
  }

  /** Its part of the request. The settings in force always take part, or a worse one could be called the best. */
  get grid() {
    const { dataset, setting, ks, folds } = this;
    const present = flattened(dataset);
    // The dot product is no distance, so it cannot weight.
    const rivals = setting === "weights" && ["dot", "bm25"].includes(rankingOf(dataset)) ? [] : RIVALS[setting];
    return {
      [setting]: [...new Set([...rivals, present[setting]])],
      k: ks.length ? [...ks, ...(present.k <= this.largestK(dataset.count) ? [present.k] : [])] : undefined,
      cv: folds === "loo" ? "loo" : { folds: Number(folds) },
    };
  }

  /** Only what was compared, since the rest may have been changed meanwhile. */
  changesFor(result) {
    const exponent = this.setting === "metric" && result.metric === this.dataset.metric && { p: this.dataset.p };
    return { k: result.k, [this.setting]: result[this.setting], ...exponent };
  }

  /** Whether the scores still speak for the dataset. Adopting one of them does not outdate them. */
  holdsFor(dataset) {
    const varied = { [this.setting]: null, ...(this.setting === "metric" && { p: null }) };
    const fixed = (each) => [{ ...spaceOf(each), weights: each.defaults.weights, ...varied }, roughSize(each)];
    return same(fixed(this.dataset), fixed(dataset));
  }
}
