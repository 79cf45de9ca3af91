/** What the keys, the buttons and the pointer do to a case. */

import { CLASSES, isSite, isTract, TRACT } from "./classes.js";
import { input, one, say } from "./dom.js";
import { isGalleryLoaded } from "./gallery.js";
import { address, call } from "./server.js";
import { holds, pathOf } from "./shapes.js";
import { askForSignature } from "./signing.js";

/** @typedef {import("./scene.js").Scene} Scene */

/** @type {Record<string, string>} */
export const KEYS = {
  " ": "confirm",
  enter: "confirm",
  n: "reject",
  u: "unsure",
  e: "cut",
  arrowleft: "previous",
  arrowright: "next",
  x: "delete",
  delete: "delete",
  backspace: "delete",
  d: "draw",
  s: "split",
  m: "merge",
  o: "outlines",
  c: "collagen",
  f: "fit",
  escape: "cancel",
  "?": "help",
};

/** @type {Record<string, (scene: Scene) => unknown>} */
export const COMMANDS = {
  confirm(scene) {
    if (scene.gallery.length) return;
    if (!scene.current) return scene.open.length ? scene.goOn() : COMMANDS.sign(scene);
    if (scene.field + 1 < scene.fields.length) return scene.showField(scene.field + 1);
    const isSettled = scene.stored.standing.signOff || (scene.current.done && scene.current.answer !== "indeterminate");
    return isSettled ? scene.goOn() : answer(scene, "confirm");
  },
  reject: (scene) => answer(scene, "delete"),
  unsure: (scene) => scene.current && isTract(scene.current) && answer(scene, "cannot_tell"),
  cut: (scene) =>
    scene.current && isTract(scene.current) && scene.stored.send({ kind: "toggle_cut", names: [scene.current.name] }),
  previous: (scene) => scene.step(-1),
  next: (scene) => scene.step(1),
  delete(scene) {
    // Pointing into a tract is no wish to delete it.
    const pointed = scene.pointedAt && scene.objectAt(scene.pointedAt, (object) => !isTract(object));
    const names = scene.selected.length ? scene.selected : pointed ? [pointed.name] : [];
    return names.length ? change(scene, { kind: "delete", names }) : say("Point at an outline, or click it, first.");
  },
  merge: (scene) => change(scene, { kind: "merge", names: scene.selected }),
  draw: (scene) => toggleTool(scene, "draw"),
  split: (scene) => toggleTool(scene, "split"),
  cancel(scene) {
    Object.assign(scene, { tool: "select", selected: [], stroke: [], gallery: [] });
  },
  outlines(scene) {
    scene.showsOutlines = !scene.showsOutlines;
  },
  async collagen(scene) {
    if (!scene.stored.whole.hasCollagen) return;
    scene.collagen = scene.collagen ? null : pathOf(await call(address("collagen", scene.stored.query)));
  },
  fit: (scene) => scene.showSection(false),
  undo: async (scene) => goToPlaceOf(scene, await scene.stored.undo()),
  redo: async (scene) => goToPlaceOf(scene, await scene.stored.redo()),
  import: () => input("#file").click(),
  help: () => /** @type {HTMLDialogElement} */ (one("#help")).showModal(),
  async sign(scene) {
    const { stored } = scene;
    await stored.lastSent;
    if (!stored.standing.signOff && scene.open.length) {
      say(`It can be signed off when all is reviewed. There are ${scene.open.length} to go.`);
      return scene.goOn();
    }
    if (await askForSignature(stored)) await stored.send({ kind: stored.standing.signOff ? "reopen" : "sign_off" });
  },
};

/**
 * A class's key or button. It acts on the selection, else on the place that is pointed at, else on the next click.
 * @param {Scene} scene
 * @param {number} index
 * @param {Position | null} point
 */
export function useClass(scene, index, point) {
  const { label } = CLASSES[index];
  const isArmed = scene.tool === "add" && scene.label === label;
  scene.label = label;
  if (scene.tool === "draw") return;
  const ofItsSize = scene.selected.filter(
    (name) => isSite(scene.stored.objects.get(name) ?? { label }) === isSite({ label }),
  );
  if (ofItsSize.length) return change(scene, { kind: "set_class", names: ofItsSize, label });
  if (point) return addAt(scene, point);
  scene.tool = isArmed ? "select" : "add";
}

/**
 * @param {Scene} scene
 * @param {Position} point
 * @param {boolean} keepsSelection
 */
export function click(scene, point, keepsSelection) {
  if (scene.tool === "add") return addAt(scene, point);
  const isFarOut = scene.viewer.view.width > 3 * scene.viewer.largestField[0];
  // From far out a duct is too small to be seen, so a click means the tract around it.
  const object = (isFarOut && scene.objectAt(point, isSite)) || scene.objectAt(point);
  const stop = object?.tract ?? object?.name ?? "";
  if (!keepsSelection && scene.stops.includes(stop) && isFarOut) return scene.goTo(stop);
  const others = keepsSelection ? scene.selected.filter((name) => name !== object?.name) : [];
  scene.selected = object && !scene.selected.includes(object.name) ? [...others, object.name] : others;
}

/** The end of a stroke with the tool for drawing or for splitting. @param {Scene} scene */
export function endStroke(scene) {
  const { stroke: points, tool, selected } = scene;
  scene.stroke = [];
  if (points.length < 3) return;
  if (tool === "draw") return change(scene, { kind: "draw", names: selected.slice(0, 1), label: scene.label, points });
  const [start, end] = [points[0], points[points.length - 1]];
  /** @param {SlideObject} object */
  const isCrossed = (object) => !holds(object, start) && !holds(object, end);
  const name = selected[0] ?? points.map((point) => scene.objectAt(point, isCrossed)).find(Boolean)?.name;
  return name ? change(scene, { kind: "split", names: [name], points }) : say("Draw the line right across an outline.");
}

/**
 * @param {Scene} scene
 * @param {Position} point
 */
async function addAt(scene, point) {
  const { label, stored } = scene;
  const under = scene.objectAt(point, (object) => isSite(object) === isSite({ label }));
  const before = new Set(scene.stops);
  await change(
    scene,
    under ? { kind: "set_class", names: [under.name], label } : { kind: "click", label, points: [point] },
  );
  const added = scene.stops.find((name) => !before.has(name));
  if (label === TRACT && added && !stored.waiting.length && !scene.current) scene.goTo(added);
}

/**
 * @param {Scene} scene
 * @param {Action} action
 */
async function change(scene, action) {
  Object.assign(scene, { tool: "select", selected: [] });
  await scene.stored.send(action);
  const isGone = scene.currentName && !scene.stops.includes(scene.currentName);
  const survivor = action.names?.find((name) => scene.stops.includes(name));
  if (isGone && survivor) scene.goTo(survivor);
  else if (isGone) scene.goOn();
}

/**
 * Answer for the current stop or for the gallery, and go on without waiting for the server.
 * @param {Scene} scene
 * @param {string} kind
 */
async function answer(scene, kind) {
  const names = scene.current ? [scene.current.name] : scene.gallery;
  if (!names.length || !isGalleryLoaded()) return;
  const sent = scene.stored.send({ kind, names });
  scene.goOn();
  scene.stored.onChange();
  if (!(await sent)) scene.goTo(names.find((name) => scene.stops.includes(name)));
}

/**
 * @param {Scene} scene
 * @param {"draw" | "split"} tool
 */
function toggleTool(scene, tool) {
  scene.tool = scene.tool === tool ? "select" : tool;
}

/**
 * @param {Scene} scene
 * @param {Action | undefined} action
 */
function goToPlaceOf(scene, action) {
  const object = scene.stored.objects.get(action?.names?.[0] ?? "");
  const stop = object?.tract ?? object?.name;
  if (stop && stop !== scene.currentName && scene.stops.includes(stop)) scene.goTo(stop);
}
