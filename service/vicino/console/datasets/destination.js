// The controls for where a file's rows go: the dataset, and either how it takes them or how it is made.

import { h } from "../lib/dom.js";
import { WEIGHTING_NAMES } from "../lib/format.js";
import { datasetNamed, follow } from "../lib/state.js";
import { field, select } from "../lib/widgets.js";

const NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9_.\\-]{0,63}";
const MODES = [["append", "Add to its points"], ["new ids", "Add under new ids"], ["replace", "Replace its points"]];

const nameFor = (file) =>
  file.name.replace(/\.[^.]*(\.gz)?$/, "").replace(/[^\w.-]+/g, "-").replace(/^[_.-]+/, "").slice(0, 64) || "dataset";

/** `changed` is called when a preview would come out differently, as it does once the name is taken. */
export function destinationControls(changed) {
  const name = h("input", {
    type: "text",
    required: true,
    pattern: NAME_PATTERN,
    title: "1 to 64 letters, digits, _, . or -, from a letter or digit on",
    oninput: keepUp,
  });
  const mode = select(MODES);
  const metric = select([
    ["", "Automatic"],
    ...["euclidean", "manhattan", "chebyshev", "cosine", "dot", "haversine", "hamming", "jaccard"],
  ]);
  const scaler = select([["", "Automatic"], "none", "standard", "minmax", "robust"]);
  const [modeField, newFields] = [field("That dataset exists", mode), [field("Metric", metric), field("Scaler", scaler)]];
  const weighting = select(Object.entries(WEIGHTING_NAMES));
  const weightingField = field("Weighting", weighting);
  const dataset = () => datasetNamed(name.value);
  let shownFor, hasText;

  function tidy() {
    shownFor = dataset()?.name;
    modeField.hidden = !shownFor;
    for (const each of newFields) each.hidden = Boolean(shownFor);
    weightingField.hidden = Boolean(shownFor) || !hasText;
  }

  function offerWeighting(isOffered) {
    hasText = isOffered;
    tidy();
  }

  const settings = (withText) => ({ metric: metric.value || null, scaler: scaler.value || null, weighting: withText ? weighting.value : null });

  // A mode was chosen with one dataset in mind, so it is not carried over to another.
  function keepUp() {
    if (shownFor === dataset()?.name) return;
    mode.value = "append";
    tidy();
    changed();
  }

  function reset(file) {
    [name.value, mode.value, metric.value, scaler.value, weighting.value] = [nameFor(file), "append", "", "", "tfidf"];
    offerWeighting(false);
  }

  for (const control of [mode, metric, scaler, weighting]) control.addEventListener("change", changed);
  follow(() => [name.value, dataset()?.name], keepUp);
  return {
    fields: [field("Dataset name", name), modeField, weightingField, newFields],
    name,
    mode,
    dataset,
    reset,
    offerWeighting,
    wantsNewIds: () => Boolean(dataset()) && mode.value === "new ids",
    options: (withText) => (dataset() ? { mode: mode.value === "replace" ? "replace" : "append" } : settings(withText)),
  };
}
