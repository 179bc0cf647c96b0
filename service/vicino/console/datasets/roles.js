// The roles that someone gave to a file's columns, as options of `import`.

export const ROLE_NAMES = {
  feature: "Feature",
  category: "Category",
  label: "Label",
  target: "Target",
  id: "Id",
  vector: "Vector",
  metadata: "Metadata",
  ignored: "Ignore",
};
const SINGLE_ROLES = ["label", "target", "id", "vector"];
const LIST_OPTIONS = { category: "categories", metadata: "metadata", ignored: "ignore" };

const isFeature = (role) => role === "feature" || role === "category";

export class RoleChoices {
  #chosen = new Map();

  /** `columns` are those of a preview without options, with the roles that the server gives by itself. */
  constructor(columns) {
    this.columns = columns;
  }

  choose(position, role) {
    if (SINGLE_ROLES.includes(role)) {
      for (const [other, held] of this.#chosen) if (held === role) this.#chosen.delete(other);
    }
    this.#chosen.set(position, role);
  }

  #reference(position) {
    const { name } = this.columns[position];
    return name && this.columns.filter((column) => column.name === name).length === 1 ? name : position + 1;
  }

  get options() {
    const having = (wanted) => [...this.#chosen].flatMap(([at, role]) => (role === wanted ? [this.#reference(at)] : []));
    const options = Object.fromEntries([...SINGLE_ROLES, ...Object.keys(LIST_OPTIONS)].map((role) =>
      [LIST_OPTIONS[role] ?? role, having(role)]));
    // A column that the server would take for something else becomes a feature only in a list of them all.
    if ([...this.#chosen].some(([at, role]) => role === "feature" && !isFeature(this.columns[at].role))) {
      options.features = this.columns.flatMap(({ role }, at) =>
        (isFeature(this.#chosen.get(at) ?? role) ? [this.#reference(at)] : []));
    }
    return options;
  }
}
