/** Starting a fine-tuning, and following it. */

import { counted, fillTable, one, say } from "./dom.js";
import { call } from "./server.js";

const POLL_MS = 1000;
let timer = 0;

one("#start-learning").onclick = () => call("learning", {}).then(show, say);

export async function showLearning() {
  show(await call("learning"));
}

/** @param {Lesson} lesson */
function show({ state, seconds, line = "", outcome }) {
  const isRunning = state === "running";
  one("#start-learning").toggleAttribute("disabled", isRunning);
  one("#learn-line").textContent = outcome ? verdictOf(outcome) : isRunning ? `${clock(seconds)} · ${line}` : line;
  one("#learn-line").className = state === "failed" ? "bad" : "";
  one("#learn-progress").hidden = !isRunning;
  const done = /(\d+)%$/.exec(line)?.[1];
  if (done) one("#learn-progress").setAttribute("value", done);
  else one("#learn-progress").removeAttribute("value");
  const scores = Object.entries(outcome?.classes ?? {});
  fillTable(
    "#learn-scores",
    ["F1 on held-out tissue", "Before", "After"],
    scores.map(([name, { before, after }]) => [name, before?.toFixed(2), after?.toFixed(2)]),
  );
  clearTimeout(timer);
  if (isRunning) timer = setTimeout(() => showLearning().catch(say), POLL_MS);
}

/** @param {NonNullable<Lesson["outcome"]>} outcome */
function verdictOf({ served, objection, validation_ducts: ducts }) {
  const verdict = served
    ? "The new model is better. The cases that are not signed off have been done again with it."
    : `The old model stays, as ${objection}. Sign off more cases, and try again.`;
  return `${verdict} The held-out tissue has ${counted(ducts, "duct")}.`;
}

/** @param {number} seconds */
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
