// The Health view: what is wrong with the data, and how real requests are faring.

import { h } from "../lib/dom.js";
import { diagnosisCard } from "./diagnosis.js";
import { trafficCard } from "./traffic.js";

export const healthView = (current, signal) =>
  h("div", { class: "columns" }, diagnosisCard(current, signal), trafficCard(current, signal));
