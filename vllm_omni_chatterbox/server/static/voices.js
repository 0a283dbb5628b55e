// Lists, adds, plays and deletes voices.

import { call, getJson } from "./api.js";
import { $, reporting, showMessage } from "./dom.js";

const PATH = "v1/audio/voices";
const preview = new Audio();
let clip = null;
let recorder = null;

const chosenPath = () => `${PATH}/${encodeURIComponent($("voice").value)}`;

export async function showVoices(chosen) {
  const { voices } = await getJson(PATH);
  $("voice").replaceChildren(...voices.map(({ id, name }) => new Option(name, id, false, id === chosen)));
  $("voice").onchange = () => {
    const isSaved = voices[$("voice").selectedIndex]?.type === "audio_sample";
    $("hear-voice").disabled = $("delete-voice").disabled = !isSaved;
    preview.pause();
  };
  $("voice").onchange();
}

function useClip(blob) {
  clip = blob;
  URL.revokeObjectURL($("voice-preview").src);
  $("voice-preview").pause();
  $("voice-preview").hidden = !blob;
  if (blob) $("voice-preview").src = URL.createObjectURL(blob);
}

async function record() {
  if (recorder) return recorder.stop();
  if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only over HTTPS or on localhost.");
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
  recorder = new MediaRecorder(microphone);
  recorder.ondataavailable = ({ data }) => useClip(data);
  recorder.onstop = () => {
    for (const track of microphone.getTracks()) track.stop();
    recorder = null;
    $("record").textContent = "Record again";
    $("save-voice").disabled = false;
  };
  recorder.start();
  $("record").textContent = "Stop recording";
  $("save-voice").disabled = true;
}

async function save(event) {
  event.preventDefault();
  if (!clip) throw new Error("Choose a clip, or record one.");
  const name = $("voice-name").value.trim();
  const taken = [...$("voice").options].some(({ value }) => value.toLowerCase() === name.toLowerCase());
  if (taken && !confirm(`Replace the voice “${name}”?`)) return;
  const body = new FormData();
  body.append("name", name);
  body.append("audio_sample", clip);
  if ($("language").value) body.append("language", $("language").value);
  const voice = await (await call(PATH, { method: "POST", body })).json();
  $("voice-dialog").close();
  await showVoices(voice.id);
}

$("add-voice").onclick = () => {
  $("voice-form").reset();
  $("record").textContent = "Record instead";
  useClip(null);
  showMessage($("voice-error"), null);
  $("voice-dialog").showModal();
};
$("voice-file").onchange = () => useClip($("voice-file").files[0]);
$("record").onclick = reporting($("voice-error"), record);
$("voice-form").onsubmit = reporting($("voice-error"), save);
$("cancel-voice").onclick = () => $("voice-dialog").close();
$("voice-dialog").onclose = () => {
  recorder?.stop();
  $("voice-preview").pause();
};

preview.onplay = preview.onpause = () => ($("hear-voice").textContent = preview.paused ? "Hear" : "Pause");
$("hear-voice").onclick = reporting($("error"), async () => {
  if (!preview.paused) return preview.pause();
  URL.revokeObjectURL(preview.src);
  preview.src = URL.createObjectURL(await (await call(`${chosenPath()}/audio`)).blob());
  await preview.play();
});

$("delete-voice").onclick = reporting($("error"), async () => {
  if (!confirm(`Delete the voice “${$("voice").value}”?`)) return;
  await call(chosenPath(), { method: "DELETE" });
  await showVoices();
});
