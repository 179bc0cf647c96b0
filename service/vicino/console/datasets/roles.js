// The roles that someone gives to a file's columns. A choice is [column, role], and a later one wins.

export const ROLE_NAMES = {
  feature: "Feature",
  category: "Category",
  label: "Label",
  target: "Target",
  id: "Id",
  vector: "Vector",
  text: "Text",
  sparse: "Sparse vector",
  expires_at: "Expiry",
  metadata: "Metadata",
  ignored: "Ignore",
};
/** The option of `import` that gives each role. */
export const ROLE_OPTIONS = {
  feature: "features",
  category: "categories",
  label: "label",
  target: "target",
  id: "id",
  vector: "vector",
  text: "text",
  sparse: "sparse",
  expires_at: "expires_at",
  metadata: "metadata",
  ignored: "ignore",
};
const SINGLE_ROLES = ["label", "target", "id", "vector", "text", "sparse", "expires_at"];

const isFeature = (role) => role === "feature" || role === "category";
export const isSparsePart = (role) => role === "text" || role === "sparse";
const storedAs = (dataset) => `vicino.roles.${dataset}`;

/** How a choice or an option names each column: by name, or by number from 1 where the name will not do. */
export function referencesOf(columns) {
  const byName = Map.groupBy(columns, ({ name }) => name);
  return columns.map(({ name }, at) => (name && byName.get(name).length === 1 ? name : at + 1));
}

export const remember = (dataset, choices) => localStorage.setItem(storedAs(dataset), JSON.stringify(choices));

/** The one column that is no feature of the dataset, and holds only its classes. */
function labelByValues({ classes, features }, { columns, rows }) {
  const [known, taken] = [new Set(classes), new Set(features?.map(({ name }) => name))];
  const fitting = referencesOf(columns).filter((_, at) =>
    (features ? !taken.has(columns[at].name) : columns[at].type === "text") && rows.every((cells) => known.has(cells[at])));
  return fitting.length === 1 && !columns.some(({ role }) => role === "label") ? [[fitting[0], "label"]] : [];
}

/** The choices of this browser's last import into the dataset. Without one, the label may still be told by its values. */
export const recalled = (dataset, preview) =>
  JSON.parse(localStorage.getItem(storedAs(dataset.name))) ?? labelByValues(dataset, preview);

/** The choices that apply to these columns, and that no later one has overruled. */
export function inEffect(choices, columns) {
  const [references, chosen] = [new Set(referencesOf(columns)), new Map()];
  for (const [column, role] of choices.filter(([each]) => references.has(each))) {
    for (const [other, held] of chosen) if (held === role && SINGLE_ROLES.includes(role)) chosen.delete(other);
    chosen.set(column, role);
  }
  return chosen;
}

/** Each column's role: the chosen one, or else the one that the server gives by itself. */
export function rolesOf(choices, columns) {
  const chosen = inEffect(choices, columns);
  return referencesOf(columns).map((column, at) => chosen.get(column) ?? columns[at].role);
}

/** Options of `import`. `columns` have the roles that the server gives by itself. `newIds` makes the ids metadata. */
export function roleOptions(choices, columns, newIds) {
  const [references, chosen] = [referencesOf(columns), inEffect(choices, columns)];
  const roles = rolesOf(choices, columns);
  if (newIds) references.forEach((column, at) => roles[at] === "id" && chosen.set(column, "metadata"));
  const having = (role) => references.filter((column) => chosen.get(column) === role);
  const options = Object.fromEntries(Object.entries(ROLE_OPTIONS).map(([role, option]) => [option, having(role)]));
  // Beside a text, only the columns that were chosen as features are features.
  if (roles.some(isSparsePart)) return options;
  // A column that the server would take for something else becomes a feature only in a list of them all.
  const isOverruled = references.some((column, at) => chosen.get(column) === "feature" && !isFeature(columns[at].role));
  return { ...options, features: isOverruled ? references.filter((_, at) => isFeature(roles[at])) : [] };
}
