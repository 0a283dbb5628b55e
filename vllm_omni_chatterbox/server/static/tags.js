// The buttons that write tags: pauses, the model's sounds, and another voice for a part of the text.

import { $, create, rescueFocus } from "./dom.js";
import { applyEdit } from "./editor.js";
import { tagEdit, voiceEdit } from "./tagging.js";

const box = $("text");

const button = (textContent, onclick) => create("button", { textContent, onclick });

export function showTags({ tags }) {
  const insert = (tag) => applyEdit(tagEdit(box.value, box.selectionEnd, tag));
  const buttons = ["[pause]", ...tags].map((tag) => button(tag, () => insert(tag)));
  $("model-tags").replaceChildren(...buttons);
}

export function showVoiceTags(names) {
  const buttons = [...names, null].map((name) => button(name ?? "Back to the chosen voice", () => changeVoice(name)));
  $("voice-names").replaceChildren(...buttons);
  $("other-voice").hidden = names.length < 2;
  if (names.length < 2) offerVoices(false);
}

/** False if the list of voices was not open. */
export function closeVoiceChoice() {
  if ($("voice-choice").hidden) return false;
  offerVoices(false);
  rescueFocus($("other-voice"));
  return true;
}

function changeVoice(name) {
  applyEdit(voiceEdit(box.value, box.selectionStart, box.selectionEnd, name));
  offerVoices(false);
}

function offerVoices(open) {
  $("voice-choice").hidden = !open;
  $("other-voice").ariaExpanded = open;
}

$("other-voice").onclick = () => offerVoices($("voice-choice").hidden);
