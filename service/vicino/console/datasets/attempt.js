// Carrying out an import: ask first, store the rows at most once, and report wherever the user is by then.

import { send } from "../lib/api.js";
import { confirmed } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { announce } from "../lib/messages.js";
import { refresh } from "../lib/poll.js";
import { datasetNamed } from "../lib/state.js";
import { button, link } from "../lib/widgets.js";
import { inPageWords } from "./wording.js";

const report = (tone, ...content) => announce("import", tone, content);

export const countIn = (name) => datasetNamed(name)?.count ?? 0;

export class Attempt {
  /** Whether a request went out and no reply came, so that the rows may be stored. */
  isUnanswered = false;
  isRunning = false;

  /** `before` is the dataset's count when `preview` was made. `done` is called once the rows are stored. */
  constructor({ name, request, preview, before }, done) {
    Object.assign(this, { name, request, preview, before, done });
    this.lost = request.query.mode === "replace" ? before : preview.replaced;
    this.after = before - this.lost + preview.total;
  }

  isRunningFor(file) {
    return this.isRunning && file === this.request.file;
  }

  mayHaveStored(file, name) {
    return this.isUnanswered && file === this.request.file && name === this.name && countIn(name) !== this.before;
  }

  /** Resolves to whether to go on. Only a dataset that has points can lose any, or get some twice. */
  async isAgreed() {
    const { name, before, lost, after, preview } = this;
    if (!before) return true;
    const isWhole = this.request.query.mode === "replace";
    const effect = isWhole
      ? `All its ${counted(before, "point")} will be deleted, and the file's ${counted(preview.total, "row")} take their place.`
      : `It has ${counted(before, "point")}, and will have ${count(after)}.`;
    const replaced = !isWhole && lost > 0 && `${counted(lost, "stored point")} will be replaced by rows with the same ids.`;
    return confirmed(`${isWhole ? "Replace the points of" : "Add to"} “${name}”?`,
      [effect, replaced, lost > 0 && "This cannot be undone."].filter(Boolean).map((text) => h("p", {}, text)),
      lost ? { action: `Replace ${counted(lost, "point")}`, kind: "danger" } : { action: "Add" });
  }

  /** With `if_count`, the server refuses a repeat, and a dataset that is no longer the one that was agreed on. */
  async run(condition = { if_count: this.before }) {
    const { name, request } = this;
    if (this.isRunning) return;
    this.isRunning = true;
    announce("import", "info", `Importing ${request.file.name} into “${name}”…`, null);
    const [reply, error] = await send({ ...request, query: { ...request.query, ...condition } })
      .then((imported) => [imported], (refusal) => [null, refusal]);
    await refresh();
    this.isRunning = false;
    if (error) this.#explain(error);
    else this.#finish(`Imported ${counted(reply.imported, "point")}.`, reply.warnings);
  }

  #finish(text, warnings) {
    this.isUnanswered = false;
    report(warnings.length ? "caution" : "good", text, " ", link(`Explore ${this.name}`, "explore", this.name),
      warnings.map((warning) => h("p", {}, inPageWords(warning))));
    this.done();
  }

  #explain(error) {
    const { name, before, after, request, preview } = this;
    const now = countIn(name);
    this.isUnanswered ||= error.isUnanswered;
    if (this.isUnanswered && now !== before && now === after) {
      this.#finish(`The reply was lost, but “${name}” now has the ${counted(after, "point")} that the import gives it.`, preview.warnings);
    } else if (error.isUnanswered) {
      report("bad", `No reply came to the import of ${request.file.name}. Trying again will not store its rows twice.`,
        button("Try again", () => this.run(), "small"));
    } else if (error.status === 409 && now !== before) {
      this.isUnanswered = false;
      report("bad", `“${name}” had ${counted(before, "point")} and now has ${count(now)}, so the import was stopped. `,
        now === after ? "That is what the file would add, so its rows may be stored already." : "Press Import to see what it would do now.",
        button("Import anyway", () => this.#insist(), "small"));
    } else {
      report("bad", `${request.file.name} was not imported. ${inPageWords(error.message)}`);
    }
  }

  // The count of a dataset that takes writes all the time never stands still for long enough.
  async #insist() {
    const harm = this.request.query.mode === "replace"
      ? "All its points will be deleted, whatever they are by now."
      : "Rows replace any points with the same ids, and rows without ids are added even if they are there already.";
    if (await confirmed(`Import into “${this.name}” as it is?`, h("p", {}, harm), { action: "Import", kind: "danger" })) this.run({});
  }
}
