// What the page knows of the server. There is this one copy, and every view follows it.

const KEPT_FOR_THE_TAB = ["key", "readOnly", "lastChange"];
const kept = (name) => JSON.parse(sessionStorage.getItem(`vicino.state.${name}`));
const changes = new EventTarget();

export const state = {
  address: location.hash,
  /** Null until the server has answered. */
  datasets: null,
  aliases: {},
  /** Why the last look at the server failed. */
  trouble: null,
  /** Whether the server wants a key that the page does not have. */
  locked: false,
  ...Object.fromEntries(KEPT_FOR_THE_TAB.map((name) => [name, kept(name)])),
};

export function update(values) {
  Object.assign(state, values);
  for (const name of KEPT_FOR_THE_TAB.filter((each) => each in values)) {
    sessionStorage.setItem(`vicino.state.${name}`, JSON.stringify(values[name]));
  }
  changes.dispatchEvent(new Event("change"));
}

export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** Call `show` with what `pick` takes from the state: now, and whenever that changes, until `signal` aborts. */
export function follow(pick, show, signal) {
  let shown = pick();
  changes.addEventListener("change", () => {
    const picked = pick();
    if (!same(picked, shown)) show((shown = picked));
  }, { signal });
  show(shown);
}

/**
 * Call `redo` now, and whenever `basisOf(dataset)` changes. The server answers under the old settings until their build
 * ends, so work that was done during a build is done once more after it.
 */
export function followBasis(current, basisOf, redo, signal) {
  let doneOn, wasBuilding;
  follow(() => [basisOf(current()), current().status === "building"], ([basis, isBuilding]) => {
    if (same(basis, doneOn) && (isBuilding || !wasBuilding)) return;
    [doneOn, wasBuilding] = [basis, isBuilding];
    redo();
  }, signal);
}

/** By its own name or an alias, as in the API. */
export function datasetNamed(name) {
  const own = Object.hasOwn(state.aliases, name) ? state.aliases[name] : name;
  return state.datasets?.find((dataset) => dataset.name === own);
}

/** The settings that decide which points are nearest. */
export const spaceOf = ({ metric, p, scaler, pca, feature_weights, missing, projections, text, sparse, svd }) =>
  ({ metric, p, scaler, pca, feature_weights, missing, projections, text, sparse, svd });

/** Whether nothing but an inverted index searches the points. */
export const hasOnlyTerms = ({ dim, svd }) => dim === 0 && !svd;

/** What neighbours are ranked by. Without a dense part, the setting `metric` has no say. */
export const rankingOf = (dataset) => (hasOnlyTerms(dataset) ? ((dataset.text ?? dataset.sparse).metric ?? "bm25") : dataset.metric);

/** Changes when the count has moved by about 2%, so that a stream of writes does not redo costly work all the time. */
export const roughSize = ({ count }) => Math.round(50 * Math.log(count));
