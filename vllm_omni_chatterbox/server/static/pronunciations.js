// The list of words and what to say in their place. All tabs share it, and it always ends in an empty row.

import { $, fromTemplate, showMessage } from "./dom.js";
import { ALL_TABS, keyOf, recall, remember } from "./memory.js";

const list = $("pronunciations");
const pairOf = (row) => [...row.querySelectorAll("input")].map(({ value }) => value);
const pairs = () => [...list.children].map(pairOf).filter((pair) => pair.some(Boolean));
const completePairs = () => pairs().map((pair) => pair.map((text) => text.trim())).filter((pair) => pair.every(Boolean));

/** The request field, if there is anything to send. */
export function chosenPronunciations() {
  return completePairs().length ? { pronunciations: Object.fromEntries(completePairs()) } : {};
}

function addRow(pair = ["", ""]) {
  const row = fromTemplate("pronunciation");
  row.querySelectorAll("input").forEach((input, index) => (input.value = pair[index]));
  row.querySelector("button").onclick = () => {
    row.nextElementSibling.querySelector("input").focus();
    row.remove();
    list.dispatchEvent(new Event("input", { bubbles: true }));
  };
  list.append(row);
}

function tidy() {
  if (!list.children.length || pairOf(list.lastElementChild).some(Boolean)) addRow();
  const words = completePairs().map(([written]) => written);
  const twice = words.find((word, index) => words.indexOf(word) < index);
  showMessage($("pronunciations-note"), twice && `“${twice}” is listed twice. The last one counts.`);
  $("pronunciations-summary").textContent = words.length || "";
}

function showRemembered() {
  list.replaceChildren();
  for (const pair of recall(ALL_TABS, "pronunciations") ?? []) addRow(pair);
  tidy();
}

list.oninput = () => {
  tidy();
  remember(ALL_TABS, "pronunciations", pairs());
};
addEventListener("storage", ({ key }) => key === keyOf("pronunciations") && showRemembered());
showRemembered();
