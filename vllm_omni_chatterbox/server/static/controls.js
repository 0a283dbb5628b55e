// The controls that the loaded model has, at its makers' defaults.

import { $, fromTemplate } from "./dom.js";

// The label, and the slider's least, most and step: the useful range, which is narrower than the API's.
const SLIDERS = {
  exaggeration: ["Exaggeration", 0, 2, 0.05],
  cfg_weight: ["Guidance", 0, 1.5, 0.05],
  temperature: ["Temperature", 0, 2, 0.05],
  speed: ["Speed", 0.5, 2, 0.05],
  repetition_penalty: ["Repetition penalty", 1, 2, 0.05],
  min_p: ["Min-p", 0, 0.5, 0.01],
  top_p: ["Top-p", 0.05, 1, 0.05],
  top_k: ["Top-k", 0, 2000, 10],
};

export function showControls(model) {
  const defaults = { ...model.controls, speed: 1 };
  const sliders = Object.keys(SLIDERS).filter((name) => name in defaults);
  $("controls").replaceChildren(...sliders.map((name) => slider(name, defaults[name])));
  $("reset").onclick = () => {
    $("seed").value = "";
    showControls(model);
  };
}

export function showLanguages({ languages }) {
  const options = Object.entries(languages).map(([code, name]) => new Option(name, code));
  $("language").replaceChildren(new Option("The voice's own", ""), ...options);
  $("language-field").hidden = options.length < 2;
}

export function showTags({ tags }) {
  const buttons = ["[pause]", ...tags].map((tag) => {
    const button = Object.assign(document.createElement("button"), { textContent: tag });
    button.onclick = () => {
      const { selectionStart: start, selectionEnd: end, value } = $("text");
      $("text").setRangeText(`${/\S/.test(value[start - 1] ?? "") ? " " : ""}${tag} `, start, end, "end");
      $("text").focus();
    };
    return button;
  });
  $("tags").replaceChildren(...buttons);
}

/** The request fields that differ from their defaults. */
export function chosenOptions() {
  const changed = [...$("controls").querySelectorAll("input")].filter((input) => input.value !== input.defaultValue);
  const options = Object.fromEntries(changed.map((input) => [input.name, input.valueAsNumber]));
  return { ...options, ...($("language").value && { language: $("language").value }) };
}

export function chosenSeed() {
  const text = $("seed").value.trim();
  if (text && !/^\d{1,15}$/.test(text)) throw new Error("The seed must be a whole number of up to 15 digits.");
  return text ? { seed: Number(text) } : {};
}

function slider(name, defaultValue) {
  const field = fromTemplate("control");
  const [label, output, input] = field.children;
  const [title, min, max, step] = SLIDERS[name];
  label.textContent = input.ariaLabel = title;
  Object.assign(input, { name, min, max, step, defaultValue });
  input.oninput = () => (output.value = input.value);
  input.oninput();
  return field;
}
