/** The dialog in which a case is signed off or reopened. */

import { counted, input, one } from "./dom.js";
import { readerName } from "./stored-case.js";

/**
 * @param {import("./stored-case.js").StoredCase} stored
 * @returns {Promise<boolean>} whether the reader went ahead
 */
export function askForSignature(stored) {
  const { signOff, measurements, statement } = stored.standing;
  const dialog = /** @type {HTMLDialogElement} */ (one("#signing"));
  const verb = signOff ? "Reopen" : "Sign off";
  const tracts = measurements.tracts === null ? "" : ` in ${counted(measurements.tracts, "portal tract")}`;
  one("#signing h2").textContent = `${verb} ${stored.whole.slide.name}`;
  one("#signing .primary").textContent = verb;
  one("#signing-text").textContent = signOff
    ? `This withdraws the signature of ${signOff.who}. The case keeps a record of both.`
    : `${counted(measurements.ducts, "duct")}${tracts}. ${statement} No later segmentation will change these figures.`;
  input("#reader").value = readerName();
  one("#cancel-signing").onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      if (dialog.returnValue) localStorage.setItem("reader", input("#reader").value.trim());
      resolve(Boolean(dialog.returnValue));
    };
  });
}
