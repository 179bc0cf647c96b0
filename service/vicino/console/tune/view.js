// The Tune view: what each setting buys, and one click to adopt it.

import { fill, h } from "../lib/dom.js";
import { settingsChanger } from "../lib/settings.js";
import { card, stack } from "../lib/widgets.js";
import { currentSettings, indexSwitch } from "./index-switch.js";
import { recallCard } from "./recall.js";
import { scoresCard } from "./scores.js";

// Larger datasets are measured only on request, since that takes seconds of the server's time.
const MEASURED_AT_ONCE_VALUES = 500_000;

export function tuneView(dataset, signal) {
  const summary = stack();
  const changer = settingsChanger(dataset.name, signal, (changed) => {
    dataset = changed;
    showSettings();
    // Each score names its own settings and stays true, but the recall was that of the old ones.
    recall.repeat();
  });
  const context = { current: () => dataset, apply: changer.apply, signal };
  const [scores, recall] = [scoresCard(context), recallCard(context)];

  function showSettings() {
    fill(summary, currentSettings(dataset), indexSwitch(dataset, changer.apply));
  }

  showSettings();
  // One after the other, since an evaluation beside it would distort the timings.
  if (dataset.count * dataset.dim <= MEASURED_AT_ONCE_VALUES) recall.start().then(scores.start);
  return [
    card("Settings in force", null, summary, changer.parts),
    h("div", { class: "columns" }, scores.element, recall.element),
  ];
}
