// Calls to the server. Paths are relative, so that the page also works under a proxy's prefix.

import { $, showMessage } from "./dom.js";

const KEY = "chatterbox-api-key";
let asking = null;

export const hasKey = () => sessionStorage.getItem(KEY) !== null;

export async function call(path, options = {}) {
  const key = sessionStorage.getItem(KEY);
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The server answered HTTP ${response.status}.`;
  if (response.status === 401 && (await askForKey(key && message))) return call(path, options);
  throw new Error(message);
}

export const getJson = async (path) => (await call(path)).json();

export async function* serverEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const events = (pending + part.value).split("\n\n");
    pending = events.pop();
    for (const event of events) yield JSON.parse(event.slice("data: ".length));
  }
}

function askForKey(complaint) {
  asking ??= new Promise((resolve) => {
    const dialog = $("key-dialog");
    showMessage($("key-error"), complaint);
    dialog.returnValue = $("key").value = "";
    dialog.onclose = () => {
      asking = null;
      if (dialog.returnValue) sessionStorage.setItem(KEY, $("key").value.trim());
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return asking;
}
