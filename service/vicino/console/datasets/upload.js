// Making a dataset from a file: drop it, look at it, give the columns their roles, import.

import { onDataset } from "../lib/api.js";
import { curlBox } from "../lib/curl.js";
import { fill } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { mayWrite } from "../lib/key.js";
import { Panel } from "../lib/panel.js";
import { refresh } from "../lib/poll.js";
import { datasetNamed, follow, same, state } from "../lib/state.js";
import { button, card, failure, form, notice, row, stack, submitButton } from "../lib/widgets.js";
import { Attempt, countIn } from "./attempt.js";
import { destinationControls } from "./destination.js";
import { dropzone } from "./dropzone.js";
import { PreviewTable } from "./preview.js";
import { readingControls } from "./reading.js";
import { inEffect, recalled, remember, roleOptions, rolesOf } from "./roles.js";
import { inPageWords } from "./wording.js";

/** There is one for the page's whole life, so that a file and its choices outlast a look at another view. */
export class Upload {
  file = null;
  /** A preview without roles, which shows those that the server gives by itself. */
  bare = null;
  choices = [];
  /** The preview on show, with the request and the count that it was made for. */
  seen = null;
  attempt = null;

  constructor() {
    this.zone = dropzone((file) => this.take(file));
    this.reading = readingControls(() => this.reread());
    this.destination = destinationControls(() => this.look());
    this.panel = new Panel(new AbortController().signal);
    this.notices = stack();
    this.curl = curlBox();
    this.submit = submitButton("Import");
    this.draft = stack(
      this.reading.element, this.panel.parts, form("row", () => this.importFile(), this.destination.fields, this.submit));
    this.draft.hidden = true;
    const locked = notice("info", "The key is read-only, and importing needs the full one.", row(button("Enter the full key", mayWrite, "small")));
    this.element = card("Import a file", "Nothing is stored until you press Import.", locked, this.zone.element, this.draft, this.curl.element);
    follow(() => state.readOnly, (readOnly) => ([locked.hidden, this.zone.element.hidden] = [!readOnly, readOnly]));
  }

  get allChoices() {
    const dataset = this.destination.dataset();
    return [...(dataset ? recalled(dataset, this.bare) : []), ...this.choices];
  }

  get hasText() {
    return Boolean(this.bare) && rolesOf(this.allChoices, this.bare.columns).includes("text");
  }

  request(more) {
    const { destination, bare, file } = this;
    const roles = bare && roleOptions(this.allChoices, bare.columns, destination.wantsNewIds());
    const given = Object.entries({ ...this.reading.options(), ...roles, ...destination.options(this.hasText), ...more });
    const query = Object.fromEntries(given.filter(([, value]) => value != null && value.length !== 0));
    return onDataset("POST", destination.name.value, "import", { query, file });
  }

  /** A file of the same name is most likely the same one corrected, so it keeps what was chosen. */
  take(file) {
    if (file.name !== this.file?.name) {
      this.choices = [];
      this.table = new PreviewTable((...choice) => this.choose(choice));
      this.reading.reset();
      this.destination.reset(file);
    }
    this.file = file;
    [this.draft.hidden, this.curl.element.hidden] = [false, true];
    this.panel.clear();
    this.reread();
  }

  choose(choice) {
    this.choices.push(choice);
    this.look();
  }

  reread() {
    this.bare = null;
    this.look();
  }

  reworded(message) {
    const text = inPageWords(message);
    this.reading.revealFor(text);
    return text;
  }

  noticesOf({ problem, warnings, replaced, columns }) {
    const { mode, dataset } = this.destination;
    const giveNewIds = () => {
      mode.value = "new ids";
      this.look();
    };
    const lacksLabel = !problem && dataset()?.classes.length > 0 && !columns.some(({ role }) => role === "label");
    return [
      problem && notice("bad", this.reworded(problem)),
      replaced > 0 && mode.value === "append" && notice("caution",
        `${counted(replaced, "stored point")} will be replaced, since the file has the same ids.`,
        row(button("Give the rows new ids", giveNewIds, "small"))),
      lacksLabel && notice("caution", "This dataset has labels, but no column is the label, so these rows will have none."),
      warnings.map((warning) => notice("caution", this.reworded(warning))),
    ];
  }

  /** Preview the import as it is now set. The first look at a file also finds its columns, for the roles to name. */
  async look() {
    // A running import may make its own dataset appear, which is no reason to send the file again.
    if (!this.file || this.attempt?.isRunningFor(this.file) || !this.destination.name.checkValidity()) return;
    const [asked, before] = [this.request({ preview: true }), countIn(this.destination.name.value)];
    this.seen = null;
    const render = (preview, { fresh }) => {
      this.bare ??= preview;
      if (same(asked.query, this.request({ preview: true }).query)) this.seen = { asked, before, preview };
      this.table.show(preview);
      this.destination.offerWeighting(this.hasText);
      fill(this.notices, this.seen && this.noticesOf(preview));
      return fresh && [this.table.element, this.notices];
    };
    const failed = ({ message, isFinal }) => failure({ message: this.reworded(message), isFinal }, () => this.look());
    if ((await this.panel.load(asked, render, { waiting: "Reading the file…", failed })) && !this.seen) await this.look();
  }

  /** An attempt that the user has agreed to, on a preview of the dataset as it is now. */
  async newAttempt() {
    const name = this.destination.name.value;
    if (!same([this.seen?.asked, this.seen?.before], [this.request({ preview: true }), countIn(name)])) await this.look();
    if (!this.seen || this.seen.preview.problem) return void this.panel.body.lastChild.scrollIntoView({ block: "nearest" });
    const [request, roles] = [this.request(), [...inEffect(this.allChoices, this.bare.columns)]];
    const attempt = new Attempt({ ...this.seen, name, request }, () => this.finish(name, request, roles));
    return (await attempt.isAgreed()) && attempt;
  }

  async importFile() {
    this.submit.disabled = true;
    await refresh();
    // If the dataset has changed since a reply was lost, a new attempt could store the rows a second time.
    const isRetry = this.attempt?.mayHaveStored(this.file, this.destination.name.value);
    const attempt = isRetry ? this.attempt : (await mayWrite()) && (await this.newAttempt());
    if (attempt) await (this.attempt = attempt).run();
    this.submit.disabled = false;
  }

  finish(name, request, roles) {
    remember(datasetNamed(name)?.name ?? name, roles);
    if (this.file !== request.file) return;
    [this.file, this.attempt, this.draft.hidden] = [null, null, true];
    this.panel.clear();
    this.zone.reset();
    this.curl.show(request);
  }
}
