// The curl command behind a panel.

import { contentTypeOf, urlOf } from "./api.js";
import { h } from "./dom.js";
import { state } from "./state.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function commandFor(request) {
  const { method, body, file, saveAs } = request;
  const type = contentTypeOf(request);
  return [
    `curl ${method === "GET" ? "" : `-X ${method} `}${quoted(urlOf(request))}`,
    state.key && '-H "Authorization: Bearer $VICINO_API_KEY"',
    type && `-H ${quoted(`Content-Type: ${type}`)}`,
    body && `-d ${quoted(JSON.stringify(body))}`,
    file && `--data-binary ${quoted(`@${file.name}`)}`,
    saveAs && `-o ${quoted(`./${saveAs}`)}`,
  ].filter(Boolean).join(" \\\n  ");
}

export function curlBox() {
  const code = h("pre", { tabindex: 0 });
  const button = h("button", { type: "button", class: "small", onclick: copy }, "Copy");
  const element = h("details", { class: "curl", hidden: true }, h("summary", {}, "Show as curl"), button, code);

  async function copy() {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // Pages on plain HTTP have no clipboard, except on localhost.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
  }

  function show(request) {
    const command = commandFor(request);
    element.hidden = false;
    if (command === code.textContent) return;
    code.textContent = command;
    button.textContent = "Copy";
  }

  return { element, show };
}
