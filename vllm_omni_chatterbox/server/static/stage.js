// One take as it happens: the request, playback, the waveform, the spoken sentence and the figures.

import { call, serverEvents } from "./api.js";
import { $ } from "./dom.js";
import { Player } from "./player.js";
import { drawWaveform } from "./waveform.js";

let current = null;

export function stop() {
  current?.request.abort();
  current?.player.close();
}

/** Resolves to the take, also one that was stopped, or to null if no audio came. */
export async function perform(body) {
  stop();
  for (const audio of document.querySelectorAll("audio")) audio.pause();
  const take = (current = { request: new AbortController(), player: new Player(), sentences: [], arriving: true });
  $("transcript").replaceChildren();
  for (const id of ["first-audio", "pace", "length"]) $(id).textContent = "–";
  animate(take);
  const result = { warnings: [], stopped: true };
  try {
    await receive(take, body, result);
  } catch (error) {
    if (error.name !== "AbortError") throw error;
  } finally {
    take.arriving = false;
  }
  return take.player.seconds ? { ...result, wav: take.player.toWav(), seconds: take.player.seconds } : null;
}

async function receive(take, body, result) {
  const started = performance.now();
  const response = await call("v1/audio/speech", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...body, response_format: "pcm", stream_format: "sse" }),
    signal: take.request.signal,
  });
  result.seed = response.headers.get("X-Seed");
  for await (const event of serverEvents(response)) {
    if (event.error) throw new Error(event.error.message);
    if (event.type === "speech.audio.done") {
      Object.assign(result, { warnings: event.warnings, stopped: false });
    } else if (!take.request.signal.aborted) {
      const elapsed = (performance.now() - started) / 1000;
      if (!take.player.seconds) $("first-audio").textContent = `${Math.round(elapsed * 1000)} ms`;
      take.player.add(new Int16Array(Uint8Array.from(atob(event.audio), (byte) => byte.charCodeAt(0)).buffer));
      $("pace").textContent = `${(take.player.seconds / elapsed).toFixed(1)}× real time`;
      $("length").textContent = `${take.player.seconds.toFixed(1)} s`;
      for (const segment of event.segments ?? []) addSentence(take, segment);
    }
  }
}

function addSentence(take, { text, start }) {
  const element = document.createElement("span");
  element.textContent = text;
  $("transcript").append(element, " ");
  take.sentences.push({ element, start });
}

function animate(take) {
  if (take !== current) return;
  const { player, sentences } = take;
  const active = take.arriving || player.isPlaying;
  const spoken = active ? sentences.findLast(({ start }) => start <= player.position)?.element : null;
  if (spoken && !spoken.ariaCurrent) $("transcript").scrollTop = spoken.offsetTop - 24;
  for (const { element } of sentences) element.ariaCurrent = element === spoken ? "true" : null;
  const stopped = take.request.signal.aborted;
  const status = !active ? (stopped ? "Stopped" : "Ready") : player.isPlaying ? "Playing" : "Waiting for audio…";
  if ($("status").textContent !== status) $("status").textContent = status;
  $("stop").disabled = !active;
  redraw();
  if (active) requestAnimationFrame(() => animate(take));
  else player.close();
}

function redraw() {
  const player = current?.player;
  drawWaveform($("waveform"), player?.peaks ?? [], player?.seconds ? player.position / player.seconds : 0);
}

new ResizeObserver(redraw).observe($("waveform"));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
