/** The header, the list and the bars around the slide. */

import { CLASSES, DUCT, isTract, kindOf } from "./classes.js";
import { all, capitalised, counted, element, one } from "./dom.js";

/** @typedef {import("./scene.js").Scene} Scene */

// The list shows this many stops on either side of the current one.
const LISTED_AROUND = 60;

/** @param {Scene} scene */
export function showPanels(scene) {
  /** @type {Map<string | null, SlideObject[]>} */
  const members = new Map();
  for (const object of scene.stored.objects.values()) {
    if (!members.has(object.tract)) members.set(object.tract, []);
    members.get(object.tract)?.push(object);
  }
  showHeader(scene);
  showFigures(scene);
  showStops(scene, members);
  showCurrent(scene, members.get(scene.currentName ?? "") ?? []);
  showTools(scene);
}

/** @param {string} command */
const button = (command) => /** @type {HTMLButtonElement} */ (one(`#case [data-do="${command}"]`));

/** @param {Scene} scene */
function showHeader({ stored }) {
  const { signOff, measurements } = stored.standing;
  const state = signOff
    ? `Signed off by ${signOff.who}, ${signOff.when.slice(0, 10)}`
    : capitalised(measurements.review);
  one("#case-name").textContent = stored.whole.slide.name;
  one("#case-state").textContent = stored.query.second ? `Second reading: ${state}` : state;
  one("#case-state").className = `badge ${signOff ? "good" : "plain"}`;
  const waiting = `No connection: ${counted(stored.waiting.length, "change")} waiting. Run macn review again.`;
  one("#saved").textContent = stored.isCutOff ? waiting : stored.waiting.length ? "Saving…" : "Saved";
  one("#saved").classList.toggle("trouble", stored.isCutOff);
  one("#sign").textContent = signOff ? "Reopen" : "Sign off";
  one("#case").classList.toggle("signed", Boolean(signOff));
  button("undo").disabled = Boolean(signOff) || !stored.history.done.length;
  button("redo").disabled = Boolean(signOff) || !stored.history.undone.length;
}

/** @param {Scene} scene */
function showFigures(scene) {
  const { standing, whole } = scene.stored;
  const {
    ducts,
    tracts,
    tracts_with_duct: withDuct,
    tracts_without_duct: without,
    section,
    sections,
  } = standing.measurements;
  one("#count-ducts").textContent = String(ducts);
  one("#count-tracts").textContent = String(tracts ?? "–");
  one("#count-with-duct").textContent = withDuct === null ? "–" : `${withDuct}/${withDuct + (without ?? 0)}`;
  one("#statement").textContent = `${standing.statement} ${standing.adequacy ?? ""}`;
  one("#notices").hidden = !whole.notices.length;
  one("#notices summary").textContent = counted(whole.notices.length, "notice");
  one("#notices ul").replaceChildren(...whole.notices.map((notice) => element("li", {}, notice)));

  const choice = /** @type {HTMLSelectElement} */ (one("#section"));
  const numbers = Array.from({ length: sections }, (_, index) => String(index + 1));
  if (choice.length !== sections)
    choice.replaceChildren(...numbers.map((n) => new Option(`Count section ${n} of ${sections}`, n)));
  choice.value = String(section);
  choice.hidden = sections < 2;

  const [total, done] = [scene.stops.length, scene.stops.length - scene.open.length];
  one("#progress-text").textContent = `${done} of ${total} reviewed`;
  Object.assign(one("#progress"), { max: total || 1, value: done });
}

/**
 * @param {Scene} scene
 * @param {Map<string | null, SlideObject[]>} members
 */
function showStops(scene, members) {
  const open = new Set(scene.open);
  const middle = Math.max(scene.stops.indexOf(scene.currentName ?? ""), LISTED_AROUND);
  const rows = scene.stops.slice(middle - LISTED_AROUND, middle + LISTED_AROUND).map((name) => {
    const stop = /** @type {SlideObject} */ (scene.stored.objects.get(name));
    const state = [open.has(name) ? "" : "done", name === scene.currentName ? "current" : ""].join(" ");
    const [text, tone] = verdictOf(stop, members.get(name) ?? []);
    const cut = element("span", { class: "soft" }, stop.cut ? "cut" : "");
    return element(
      "li",
      { "data-name": name, class: state },
      element("b", {}, name),
      cut,
      element("span", { class: tone }, text),
    );
  });
  const list = one("#stops");
  const wasCurrent = list.querySelector(".current")?.getAttribute("data-name");
  list.replaceChildren(...rows);
  if (wasCurrent !== scene.currentName) list.querySelector(".current")?.scrollIntoView({ block: "nearest" });
}

/**
 * @param {SlideObject} stop
 * @param {SlideObject[]} members
 */
function verdictOf(stop, members) {
  if (!isTract(stop)) return [`Duct, ${Math.round(stop.widthUm ?? 0)} µm`, ""];
  if (stop.doubtful) return ["Possible tract", "soft"];
  const ducts = members.filter((member) => member.label === DUCT).length;
  if (ducts) return [counted(ducts, "duct"), ""];
  if (!stop.done) return ["No duct found", "warn"];
  return stop.answer === "none" ? ["No duct", "bad"] : ["Can't tell", "soft"];
}

/**
 * @param {Scene} scene
 * @param {SlideObject[]} members
 */
function showCurrent(scene, members) {
  const { current, fields, field } = scene;
  const isSigned = Boolean(scene.stored.standing.signOff);
  const isATract = Boolean(current && isTract(current));
  const contents = CLASSES.map(({ label, short }) => {
    const count = members.filter((member) => member.label === label).length;
    return count || label === DUCT
      ? counted(count, short.toLowerCase(), label === "Artery" ? "arteries" : undefined)
      : "";
  });
  const facts = isATract ? [current?.cut ? "Cut by the edge" : "Complete", ...contents] : [];
  const part = fields.length > 1 ? `field ${field + 1} of ${fields.length}` : "";
  const [title, advice] = adviceFor(scene);
  one("#current b").textContent = current ? `${kindOf(current).short} ${current.name}` : title;
  one("#current span").textContent = current ? [...facts, part].filter(Boolean).join(" · ") : advice;
  one("#case").dataset.current = current?.name ?? "";

  const confirm =
    field + 1 < fields.length ? "Next field" : current?.done && current.answer !== "indeterminate" ? "Next" : "Confirm";
  one('[data-do="confirm"] span').textContent = current ? confirm : scene.open.length ? "Start" : "Sign off";
  one('[data-do="reject"] span').textContent = scene.gallery.length
    ? "None of these is a tract"
    : isATract
      ? "Not a tract"
      : "Not a duct";
  one('[data-do="cut"] span').textContent = current?.cut ? "It is complete" : "It is cut";
  button("confirm").hidden = isSigned || scene.gallery.length > 0;
  button("reject").hidden = isSigned || !(current || scene.gallery.length);
  button("reject").classList.toggle("primary", scene.gallery.length > 0);
  button("reject").classList.toggle("push", !isATract);
  button("cut").hidden = button("unsure").hidden = isSigned || !isATract;
}

/**
 * What to say when no single tract is shown.
 * @param {Scene} scene
 */
function adviceFor(scene) {
  if (scene.stored.standing.signOff) return ["Signed off", "Reopen the case to change it."];
  if (scene.gallery.length)
    return ["Possible tracts", "No duct or artery was found in these. Click each that may be a tract."];
  if (scene.open.length) return ["Overview", "Click a tract, or press Space to go through them in order."];
  return ["All reviewed", "Look over the core for missed tracts: point at one and press 4. Then sign off."];
}

/** @param {Scene} scene */
function showTools(scene) {
  const { tool, selected, stored } = scene;
  const name = kindOf(scene).short.toLowerCase();
  const pressed = {
    draw: tool === "draw",
    split: tool === "split",
    outlines: scene.showsOutlines,
    collagen: scene.collagen,
  };
  for (const [command, isOn] of Object.entries(pressed)) button(command).ariaPressed = String(Boolean(isOn));
  all("#classes button").forEach((each, index) => {
    each.ariaPressed = String(
      CLASSES[index].label === scene.label && (tool === "add" || (tool === "draw" && !selected.length)),
    );
  });
  button("collagen").hidden = !stored.whole.hasCollagen;
  button("merge").disabled = selected.length < 2;
  button("delete").disabled = !selected.length;
  one("#slide").dataset.tool = tool;
  one("#hint").textContent = {
    add: `Click in the ${name}.`,
    draw: selected.length
      ? `Draw the new outline of ${selected[0]}.`
      : `Draw round the ${name}. 1 to 5 choose its class.`,
    split: "Draw a line right across the outline.",
    select: stored.waiting.some((action) => action.kind === "click") ? "Outlining…" : "",
  }[tool];
}
