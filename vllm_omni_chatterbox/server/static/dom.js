// Text from a person or the server only ever goes in through textContent.

export const $ = (id) => document.getElementById(id);

export const fromTemplate = (id) => $(id).content.firstElementChild.cloneNode(true);

export const create = (tag, properties) => Object.assign(document.createElement(tag), properties);

export const bringIntoView = (element) => element.scrollIntoView({ block: "nearest" });

export function showMessage(element, message) {
  element.textContent = message ?? "";
  element.hidden = !message;
}

export function showError(message, element = $("error")) {
  showMessage(element, message);
  bringIntoView(element);
}

/** Wraps an event handler, so that its failure shows in `element`. */
export function reporting(action, element = $("error")) {
  return async (...args) => {
    showMessage(element, null);
    try {
      await action(...args);
    } catch (error) {
      if (error.name !== "AbortError") showError(error.message, element);
    }
  };
}

/** Wraps a click handler, so that a double click counts once. */
export const singleClick = (action) => (event) => (event.detail > 1 ? undefined : action(event));
