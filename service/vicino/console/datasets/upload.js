// Making a dataset from a file: drop it, look at it, give the columns their roles, import.

import { onDataset } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { Panel } from "../lib/panel.js";
import { card, field, form, notice, select, submitButton } from "../lib/widgets.js";
import { dropzone } from "./dropzone.js";
import { previewOf } from "./preview.js";
import { RoleChoices } from "./roles.js";

const NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9_.\\-]{0,63}";

const nameFor = (file) =>
  file.name.replace(/\.[^.]*$/, "").replace(/[^\w.-]+/g, "-").replace(/^[_.-]+/, "").slice(0, 64) || "dataset";

const outcomeOf = ({ imported, warnings }, name) => [
  h("div", { role: "status" },
    notice("good", `Imported ${counted(imported, "point")}. `, h("a", { href: `#/explore/${name}` }, `Explore ${name}`))),
  warnings.map((warning) => notice("caution", warning)),
];

/** `exists(name)` says whether a dataset has that name. `imported` is called after each import. */
export function uploadCard(signal, exists, imported) {
  const preview = new Panel(signal);
  // An import goes on when the view is left.
  const outcome = new Panel(new AbortController().signal);
  const zone = dropzone(start);
  const name = h("input", {
    type: "text",
    required: true,
    pattern: NAME_PATTERN,
    title: "1 to 64 letters, digits, _, . or -, from a letter or digit on",
  });
  const mode = select([["append", "Add to its points"], ["replace", "Replace its points"]]);
  const modeField = field("That dataset exists", mode);
  const submit = submitButton("Import");
  const controls = form("row", importFile, field("Dataset name", name), modeField, submit);
  let file, roles;

  function request(more) {
    const query = { ...roles?.options, mode: exists(name.value) ? mode.value : null, ...more };
    return onDataset("POST", name.value, "import", { query, file });
  }

  function choose(position, role) {
    roles.choose(position, role);
    look();
  }

  function look() {
    modeField.hidden = !exists(name.value);
    if (!name.reportValidity()) return;
    if (!submit.disabled) outcome.clear();
    preview.load(request({ preview: true }), (reply) => {
      roles ??= new RoleChoices(reply.columns);
      return previewOf(reply, choose);
    }, { waiting: "Reading the file…" });
  }

  function start(chosen) {
    [file, roles, name.value, mode.value] = [chosen, null, nameFor(chosen), "append"];
    controls.hidden = false;
    preview.clear();
    look();
  }

  async function importFile() {
    const [target, sent] = [name.value, file];
    submit.disabled = true;
    await outcome.load(request(), (reply) => {
      if (file === sent) {
        controls.hidden = true;
        preview.clear();
        zone.reset();
      }
      imported();
      return outcomeOf(reply, target);
    }, { waiting: "Importing…" });
    submit.disabled = false;
  }

  controls.hidden = true;
  name.addEventListener("input", () => (modeField.hidden = !exists(name.value)));
  controls.addEventListener("change", look);
  return card("Import a file", "Nothing is stored until you press Import.", zone.element, preview.parts, controls, outcome.parts);
}
