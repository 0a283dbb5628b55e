// A take's sentences, with the spoken one lit, and within it the spoken word where there are timings.

import { create } from "./dom.js";

export class Transcript {
  #box;
  #take;
  #elements = [];
  #lit = {};

  /** The take's `sentences` and `words` may still grow. */
  constructor(box, take) {
    [this.#box, this.#take] = [box, take];
    box.replaceChildren();
  }

  /** `position` is in seconds; null lights nothing. */
  light(position) {
    const { sentences } = this.#take;
    for (const { text } of sentences.slice(this.#elements.length)) {
      this.#elements.push(create("span", { textContent: text }));
      this.#box.append(this.#elements.at(-1), " ");
    }
    const index = position === null ? -1 : sentences.findLastIndex(({ start }) => start <= position);
    const [element, word] = [this.#elements[index], index < 0 ? null : this.#wordAt(index, position)];
    if (element === this.#lit.element && word?.from === this.#lit.from) return;

    if (this.#lit.element) Object.assign(this.#lit.element, { ariaCurrent: null, textContent: this.#lit.text });
    const text = sentences[index]?.text;
    this.#lit = { element, text, from: word?.from };
    if (!element) return;
    element.ariaCurrent = "true";
    const mark = word && create("mark", { textContent: text.slice(word.from, word.to) });
    if (mark) element.replaceChildren(text.slice(0, word.from), mark, text.slice(word.to));
    this.#box.scrollTop = (mark ?? element).offsetTop - this.#box.clientHeight / 3;
  }

  /** Where in its sentence the latest word to have begun is written. */
  #wordAt(index, position) {
    const { sentences, words } = this.#take;
    const [{ text, start: opening }, closing] = [sentences[index], sentences[index + 1]?.start ?? Infinity];
    let place = null;
    for (const { word, start, end } of words) {
      const middle = (start + end) / 2; // its edges may be rounded into a neighbouring sentence
      if (start > position || middle >= closing) break;
      const from = middle < opening ? -1 : text.indexOf(word, place?.to ?? 0);
      if (from >= 0) place = { from, to: from + word.length };
    }
    return place;
  }
}
