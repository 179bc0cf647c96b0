// Changing a dataset's settings, and following the build that may come of it.

import { onDataset, send } from "./api.js";
import { h } from "./dom.js";
import { Panel } from "./panel.js";
import { buildStatus } from "./status.js";
import { notice } from "./widgets.js";

const POLL_MS = 400;

/** `apply(changes, what)` reports in `parts`, and calls `applied` with the dataset once the changes are in force. */
export function settingsChanger(name, viewSignal, applied) {
  const panel = new Panel(viewSignal);

  async function follow(dataset, what, signal) {
    while (dataset.status === "building") {
      panel.meanwhile(notice("info", buildStatus(dataset), h("p", {}, "Queries are answered meanwhile.")));
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      dataset = await send(onDataset("GET", name), signal);
    }
    if (dataset.status === "failed") throw new Error(`The build failed: ${dataset.error}`);
    applied(dataset);
    return h("div", { role: "status" }, notice("good", `Applied: ${what}.`));
  }

  function apply(changes, what) {
    const request = onDataset("PATCH", name, "", { query: { wait: 1 }, body: changes });
    panel.show();
    panel.load(request, (dataset, { signal }) => follow(dataset, what, signal), { waiting: "Applying…" });
    panel.body.scrollIntoView({ block: "nearest" });
  }

  return { parts: panel.parts, apply };
}
