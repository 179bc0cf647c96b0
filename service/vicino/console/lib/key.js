// The API key: asking for it, showing what it may do, and forgetting it.

import { sendWith } from "./api.js";
import { confirmed } from "./dialog.js";
import { fill, h } from "./dom.js";
import { announce, withdraw } from "./messages.js";
import { refresh } from "./poll.js";
import { follow, state, update } from "./state.js";
import { badge, button, field, muted, notice, stack } from "./widgets.js";

// A write that changes nothing. Its status tells a wrong key, a read-only one and the full one apart.
const EMPTY_WRITE = { method: "POST", path: "v1/aliases", body: {} };
let asking = null;

async function ask(title) {
  // A header can carry only such characters, and `fetch` throws on others.
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" });
  const complaint = stack();

  async function accepts() {
    const key = input.value.trim();
    const error = await sendWith(key, EMPTY_WRITE).then(() => null, (refusal) => refusal);
    if (error?.status === 401 || error?.isUnanswered) {
      fill(complaint, notice("bad", error.status === 401 ? "That key was refused." : error.message));
      return false;
    }
    update({ key, readOnly: error?.status === 403, locked: false, trouble: null });
    refresh();
    return true;
  }

  const hint = muted("The full key or the read-only one. It is kept until you sign out or close this tab.");
  await confirmed(title, [hint, complaint, field("API key", input)], { action: "Continue", accepts });
}

const askForKey = (title) => (asking ??= ask(title).finally(() => (asking = null)));

/** Resolves to whether changes are allowed, after asking for the full key if need be. */
export async function mayWrite() {
  if (state.readOnly) await askForKey("This needs the full key");
  return !state.readOnly;
}

function signOut() {
  update({ key: null, readOnly: false, lastChange: null });
  // Nothing that the key showed should stay on the screen.
  location.reload();
}

/** The dialog opens by itself only when the lock falls. After that, the message offers it. */
function showLock(isLocked) {
  if (!isLocked) return withdraw("key");
  const title = state.key ? "The key no longer works" : "This server needs a key";
  announce("key", "caution", [`${title}.`, button("Enter a key", () => askForKey(title), "small")], null);
  askForKey(title);
}

export function offerKey(place) {
  follow(() => state.locked, showLock);
  follow(() => [Boolean(state.key), state.readOnly], ([hasKey, readOnly]) =>
    fill(place, hasKey && [
      readOnly && badge("caution", "Read-only key"),
      button("Change key", () => askForKey("Change the key"), "quiet"),
      button("Sign out", signOut, "quiet"),
    ]));
}
