// Earlier takes, and the code that makes each of them again.

import { hasKey } from "./api.js";
import { $, fromTemplate, reporting, showMessage } from "./dom.js";

const COPIED_MILLISECONDS = 1500;
const baseUrl = new URL("v1", location.href).href;

/** `request` is null for a conversion, which has no text to speak again. */
export function addTake({ title, facts, wav, seed, warnings, request }) {
  const item = fromTemplate("take");
  const part = (name) => item.querySelector(name);
  part(".said").textContent = title;
  part(".facts").textContent = [...facts, `seed ${seed}`].join(" · ");
  showMessage(part(".warnings"), warnings.join("\n"));
  part("audio").src = part(".download").href = URL.createObjectURL(wav);
  part(".download").download = `take-${seed}.wav`;
  part(".reuse").onclick = () => ($("seed").value = seed);
  for (const [name, write] of [[".curl", asCurl], [".python", asPython]]) {
    part(name).hidden = !request;
    // Streamed, as the take was: a whole-file pass sounds slightly different.
    const body = { ...request, seed: Number(seed), response_format: "wav", stream_format: "audio" };
    part(name).onclick = reporting($("error"), () => copy(part(name), write(body)));
  }
  $("takes").prepend(item);
  $("history").hidden = false;
}

function asCurl(body) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  return [
    `curl ${quoted(`${baseUrl}/audio/speech`)}`,
    ...(hasKey() ? ['-H "Authorization: Bearer $CHATTERBOX_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify(body))}`,
    "-o take.wav",
  ].join(" \\\n  ");
}

function asPython({ input, voice, response_format, stream_format, ...extra_body }) {
  const fields = Object.entries({ model: "tts-1", input, voice, response_format, stream_format, extra_body });
  return [
    ...(hasKey() ? ["import os", ""] : []),
    "from openai import OpenAI",
    "",
    `client = OpenAI(base_url=${JSON.stringify(baseUrl)}, api_key=${hasKey() ? 'os.environ["CHATTERBOX_API_KEY"]' : '"none"'})`,
    "client.audio.speech.create(",
    ...fields.map(([name, value]) => `    ${name}=${JSON.stringify(value)},`),
    ').write_to_file("take.wav")',
  ].join("\n");
}

async function copy(button, text) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // Browsers offer the clipboard only over HTTPS and on localhost.
    const field = Object.assign(document.createElement("textarea"), { value: text });
    button.after(field);
    field.select();
    document.execCommand("copy");
    field.remove();
  }
  button.dataset.label ??= button.textContent;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = button.dataset.label), COPIED_MILLISECONDS);
}
