// A part of a view that shows the reply to a request: its loading and error states, and its curl command.

import { send } from "./api.js";
import { curlBox } from "./curl.js";
import { fill, refill } from "./dom.js";
import { failure, loading, stack } from "./widgets.js";

export class Panel {
  body = stack();
  #curl = curlBox();
  #viewSignal;
  #latest = new AbortController();
  #showsReply = false;

  /** `signal` aborts when the view is left. */
  constructor(signal) {
    this.#viewSignal = signal;
    this.parts = [this.body, this.#curl.element];
  }

  /** Show something that is no reply, and forget any request under way. */
  show(...children) {
    this.#latest.abort();
    this.#showsReply = false;
    this.body.ariaBusy = null;
    fill(this.body, children);
  }

  clear() {
    this.show();
    this.#curl.element.hidden = true;
  }

  /**
   * Send the request and show what `render` makes of the reply, or keep what is shown if it returns nothing.
   * A later request supersedes this one. Resolves to the reply, or to undefined if none was shown.
   * `failed` makes what is shown in place of a reply, from the error and a function that tries again.
   */
  async load(request, render, { waiting = "Loading…", quietly = false, failed = failure } = {}) {
    this.#latest.abort();
    this.#latest = new AbortController();
    const signal = AbortSignal.any([this.#viewSignal, this.#latest.signal]);
    if (!quietly) {
      this.body.ariaBusy = "true";
      if (!this.#showsReply) fill(this.body, loading(waiting));
    }
    this.#curl.show(request);
    try {
      const reply = await send(request, signal);
      const content = await render(reply, { signal, fresh: !this.#showsReply });
      signal.throwIfAborted();
      if (content) refill(this.body, content);
      this.#curl.show(request);
      this.#showsReply = true;
      this.body.ariaBusy = null;
      return reply;
    } catch (error) {
      if (!signal.aborted) this.show(failed(error, () => this.load(request, render, { waiting, failed })));
    }
  }

  /** Load now and then again and again, while the view is open and the tab is in sight. */
  async watch(request, render, intervalMs) {
    await this.load(request, render);
    while (true) {
      await new Promise((resolve) => setTimeout(resolve, intervalMs));
      if (this.#viewSignal.aborted) return;
      if (!document.hidden && !this.body.ariaBusy) await this.load(request, render, { quietly: true });
    }
  }
}
