// The diagnosis, with each finding's remedy.

import { onDataset } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { Panel } from "../lib/panel.js";
import { settingsChanger } from "../lib/settings.js";
import { button, card, muted, notice } from "../lib/widgets.js";

const TITLES = {
  dominant_feature: "One feature dominates",
  constant_feature: "A feature never varies",
  low_contrast: "Distances barely differ",
  duplicates: "Duplicate points",
  conflicting_labels: "Equal points with different labels",
  imbalance: "Unbalanced classes",
  tree_too_slow: "The tree is slower than a scan",
};

const findingOf = ({ code, message, remedy, settings }, apply) =>
  notice("caution",
    h("h3", {}, TITLES[code] ?? code),
    h("p", {}, message),
    h("p", {}, h("strong", {}, "Remedy: "), remedy),
    settings && button("Apply the remedy", () => apply(settings, `a new ${Object.keys(settings).join(" and ")}`), "small"));

export function diagnosisCard({ name }, signal) {
  const panel = new Panel(signal);
  const changer = settingsChanger(name, signal, diagnose);
  const render = ({ findings, points, sampled }) => [
    findings.map((finding) => findingOf(finding, changer.apply)),
    !findings.length && notice("good",
      h("h3", {}, "Nothing found"),
      h("p", {}, "No dominant or constant features, duplicates, conflicting labels, imbalance or loss of contrast.")),
    muted(sampled < points ? `From a sample of ${count(sampled)} of ${count(points)} points.` : `From all ${counted(points, "point")}.`),
  ];

  function diagnose() {
    panel.load(onDataset("GET", name, "diagnose"), render, { waiting: "Examining the data…" });
  }

  diagnose();
  return card("Diagnosis", "What in the data could make neighbours misleading.", changer.parts, panel.parts);
}
