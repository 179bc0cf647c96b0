// A file that is dropped comes back with a prediction for each row.

import { dropzone } from "../datasets/dropzone.js";
import { readingControls } from "../datasets/reading.js";
import { inPageWords } from "../datasets/wording.js";
import { onDataset } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, percent } from "../lib/format.js";
import { Panel } from "../lib/panel.js";
import { card, failure, field, notice, row, select } from "../lib/widgets.js";

const COVERAGES = [0.8, 0.9, 0.95];

/** `taskOf` gives the task that the map shows. The card is hidden until `offer` is told that there is one. */
export function predictionsCard(current, taskOf, signal) {
  const panel = new Panel(signal);
  const reading = readingControls(predict);
  const coverage = select([["", "No"], ...COVERAGES.map((share) => [share, `Right ${percent(share)} of the time`])]);
  const zone = dropzone((chosen) => {
    file = chosen;
    predict();
  });
  let file, address;

  function offerDownload({ blob, rows, warnings }, name) {
    URL.revokeObjectURL(address);
    address = URL.createObjectURL(blob);
    return [
      notice("good", `${counted(rows, "prediction")}, by the dataset's own settings.`,
        h("div", {}, h("a", { href: address, download: name }, `Download ${name}`))),
      warnings.length > 0 && notice("caution", warnings.map((warning) => h("p", {}, inPageWords(warning)))),
    ];
  }

  function failed({ message, isFinal }, retry) {
    const text = inPageWords(message);
    reading.revealFor(text);
    return failure({ message: text, isFinal }, retry);
  }

  function predict() {
    if (!file) return;
    const saveAs = `${file.name.replace(/(\.\w+)?(\.gz)?$/, "")}-predictions.csv`;
    const query = { ...reading.options(), task: taskOf(), coverage: coverage.value || null };
    panel.clear();
    panel.load(onDataset("POST", current().name, "predict", { query, file, saveAs }), (reply) => offerDownload(reply, saveAs), {
      waiting: "Predicting…",
      failed,
    });
  }

  coverage.addEventListener("change", predict);
  signal.addEventListener("abort", () => URL.revokeObjectURL(address));
  const needed = current().dim ? "a column for each feature that counts" : `a column of ${current().text ? "texts" : "sparse vectors"}`;
  const element = card("Predict for a file", `It needs ${needed}. Nothing is stored.`,
    zone.element, row(field("Add a range of answers", coverage)), reading.element, panel.parts);
  element.hidden = true;
  return { element, offer: () => (element.hidden = !taskOf()) };
}
