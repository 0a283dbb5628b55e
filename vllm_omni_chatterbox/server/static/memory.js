// Small things that outlast a reload. A browser may refuse, and the page then works without.

import { $ } from "./dom.js";

export const THIS_TAB = "sessionStorage";
export const ALL_TABS = "localStorage";

export const keyOf = (name) => `chatterbox-v1-${name}`;

export function remember(place, name, value) {
  try {
    window[place].setItem(keyOf(name), JSON.stringify(value));
  } catch {
    warnOfForgetting();
  }
}

export function recall(place, name) {
  try {
    return JSON.parse(window[place].getItem(keyOf(name)));
  } catch {
    return null;
  }
}

/** A tab keeps its own value across a reload, and a new tab starts from the latest of any. */
export function rememberDraft(name, value) {
  for (const place of [THIS_TAB, ALL_TABS]) remember(place, name, value);
}

export function recallDraft(name) {
  const value = recall(THIS_TAB, name) ?? recall(ALL_TABS, name);
  if (value !== null) remember(THIS_TAB, name, value);
  return value;
}

export function warnOfForgetting() {
  $("forgetful").hidden = false;
}
