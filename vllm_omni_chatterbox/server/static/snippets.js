// The code that makes a take again.

import { hasKey } from "./api.js";
import { create } from "./dom.js";

const COPIED_MILLISECONDS = 1500;
const WHOLE_WAV = { response_format: "wav" }; // a streamed one could not state its length
const baseUrl = new URL("v1", location.href).href;

export function asCurl(request) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  return [
    `curl ${quoted(`${baseUrl}/audio/speech`)}`,
    ...(hasKey() ? ['-H "Authorization: Bearer $CHATTERBOX_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify({ ...request, ...WHOLE_WAV }))}`,
    "--fail -o take.wav",
  ].join(" \\\n  ");
}

export function asPython({ model = "tts-1", input, voice, ...extra_body }) {
  const fields = Object.entries({ model, input, voice, ...WHOLE_WAV, extra_body });
  const key = hasKey() ? 'os.environ["CHATTERBOX_API_KEY"]' : '"none"';
  return [
    ...(hasKey() ? ["import os", ""] : []),
    "from openai import OpenAI",
    "",
    `client = OpenAI(base_url=${JSON.stringify(baseUrl)}, api_key=${key})`,
    "client.audio.speech.create(",
    ...fields.map(([name, value]) => `    ${name}=${JSON.stringify(value)},`),
    ').write_to_file("take.wav")',
  ].join("\n");
}

export async function copy(button, text) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text).catch(() => {
      throw new Error("The browser does not let this page copy.");
    });
  } else {
    // Browsers offer the clipboard only over HTTPS and on localhost.
    const field = create("textarea", { value: text });
    button.after(field);
    field.select();
    document.execCommand("copy");
    field.remove();
  }
  button.dataset.label ??= button.textContent;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = button.dataset.label), COPIED_MILLISECONDS);
}
