// Datasets with named features and those with plain vectors, seen alike.

/** Each is {name, type}. A vector's are named by position. */
export const featuresOf = ({ features, dim }) =>
  features ?? Array.from({ length: dim }, (_, position) => ({ name: `Feature ${position}`, type: "number" }));

/** The part of a request that gives these values, which are in the features' order. */
export const queryOf = ({ features }, values) =>
  features ? { features: Object.fromEntries(features.map(({ name }, at) => [name, values[at]])) } : { vector: values };

export const valuesOf = (dataset, { features, vector }) => vector ?? dataset.features.map(({ name }) => features[name]);

/** Whether a place on a map of two features is a whole query. */
export const isPlanar = (dataset) => dataset.dim === 2 && featuresOf(dataset).every(({ type }) => type === "number");
