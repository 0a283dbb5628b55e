// Wires the page together.

import { stopAll, stoppable } from "./activity.js";
import { blobOf, call, formOf, jsonOf } from "./api.js";
import { newTakeId } from "./archive.js";
import { chosenOptions, chosenSeed, showControls } from "./controls.js";
import { $, bringIntoView, reporting, singleClick } from "./dom.js";
import { recallDraft, rememberDraft } from "./memory.js";
import "./new-voice.js";
import { chosenPronunciations } from "./pronunciations.js";
import { offerReading } from "./reading.js";
import { perform } from "./stage.js";
import { showTags } from "./tags.js";
import { addTake, showKeptTakes } from "./takes.js";
import { showVoices } from "./voices.js";

let model = null;
let actions = 0;

async function load() {
  const [found] = (await jsonOf(await call("v1/audio/models"))).models;
  $("model").textContent = found.name;
  $("demo-note").hidden = found.id !== "demo";
  showControls(found);
  showTags(found);
  await showVoices();
  $("model").hidden = false;
  model = found;
}

function requestNow() {
  const [input, voice] = [$("text").value, $("voice").value];
  return { input, voice, split: "sentences", ...chosenOptions(), ...chosenPronunciations() };
}

/** Shows the take that `making` resolves to, but does not pull the page away from someone who has gone on working. */
async function present(making) {
  const before = ++actions;
  const card = await addTake(await making);
  if (actions === before) bringIntoView(card);
}

async function speak() {
  if (!model) await load();
  if (!$("text").value.trim()) throw new Error("Type some text first.");
  await present(perform({ ...requestNow(), ...chosenSeed() }, model.word_timestamps));
}

async function convert(signal) {
  const [[source], label] = [$("source").files, $("convert").textContent];
  $("source").value = "";
  Object.assign($("convert"), { disabled: true, ariaBusy: true, textContent: "Converting…" });
  try {
    const request = { voice: $("voice").value };
    const body = formOf({ source, ...request, response_format: "wav", ...chosenSeed() });
    const response = await call("v1/audio/conversions", { method: "POST", body, signal });
    const [seed, warnings] = [response.headers.get("X-Seed"), JSON.parse(response.headers.get("X-Warnings") ?? "[]")];
    const wav = await blobOf(response);
    return { id: newTakeId(), title: source.name, request, wav, seed, warnings, sentences: [], words: [] };
  } finally {
    Object.assign($("convert"), { disabled: false, ariaBusy: false, textContent: label });
  }
}

$("speak").onclick = singleClick(reporting(speak));
$("stop").onclick = stopAll;
$("convert").onclick = () => $("source").click();
$("source").onchange = reporting(() => present(stoppable(convert)));
document.addEventListener("input", () => actions++);

document.onkeydown = (event) => {
  if (document.querySelector("dialog[open]") || event.repeat) return;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("speak").click();
  if (event.key === "Escape") stopAll();
};

for (const panel of document.querySelectorAll("details")) {
  panel.open = recallDraft(panel.id) ?? false;
  panel.ontoggle = () => rememberDraft(panel.id, panel.open);
}

offerReading(requestNow);
showKeptTakes();
reporting(load)();
