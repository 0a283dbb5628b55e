// Wires the page together.

import { call, getJson } from "./api.js";
import { chosenOptions, chosenSeed, showControls, showLanguages, showTags } from "./controls.js";
import { $, reporting } from "./dom.js";
import { perform, stop } from "./stage.js";
import { addTake } from "./takes.js";
import { showVoices } from "./voices.js";

const guarded = (action) => reporting($("error"), action);

async function load() {
  const [model] = (await getJson("v1/audio/models")).models;
  $("model").textContent = model.name;
  $("demo-note").hidden = model.id !== "demo";
  showControls(model);
  showLanguages(model);
  showTags(model);
  await showVoices();
  $("model").hidden = false;
}

async function speak() {
  if ($("model").hidden) await load();
  const [options, voice] = [chosenOptions(), $("voice").value];
  const request = { input: $("text").value, voice, split: "sentences", ...options, ...chosenSeed() };
  const take = await perform(request);
  if (!take) return;
  const facts = [voice, `${take.seconds.toFixed(1)} s`, ...Object.entries(options).map((pair) => pair.join(" "))];
  addTake({ ...take, title: request.input, facts: take.stopped ? [...facts, "stopped"] : facts, request });
}

async function convert() {
  const [source] = $("source").files;
  const [voice, label, body] = [$("voice").value, $("convert").textContent, new FormData()];
  for (const field of Object.entries({ source, voice, response_format: "wav", ...chosenSeed() })) body.append(...field);
  Object.assign($("convert"), { disabled: true, textContent: "Converting…" });
  try {
    const response = await call("v1/audio/conversions", { method: "POST", body });
    const [seed, warnings] = [response.headers.get("X-Seed"), JSON.parse(response.headers.get("X-Warnings") ?? "[]")];
    addTake({ title: source.name, facts: [`converted to ${voice}`], wav: await response.blob(), seed, warnings });
  } finally {
    Object.assign($("convert"), { disabled: false, textContent: label });
    $("source").value = "";
  }
}

async function openText(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const marked = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()];
  let text;
  try {
    text = new TextDecoder(marked ?? "utf-8", { fatal: true }).decode(bytes);
  } catch {
    text = new TextDecoder("windows-1252").decode(bytes);
  }
  $("text-file").value = "";
  if (text.includes("\0") || text.startsWith("%PDF-")) throw new Error(`${file.name} is not a text file.`);
  $("text").value = text;
}

$("speak").onclick = guarded(speak);
$("stop").onclick = stop;
$("convert").onclick = () => $("source").click();
$("source").onchange = guarded(convert);
$("open-text").onclick = () => $("text-file").click();
$("text-file").onchange = guarded(() => openText($("text-file").files[0]));

$("compose").ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("compose").classList.add("dropping");
};
$("compose").ondragleave = () => $("compose").classList.remove("dropping");
$("compose").ondrop = guarded(async (event) => {
  const [file] = event.dataTransfer.files;
  if (!file) return;
  event.preventDefault();
  $("compose").classList.remove("dropping");
  await openText(file);
});

document.onkeydown = (event) => {
  if (document.querySelector("dialog[open]")) return;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("speak").click();
  if (event.key === "Escape") stop();
};

guarded(load)();
