// Text from a person or the server only ever goes in through textContent.

export const $ = (id) => document.getElementById(id);

export const fromTemplate = (id) => $(id).content.firstElementChild.cloneNode(true);

export const create = (tag, properties) => Object.assign(document.createElement(tag), properties);

export const bringIntoView = (element) => element.scrollIntoView({ block: "nearest" });

export function showMessage(element, message) {
  element.textContent = message ?? "";
  element.hidden = !message;
}

/** An error in what was entered. `param` is the request's field, as in the API's errors. */
export const mistake = (param, message) => Object.assign(new Error(message), { param });

/** Wraps an event handler, so that its failure shows in `element`. */
export function reporting(action, element = $("error")) {
  return async (...args) => {
    showMessage(element, null);
    try {
      await action(...args);
    } catch (error) {
      if (error.name === "AbortError") return;
      showMessage(element, error.message);
      element.dataset.param = error.param ?? "";
      bringIntoView(element);
    }
  };
}

/** If the focused element has been removed, hidden or disabled, the first of `heirs` that can take the focus does. */
export function rescueFocus(...heirs) {
  const isUsable = (element) => element !== document.body && element?.checkVisibility() && !element.disabled;
  if (!isUsable(document.activeElement)) heirs.find(isUsable)?.focus({ preventScroll: true });
}

/** `button` is disabled and shows `label` until `work` has ended. */
export async function whileBusy(button, label, work) {
  button.dataset.label ??= button.textContent;
  Object.assign(button, { disabled: true, ariaBusy: true, textContent: label });
  try {
    return await work();
  } finally {
    Object.assign(button, { disabled: false, ariaBusy: false, textContent: button.dataset.label });
    rescueFocus(button);
  }
}

/** Wraps a click handler, so that a double click counts once. */
export const singleClick = (action) => (event) => (event.detail > 1 ? undefined : action(event));
