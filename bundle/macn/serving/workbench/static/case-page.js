/** The page of one case: it joins the scene to the viewer, the panels and the reader's input. */

import { CLASSES } from "./classes.js";
import { COMMANDS, click, endStroke, KEYS, useClass } from "./commands.js";
import { element, input, one, say } from "./dom.js";
import { showGallery } from "./gallery.js";
import { drawScene } from "./overlay.js";
import { showPanels } from "./panels.js";
import { Scene } from "./scene.js";
import { address } from "./server.js";
import { StoredCase } from "./stored-case.js";
import { Viewer } from "./viewer.js";

const REFRESH_MS = 3000;

one("#classes").append(
  ...CLASSES.map(({ short, colour }, index) => {
    const attributes = {
      type: "button",
      "data-class": String(index),
      title: `Add a ${short.toLowerCase()}, or make the selection one`,
    };
    return element(
      "button",
      attributes,
      element("i", { style: `--c: var(--${colour})` }),
      `${short} `,
      element("kbd", {}, String(index + 1)),
    );
  }),
);

/**
 * @param {{case: string, second: boolean}} query
 * @returns {Promise<() => Promise<void>>} what closes the page again
 */
export async function openCase(query) {
  const stored = await StoredCase.open(query);
  one("#case").hidden = false;
  one("#report").setAttribute("href", address("report", { case: query.case }));
  one("#report").hidden = query.second;
  document.title = `${stored.whole.slide.name} · MACN`;
  const viewer = new Viewer(stored.whole.slide, query);
  const scene = new Scene(stored, viewer);
  await viewer.opened;

  const render = () => {
    scene.selected = scene.selected.filter((name) => stored.objects.has(name));
    showPanels(scene);
    showGallery(scene);
    viewer.draw();
  };
  viewer.onDraw = (context, view, pixel) => drawScene(context, view, pixel, scene);
  stored.onChange = render;
  /** @param {() => unknown} command */
  const run = async (command) => {
    try {
      const running = command();
      render();
      await running;
    } catch (error) {
      say(error);
    }
    if (!listening.signal.aborted) render();
  };

  const listening = new AbortController();
  listenToPointer(scene, run, listening.signal);
  listenToControls(scene, run, listening.signal);
  const refresh = () => stored.refresh().catch(() => {});
  const timer = setInterval(refresh, REFRESH_MS);
  addEventListener("focus", refresh, { signal: listening.signal });
  addEventListener("beforeunload", (event) => stored.waiting.length && event.preventDefault(), {
    signal: listening.signal,
  });
  run(() => scene.goTo(undefined));

  return async () => {
    await stored.lastSent;
    clearInterval(timer);
    listening.abort();
    stored.onChange = () => {};
    viewer.close();
    one("#case").hidden = true;
  };
}

/**
 * @param {Scene} scene
 * @param {(command: () => unknown) => void} run
 * @param {AbortSignal} signal
 */
function listenToPointer(scene, run, signal) {
  const { viewer } = scene;
  const isStroking = () => scene.tool === "draw" || scene.tool === "split";
  /** @param {{originalEvent: Event}} event */
  const placeOf = (event) => viewer.positionOf(/** @type {MouseEvent} */ (event.originalEvent));
  viewer.seadragon.addHandler("canvas-press", (event) => {
    scene.stroke = isStroking() ? [placeOf(event)] : [];
  });
  viewer.seadragon.addHandler("canvas-drag", (event) => {
    if (!isStroking()) return;
    event.preventDefaultAction = true;
    scene.stroke.push(placeOf(event));
    viewer.draw();
  });
  viewer.seadragon.addHandler("canvas-release", () => isStroking() && run(() => endStroke(scene)));
  viewer.seadragon.addHandler("canvas-click", (event) => {
    if (event.quick && !isStroking()) run(() => click(scene, placeOf(event), event.shift));
  });
  /** @param {PointerEvent | null} event */
  const pointAt = (event) => {
    scene.pointer = event;
    const hovered = scene.pointedAt && !event?.buttons ? scene.objectAt(scene.pointedAt) : undefined;
    if (hovered === scene.hovered) return;
    scene.hovered = hovered;
    viewer.draw();
  };
  viewer.seadragon.canvas.addEventListener("pointermove", pointAt, { signal });
  viewer.seadragon.canvas.addEventListener("pointerleave", () => pointAt(null), { signal });
}

/**
 * @param {Scene} scene
 * @param {(command: () => unknown) => void} run
 * @param {AbortSignal} signal
 */
function listenToControls(scene, run, signal) {
  /** @param {KeyboardEvent} event */
  const onKey = (event) => {
    if (document.querySelector("dialog[open]") || event.altKey) return;
    const key = event.key.toLowerCase();
    const withControl = { z: event.shiftKey ? "redo" : "undo", y: "redo" }[key];
    const command = event.ctrlKey || event.metaKey ? withControl : KEYS[key];
    // By its place on the keyboard, as some layouts have the digits under Shift.
    const digit = event.ctrlKey || event.metaKey ? 0 : Number(/^(?:Digit|Numpad)([1-5])$/.exec(event.code)?.[1] ?? 0);
    if (!command && !digit) return;
    event.preventDefault();
    // A key that is held down must not run through the tracts.
    if (event.repeat && !key.startsWith("arrow")) return;
    run(() => (digit || !command ? useClass(scene, digit - 1, scene.pointedAt) : COMMANDS[command](scene)));
  };
  /** @param {MouseEvent} event */
  const onClick = (event) => {
    const control = /** @type {HTMLElement} */ (event.target).closest(
      "[data-do], [data-class], #stops li, #gallery li",
    );
    if (!(control instanceof HTMLElement)) return;
    control.blur();
    const { do: command, class: index, name } = control.dataset;
    if (command) run(() => COMMANDS[command](scene));
    else if (index) run(() => useClass(scene, Number(index), null));
    else run(() => scene.goTo(name));
  };
  const onSection = async () => {
    input("#section").blur();
    await scene.stored.send({ kind: "use_section", section: Number(input("#section").value) });
    scene.goTo(undefined);
  };
  const onFile = async () => {
    const [file] = input("#file").files ?? [];
    input("#file").value = "";
    if (file) await scene.stored.importLabels(file);
  };
  addEventListener("keydown", onKey, { signal });
  one("#case").addEventListener("click", onClick, { signal });
  // The list is drawn anew after each command, so the choice is read before that.
  one("#section").addEventListener("change", () => run(onSection), { signal });
  one("#file").addEventListener("change", () => run(onFile), { signal });
}
