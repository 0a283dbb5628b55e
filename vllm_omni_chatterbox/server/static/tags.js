// The buttons that write tags: pauses, the model's sounds, and another voice for a part of the text.

import { $, create } from "./dom.js";
import { insertTag } from "./editor.js";

const VOICE_TAG = /\[voice\s*[:=]([^[\]]*)\]/gi;

const button = (textContent, onclick) => create("button", { textContent, onclick });

export function showTags({ tags }) {
  const buttons = ["[pause]", ...tags].map((tag) => button(tag, () => insertTag(tag, $("text").selectionEnd)));
  $("model-tags").replaceChildren(...buttons);
}

export function showVoiceTags(names) {
  $("other-voice").hidden = names.length < 2;
  $("voice-names").replaceChildren(...names.map((name) => button(name, () => changeVoice(name))));
  if (names.length < 2) offerVoices(false);
}

/** For the selection, or else from the cursor on. */
function changeVoice(name) {
  const { selectionStart: start, selectionEnd: end, value } = $("text");
  const resumed = [...value.slice(0, end).matchAll(VOICE_TAG)].at(-1)?.[1].trim() ?? $("voice").value;
  if (start < end && value.slice(end).trim()) insertTag(`[voice:${resumed}]`, end);
  insertTag(`[voice:${name}]`, start);
  offerVoices(false);
}

function offerVoices(open) {
  $("voice-choice").hidden = !open;
  $("other-voice").ariaExpanded = open;
}

$("other-voice").onclick = () => offerVoices($("voice-choice").hidden);
