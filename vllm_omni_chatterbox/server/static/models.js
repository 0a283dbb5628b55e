// The choice of a model. The controls, the languages and the tags follow it.

import { call, jsonOf } from "./api.js";
import { showControls } from "./controls.js";
import { $ } from "./dom.js";
import { recallDraft, rememberDraft } from "./memory.js";
import { showTags } from "./tags.js";

let models = [];

export const modelNow = () => models[$("model").selectedIndex];

/** The request's field. A server with one model needs none, so a take's code also works on another. */
export const chosenModel = () => (models.length > 1 ? { model: modelNow().id } : {});

export async function showModels(options) {
  const listed = (await jsonOf(await call("v1/audio/models", options))).models;
  models = listed.filter((model) => "controls" in model); // the others are OpenAI's names
  $("model").replaceChildren(...models.map(({ id, name }) => new Option(name, id)));
  $("model").disabled = models.length < 2;
  if (!chooseModel(recallDraft("model"))) showChosen();
}

/** False if there is no such model. */
export function chooseModel(id) {
  if (!models.some((model) => model.id === id)) return false;
  $("model").value = id;
  showChosen();
  return true;
}

function showChosen() {
  const model = modelNow();
  $("demo-note").hidden = model.variant !== "demo";
  showControls(model);
  showTags(model);
  rememberDraft("model", model.id);
}

$("model").oninput = showChosen;
