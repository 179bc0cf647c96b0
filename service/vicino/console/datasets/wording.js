// The server's messages about a file name options of the API. This puts the page's controls in their place.

import { WEIGHTING_NAMES } from "../lib/format.js";
import { READING_OPTIONS } from "./reading.js";
import { ROLE_NAMES, ROLE_OPTIONS } from "./roles.js";

const ROLE_TITLES = Object.fromEntries(Object.entries(ROLE_OPTIONS).map(([role, option]) => [option, ROLE_NAMES[role]]));
const CONTROLS = { ...READING_OPTIONS, metric: { title: "Metric" }, weighting: { title: "Weighting", values: WEIGHTING_NAMES } };

const oneOf = (options) => `(?:${Object.keys(options).join("|")})\\b`;
const listOf = (one) => `${one}(?:(?:, | or | and )${one})*`;
const [CONTROL, ROLE] = [oneOf(CONTROLS), oneOf(ROLE_TITLES)];
const EITHER = `(?:${CONTROL}|${ROLE})`;
const VALUE = "([\\w-]+|\\S)";

const titleOf = (option) => (CONTROLS[option] ? `“${CONTROLS[option].title}”` : ROLE_TITLES[option]);
const titled = (list) => list.replace(new RegExp(EITHER, "g"), titleOf);
const valueOf = (option, value) => `“${CONTROLS[option].values?.[value] ?? value}”`;

/** Each is a pattern, and what its groups become. They are applied in this order. */
const PHRASES = [
  [`give (${CONTROL})=${VALUE}`, (option, value) => `set ${titleOf(option)} to ${valueOf(option, value)}`],
  [`\\b(${CONTROL})=${VALUE}`, (option, value) => `${valueOf(option, value)} under ${titleOf(option)}`],
  [`give (?:the options? )?(${listOf(CONTROL)})`, (list) => `set ${titled(list)}`],
  [`with (${CONTROL})$`, (option) => `under ${titleOf(option)}`],
  [`(give )?\\b(${ROLE})=(\\S+)`, (give, option, column) => `${give ?? "giving "}column ${column} the role ${titleOf(option)}`],
  [`(?:name|give) (it|one|the column) (?:in|with|as) (?:the option )?(${listOf(ROLE)})`, (what, list) => `give ${what} the role ${titled(list)}`],
  [`goes in the option (${ROLE})`, (option) => `takes the role ${titleOf(option)}`],
  [`the options? (${listOf(EITHER)})`, (list) => `the choice of ${titled(list)}`],
  [`^(${EITHER}): `, (option) => `${titleOf(option)}: `],
].map(([pattern, reword]) => [new RegExp(pattern, "g"), reword]);

// What the server quotes is the user's own text, and stays as it is.
const QUOTED = /((?<![\w=])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"))/;

const reworded = (text) =>
  PHRASES.reduce((result, [pattern, reword]) => result.replace(pattern, (_, ...groups) => reword(...groups)), text);

export function inPageWords(message) {
  const text = message.split(QUOTED).map((part, at) => (at % 2 ? part : reworded(part))).join("");
  return `${text[0].toUpperCase()}${text.slice(1)}${/[.?]$/.test(text) ? "" : "."}`;
}
