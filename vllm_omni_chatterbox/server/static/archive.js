// Takes, kept in this browser. One that is still arriving is kept chunk by chunk, so a closed tab loses none of it.

import { warnOfForgetting } from "./memory.js";
import { toWav } from "./wav.js";

const FORMAT_VERSION = 1;

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("chatterbox", FORMAT_VERSION);
  opening.onupgradeneeded = () => {
    opening.result.createObjectStore("takes", { keyPath: "id" });
    opening.result.createObjectStore("chunks");
  };
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

const chunksOf = (id) => IDBKeyRange.bound([id, 0], [id, Infinity]);

/** Ids sort by time. */
export const newTakeId = () => `${Date.now()}-${Math.random().toString(36).slice(2)}`;

/** A chunk has `pcm`, and the `sentences` that begin in it. The first brings its take along. */
export const keepChunk = (take, index, chunk) =>
  transact("readwrite", (takes, chunks) => {
    if (!index) takes.put(take);
    chunks.put(chunk, [take.id, index]);
  });

export const keepTake = (take) =>
  transact("readwrite", (takes, chunks) => {
    takes.put(take);
    chunks.delete(chunksOf(take.id));
  });

export const forgetTakes = (ids) =>
  transact("readwrite", (takes, chunks) => {
    for (const id of ids) {
      takes.delete(id);
      chunks.delete(chunksOf(id));
    }
  });

/** Oldest first. */
export async function keptTakes() {
  let found = [];
  await transact("readonly", (takes, chunks) => {
    takes.getAll().onsuccess = ({ target }) => {
      found = target.result;
      for (const take of found.filter(({ wav }) => !wav)) {
        chunks.getAll(chunksOf(take.id)).onsuccess = ({ target: { result: kept } }) => {
          take.wav = toWav(kept.map(({ pcm }) => pcm));
          take.sentences = kept.flatMap(({ sentences }) => sentences);
        };
      }
    };
  });
  return found.filter(({ wav }) => wav);
}

async function transact(mode, work) {
  try {
    const transaction = (await database).transaction(["takes", "chunks"], mode);
    work(transaction.objectStore("takes"), transaction.objectStore("chunks"));
    await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
  } catch {
    warnOfForgetting();
  }
}
