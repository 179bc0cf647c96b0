// Numbers as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const rounded = formatter({ maximumSignificantDigits: 3, maximumFractionDigits: 0, roundingPriority: "morePrecision" });

export const count = formatter();
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
/** With a further digit, since one miss in 2,000 must not read as 100%. */
export const finePercent = formatter({ style: "percent", maximumFractionDigits: 2 });
export const spread = formatter({ maximumSignificantDigits: 2 });
export const number = (value) =>
  value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e9) ? value.toExponential(2) : rounded(value);

/** A format with enough digits to tell these values apart, even if they all lie between 47.36 and 47.39. */
export function suitedTo(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const magnitude = (value) => Math.floor(Math.log10(Math.abs(value)));
  const further = high > low ? magnitude(Math.max(high, -low)) - magnitude(high - low) : 0;
  return further > 0 ? formatter({ maximumSignificantDigits: Math.min(3 + further, 15) }) : number;
}

export const milliseconds = (value) => `${number(value)} ms`;
export const counted = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export const listed = (items, type = "conjunction") => new Intl.ListFormat("en-GB", { type }).format(items);

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(size || 1) / 3));
  return `${number(size / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export const INDEX_NAMES = {
  auto: "Automatic",
  brute: "Exact scan",
  kd_tree: "k-d tree",
  ball_tree: "Ball tree",
  hnsw: "HNSW",
  ivf: "IVF",
  lsh: "LSH",
  forest: "Forest",
};
export const indexName = (kind) => (kind === "inverted" ? "Inverted index" : (INDEX_NAMES[kind] ?? kind));

export const WEIGHTING_NAMES = { tfidf: "TF-IDF", bm25: "BM25" };

export const SCORE_NAMES = {
  accuracy: "Accuracy",
  balanced_accuracy: "Balanced accuracy",
  f1: "F1",
  roc_auc: "ROC AUC",
  log_loss: "Log loss",
  r2: "R²",
  mae: "MAE",
  rmse: "RMSE",
};
