// Text from a person or the server only ever goes in through textContent.

export const $ = (id) => document.getElementById(id);

export const fromTemplate = (id) => $(id).content.firstElementChild.cloneNode(true);

export function showMessage(element, message) {
  element.textContent = message ?? "";
  element.hidden = !message;
}

/** Wraps an event handler, so that its failure shows in `element`. */
export function reporting(element, action) {
  return async (...args) => {
    showMessage(element, null);
    try {
      await action(...args);
    } catch (error) {
      if (error.name !== "AbortError") showMessage(element, error.message);
    }
  };
}
