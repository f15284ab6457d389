// Modal dialogs, which return the focus to the control that opened them.
import { DaemonUnavailableError } from "client";
import { createButton, createHtml, createNote, rememberFocus, replaceContent } from "dom";
import { formatSentence } from "format";

/** Show the nodes from `createContent(close)`. Resolve to the argument of `close`, or to "cancelled". */
export function showDialog(title, createContent) {
  const restoreFocus = rememberFocus();
  let outcome = "cancelled";
  const dialog = createHtml("dialog", { "aria-label": title }, createHtml("h2", {}, title), createContent((value = outcome) => {
    outcome = value;
    dialog.close();
  }));
  document.querySelector("main").append(dialog);
  dialog.showModal();
  dialog.querySelector("input")?.select();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    restoreFocus();
    resolve(outcome);
  }));
}

/**
 * Show a dialog that passes a name to `onSubmit` and stays open while that rejects. `fields` are further inputs.
 * Resolve to "named", "cancelled", or the text of one of `extraButtons`.
 */
export function promptForName({ title, paragraphs, submitText = "Name", value = "", suggestions = [], fields = [], extraButtons = [] }, onSubmit) {
  const input = createHtml("input", { "aria-label": "Name", list: "names", autocomplete: "off", autocapitalize: "none", required: "", autofocus: "", value });
  const errorText = createHtml("p", { class: "alarm", role: "alert" });
  const submitButton = createHtml("button", { class: "primary" }, submitText);
  return showDialog(title, (close) => {
    const form = createHtml("form", { class: "row" }, input, fields, submitButton,
      extraButtons.map((text) => createButton(text, () => close(text))), createButton("Cancel", () => close()));
    form.onsubmit = async (event) => {
      event.preventDefault();
      submitButton.disabled = true;
      try {
        await onSubmit(input.value);
        close("named");
      } catch (error) {
        replaceContent(errorText, error instanceof DaemonUnavailableError ? `${error.message} The name may not have been stored.` : formatSentence(error.message));
        submitButton.disabled = false;
        input.focus();
      }
    };
    return [paragraphs.filter(Boolean).map(createNote), form, errorText,
      createHtml("datalist", { id: "names" }, suggestions.map((name) => createHtml("option", { value: name })))];
  });
}
