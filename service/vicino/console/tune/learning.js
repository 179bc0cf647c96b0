// Learning the distance: one button, the score before and after, and what each feature then counts.

import { onDataset } from "../lib/api.js";
import { h, refill } from "../lib/dom.js";
import { count, counted, number, percent, SCORE_NAMES } from "../lib/format.js";
import { markAt } from "../lib/palette.js";
import { Panel } from "../lib/panel.js";
import { changeSettings, flattened } from "../lib/settings.js";
import { follow, same, spaceOf } from "../lib/state.js";
import { button, card, muted, notice, row, stack, tiles } from "../lib/widgets.js";

const FEATURES_SHOWN = 12;

/** In the form that a dataset reports, which lists the weights. */
function changesOf({ settings }, { features }) {
  const weights = settings.feature_weights;
  return flattened({ ...settings, ...(features && weights && { feature_weights: features.map(({ name }) => weights[name]) }) });
}

function importancesOf({ importances }, { features }) {
  // An object puts integer keys in their own order, whatever the reply's was.
  const shares = Object.entries(importances).sort(([, one], [, other]) => other - one);
  const rest = shares.splice(FEATURES_SHOWN);
  const bar = (title, share) => [
    h("span", { class: "named", title }, h("span", {}, title)),
    h("div", { class: "bar", vars: { share, color: markAt(0).color } }),
    h("span", {}, share ? percent(share) : "off"),
  ];
  return h("div", { class: "votes", role: "group", "aria-label": "Importances" },
    shares.map(([name, share]) => bar(features ? name : `Feature ${name}`, share)),
    rest.length > 0 && bar(`and ${count(rest.length)} more`, rest.reduce((sum, [, share]) => sum + share, 0)));
}

export function learningCard(current, signal) {
  const panel = new Panel(signal);
  const offer = stack();
  const start = button("Tune the distance", tune, "primary");
  let found;

  function standing() {
    if (!found?.better) return null;
    const inForce = flattened(current());
    if (Object.entries(found.changes).every(([name, value]) => same(inForce[name] ?? null, value))) return "in force";
    return same(found.basis, [spaceOf(current()), current().defaults]) ? "offered" : "outdated";
  }

  function showOffer(state) {
    const use = button("Use the learnt distance", () => changeSettings(current().name, found.changes), "small primary");
    const notices = {
      "in force": notice("good", "The learnt distance is in force."),
      offered: notice("good", "The learnt distance is better. Nothing has been changed yet.", h("div", {}, use)),
      outdated: notice("caution", "The settings have changed since these scores were measured. Tune again."),
    };
    refill(offer, notices[state]);
  }

  function report(tuning, dataset) {
    const { scoring, before, after, baseline, better, held_out, warnings } = tuning;
    const figure = (title, { score, k, weights }) => [`${SCORE_NAMES[scoring]} ${title}`, number(score), `k = ${k}, ${weights} weights`];
    found = { better, changes: changesOf(tuning, dataset), basis: [spaceOf(dataset), dataset.defaults] };
    showOffer(standing());
    return h("div", { class: "columns" },
      stack(
        tiles(figure("before", before), figure("after", after)),
        muted(`On ${counted(held_out, "point")} that the learning never saw. Ignoring the features scores ${number(baseline)}.`),
        offer,
        warnings.map((warning) => notice("caution", warning))),
      stack(muted(`Each feature's share of the ${tuning.settings.feature_weights ? "learnt" : "present"} distance`), importancesOf(tuning, dataset)));
  }

  async function tune() {
    const dataset = current();
    start.disabled = true;
    panel.clear();
    await panel.load(onDataset("POST", dataset.name, "tune", { body: {} }), (tuning) => report(tuning, dataset), {
      waiting: "Learning, for at most half a minute…",
    });
    start.disabled = false;
  }

  follow(() => [spaceOf(current()), current().defaults], () => showOffer(standing()), signal);
  return card("Learn the distance", "Finds out from the labels or targets how much each feature should count, and chooses k.",
    row(start), panel.parts);
}
