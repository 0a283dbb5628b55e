// The text: it outlasts a reload, and whatever replaces it can be taken back.

import { $, bringIntoView, reporting } from "./dom.js";
import { recallDraft, rememberDraft } from "./memory.js";

const MOST_REPLACED = 10;
const LARGEST_FILE_BYTES = 1_000_000; // far over what one request may hold, and within what a browser keeps
const box = $("text");
let replaced = recallDraft("replaced") ?? [];

export function replaceText(text) {
  if (text !== box.value) setText(text, [box.value, ...replaced]);
  bringIntoView($("compose"));
}

/** Leaves the cursor after the tag. Unlike `setRangeText`, the command can be undone. */
export function insertTag(tag, at) {
  const before = /\S/.test(box.value[at - 1] ?? "") ? " " : "";
  const after = /\s/.test(box.value[at] ?? "") ? "" : " ";
  box.focus();
  box.setSelectionRange(at, at);
  document.execCommand("insertText", false, before + tag + after);
}

function setText(text, others) {
  const worthKeeping = (other) => other.trim() && other !== text && other !== box.defaultValue;
  box.value = text;
  box.dispatchEvent(new Event("input", { bubbles: true }));
  setReplaced([...new Set(others)].filter(worthKeeping).slice(0, MOST_REPLACED));
}

function setReplaced(texts) {
  rememberDraft("replaced", (replaced = texts));
  showReplaced();
}

function showReplaced() {
  $("replaced").hidden = !replaced.length;
  $("replaced-text").textContent = replaced[0]?.slice(0, 200) ?? "";
}

async function openFile(file) {
  $("text-file").value = "";
  if (file.size > LARGEST_FILE_BYTES) throw new Error(`${file.name} is too large. A text file may have up to 1 MB.`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  const marked = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()];
  let text;
  try {
    text = new TextDecoder(marked ?? "utf-8", { fatal: true }).decode(bytes);
  } catch {
    text = new TextDecoder("windows-1252").decode(bytes);
  }
  if (text.includes("\0") || text.startsWith("%PDF-")) throw new Error(`${file.name} is not a text file.`);
  if (!text.trim()) throw new Error(`${file.name} is empty.`);
  replaceText(text);
}

box.value = recallDraft("text") ?? box.value;
box.addEventListener("input", () => rememberDraft("text", box.value));
showReplaced();

// The text that makes way goes to the end of the line, so that pressing on reaches every one.
$("bring-back").onclick = () => setText(replaced[0], [...replaced, box.value]);
$("forget-replaced").onclick = () => setReplaced(replaced.slice(1));
$("open-text").onclick = () => $("text-file").click();
$("text-file").onchange = reporting(() => openFile($("text-file").files[0]));

// On the whole page: a file that is dropped beside the box would otherwise replace the page.
const takesDrop = (event) => event.dataTransfer.types.includes("Files") && !document.querySelector("dialog[open]");
document.ondragover = (event) => {
  if (!takesDrop(event)) return;
  event.preventDefault();
  $("compose").classList.add("dropping");
};
document.ondragleave = () => $("compose").classList.remove("dropping");
document.ondrop = (event) => {
  if (!takesDrop(event)) return;
  event.preventDefault();
  $("compose").classList.remove("dropping");
  reporting(openFile)(event.dataTransfer.files[0]);
};
