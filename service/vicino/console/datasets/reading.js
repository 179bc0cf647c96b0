// The controls for how a file is read, one for each such option of `import`.

import { h } from "../lib/dom.js";
import { field, row, select } from "../lib/widgets.js";

/** An option with `values` is a menu, and any other is a box with these `attributes`. */
export const READING_OPTIONS = {
  format: {
    title: "Format",
    values: {
      csv: "CSV",
      tsv: "TSV",
      excel: "Excel",
      json: "JSON",
      jsonl: "JSON Lines",
      parquet: "Parquet",
      feather: "Feather",
      arff: "ARFF",
      glove: "GloVe or word2vec",
      npy: "NumPy",
      fvecs: "fvecs",
      bvecs: "bvecs",
      hdf5: "HDF5",
      libsvm: "LIBSVM",
      npz: "SciPy sparse matrix",
    },
  },
  delimiter: { title: "Delimiter", values: { ",": "Comma", ";": "Semicolon", tab: "Tab", whitespace: "Spaces", "|": "Bar", ":": "Colon" } },
  quote: { title: "Quote", values: { '"': "Double", "'": "Single", none: "None" } },
  header: { title: "First row", values: { true: "Column names", false: "Data" } },
  decimal: { title: "Decimal mark", values: { ".": "Point", ",": "Comma" } },
  na: { title: "Missing marks", attributes: { placeholder: "NA, ?, null" } },
  skip: { title: "Lines to skip", attributes: { type: "number", min: 0, max: 10_000, placeholder: "Auto" } },
  encoding: { title: "Encoding" },
  sheet: { title: "Sheet" },
};

const controlFor = ({ values, attributes }) =>
  values
    ? select([["", "Automatic"], ...Object.entries(values)])
    : h("input", { type: "text", class: "short", placeholder: "Automatic", ...attributes });

export function readingControls(changed) {
  const controls = Object.entries(READING_OPTIONS).map(([name, option]) => [name, controlFor(option)]);
  const element = h("details", { onchange: changed },
    h("summary", {}, "Reading options"),
    row(controls.map(([name, control]) => field(READING_OPTIONS[name].title, control))));
  return {
    element,
    options: () => Object.fromEntries(controls.map(([name, { value }]) => [name, value.trim() || null])),
    reset: () => controls.forEach(([, control]) => (control.value = "")),
    /** Unfold the controls if the text names one of them. */
    revealFor: (text) => (element.open ||= Object.values(READING_OPTIONS).some(({ title }) => text.includes(`“${title}”`))),
  };
}
