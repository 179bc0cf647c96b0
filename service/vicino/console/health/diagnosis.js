// The diagnosis, with each finding's remedy. The server words remedies for the API, so the page has its own.

import { onDataset } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, counted, indexName } from "../lib/format.js";
import { Panel } from "../lib/panel.js";
import { changeSettings, flattened } from "../lib/settings.js";
import { followBasis, roughSize, spaceOf } from "../lib/state.js";
import { button, card, link, muted, notice } from "../lib/widgets.js";

const AGAINST_DOMINANCE = {
  scaler: "Scale the features, so that each counts alike.",
  feature_weights: "Even out the features' weights, unless this is what you meant.",
  refit: "The scaler was fitted on other points. Let it follow the data.",
};

/** For each code, a `title` and a `remedy` that can be carried out in the page. */
const ADVICE = {
  dominant_feature: ({ settings }) => ({ title: "One feature dominates", remedy: AGAINST_DOMINANCE[Object.keys(settings)[0]] }),
  leaking_feature: () => ({ title: "A feature gives the answer away", remedy: "Leave it out of the distance, unless a real query will have it." }),
  coordinates: () => ({ title: "Latitude and longitude", remedy: "Weight them so that a kilometre counts the same both ways." }),
  similar_labels: () => ({
    title: "One label, spelt in several ways",
    remedy: ["If they mean the same, correct the file and ", link("import it", "datasets"), " again."],
  }),
  constant_feature: () => ({ title: "A feature never varies", remedy: "Leave such features out of the distance." }),
  low_contrast: ({ settings }) => ({
    title: "Distances barely differ",
    remedy: `Search in the first ${counted(settings.pca, "principal component")}.`,
  }),
  duplicates: ({ largest_group }, { name, defaults }) => ({
    title: "Duplicate points",
    remedy: [
      "Replace the points by ", link("importing a file", "datasets"), " without the copies",
      defaults.k <= largest_group && [", or try a k above ", largest_group, " in ", link("Tune", "tune", name)], ".",
    ],
  }),
  conflicting_labels: ({ ids }, { name }) => ({
    title: "Equal points with different labels",
    remedy: [
      link("Import", "datasets"), ` corrected rows under the same ids, such as ${ids.slice(0, 4).join(", ")}. `,
      "Or let more neighbours settle it, with a larger k and uniform weights in ", link("Tune", "tune", name), ".",
    ],
  }),
  imbalance: (_finding, { name }) => ({
    title: "Unbalanced classes",
    remedy: [
      "Choose k by the score “Balanced accuracy” in ", link("Tune", "tune", name), ". In ", link("Explore", "explore", name),
      ", set “Classes” to “balanced” to give a rare class an equal say.",
    ],
  }),
  tree_too_slow: ({ message }, { index_in_use: { kind } }) => ({
    title: "The tree is slower than a scan",
    message: message.replace(kind, indexName(kind)),
    remedy: "Let the server choose the index by measuring.",
  }),
};

function findingOf(finding, dataset) {
  const { title = finding.code, message, remedy, settings } = { ...finding, ...ADVICE[finding.code]?.(finding, dataset) };
  return notice("caution",
    h("h3", {}, title),
    h("p", {}, message),
    h("p", {}, h("strong", {}, "Remedy: "), remedy),
    settings && button("Apply the remedy", () => changeSettings(dataset.name, flattened(settings)), "small"));
}

/** All of a dataset that its diagnosis depends on. */
const basisOf = (dataset) => [spaceOf(dataset), dataset.refit, dataset.index_in_use.kind, roughSize(dataset)];

export function diagnosisCard(current, signal) {
  const panel = new Panel(signal);
  const render = ({ findings, points, sampled }) => [
    findings.map((finding) => findingOf(finding, current())),
    !findings.length && notice("good",
      h("h3", {}, "Nothing found"),
      h("p", {}, "No leaking, dominant or constant features, duplicates, conflicting or misspelt labels, imbalance or loss of contrast.")),
    muted(sampled < points ? `From a sample of ${count(sampled)} of ${count(points)} points.` : `From all ${counted(points, "point")}.`),
  ];
  const diagnose = () => panel.load(onDataset("GET", current().name, "diagnose"), render, { waiting: "Examining the data…" });

  followBasis(current, basisOf, diagnose, signal);
  return card("Diagnosis", "What in the data could make neighbours misleading.", panel.parts);
}
