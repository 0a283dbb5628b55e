// The list of takes.
//
// A take has `id`, `title`, `wav`, `seed`, `request`, `warnings`, `sentences`, `words`, and an `ending` unless it is whole.
// A conversion's request has no `input`.

import { endSound } from "./activity.js";
import { forgetTakes, keepTake, keptTakes } from "./archive.js";
import { chosenOptions, useOptions } from "./controls.js";
import { $, bringIntoView, fromTemplate, reporting, showMessage, singleClick } from "./dom.js";
import { replaceText } from "./editor.js";
import { inPlainWords, LABELS } from "./messages.js";
import { chosenPronunciations } from "./pronunciations.js";
import { asCurl, asPython, copy } from "./snippets.js";
import { Transcript } from "./transcript.js";
import { chooseVoice } from "./voices.js";
import { RATE } from "./wav.js";

const PAGE_SIZE = 20; // browsers allow a page only so many players
const shown = new Map();
let earlier = [];

export async function showKeptTakes() {
  earlier = (await keptTakes()).filter(({ id }) => !shown.has(id));
  showEarlier();
}

/** Shown only once it is stored, so that a take on the screen outlasts a reload. */
export async function addTake(take) {
  await keepTake(take);
  $("takes").prepend(cardOf(take));
  showCount();
  return shown.get(take.id);
}

function showEarlier() {
  $("takes").append(...earlier.splice(-PAGE_SIZE).reverse().map(cardOf));
  showCount();
}

function showCount() {
  $("history").hidden = !shown.size && !earlier.length;
  $("earlier-takes").hidden = !earlier.length;
}

function remove(ids) {
  forgetTakes(ids);
  earlier = earlier.filter(({ id }) => !ids.includes(id));
  for (const id of ids.filter((id) => shown.has(id))) {
    const audio = shown.get(id).querySelector("audio");
    audio.pause();
    endSound(audio);
    URL.revokeObjectURL(audio.src);
    shown.get(id).remove();
    shown.delete(id);
  }
  showCount();
}

function cardOf(take) {
  const card = fromTemplate("take");
  const part = (name) => card.querySelector(name);
  const request = { ...take.request, seed: Number(take.seed) };
  part(".said").textContent = take.title;
  part(".facts").textContent = factsOf(take).join(" · ");
  showMessage(part(".ending"), take.ending);
  showMessage(part(".warnings"), take.warnings.map(inPlainWords).join("\n"));
  part("audio").src = part(".download").href = URL.createObjectURL(take.wav);
  part("audio").onplay = () => take.sentences.length && readAlong(part("audio"), part(".said"), take);
  part(".download").download = `take-${take.seed}.wav`;
  part(".reuse").onclick = () => {
    showMessage(part(".outcome"), useSettings(request));
    bringIntoView(part(".outcome"));
  };
  part(".retext").onclick = () => replaceText(request.input);
  part(".curl").onclick = reporting(() => copy(part(".curl"), asCurl(request)));
  part(".python").onclick = reporting(() => copy(part(".python"), asPython(request)));
  part(".delete").onclick = singleClick(() => confirm("Delete this take?") && remove([take.id]));
  for (const name of [".retext", ".curl", ".python"]) part(name).hidden = !request.input;
  shown.set(take.id, card);
  return card;
}

function factsOf({ request, wav, seed }) {
  const options = Object.keys(LABELS).filter((name) => name in request && name !== "seed");
  return [
    request.input ? request.voice : `converted to ${request.voice}`,
    `${(wav.size / 2 / RATE).toFixed(1)} s`,
    ...options.map((name) => `${LABELS[name].toLowerCase()} ${request[name]}`),
    `seed ${seed}`,
  ];
}

/** Returns what happened, with anything that would keep the take from repeating. */
function useSettings(request) {
  const notes = [];
  if (!chooseVoice(request.voice)) notes.push(`The voice “${request.voice}” no longer exists.`);
  const options = request.input ? request : { ...chosenOptions(), seed: request.seed };
  if (!useOptions(options)) notes.push("The model that is loaded now lacks some of these settings.");
  if (request.input && JSON.stringify(request.pronunciations) !== JSON.stringify(chosenPronunciations().pronunciations)) {
    notes.push("Your pronunciations have changed since, so it may sound different.");
  }
  const restored = request.input ? "The voice, the controls and the seed" : "The voice and the seed";
  return notes.length ? `The settings are back, but not all. ${notes.join(" ")}` : `${restored} are back.`;
}

function readAlong(audio, box, take) {
  const transcript = new Transcript(box, take);
  box.classList.add("transcript");
  const follow = () => {
    transcript.light(audio.paused ? null : audio.currentTime);
    if (!audio.paused) requestAnimationFrame(follow);
  };
  follow();
}

$("earlier-takes").onclick = showEarlier;
$("delete-takes").onclick = () => {
  const ids = [...shown.keys(), ...earlier.map(({ id }) => id)];
  if (confirm(ids.length > 1 ? `Delete all ${ids.length} takes?` : "Delete this take?")) remove(ids);
};
