/** Drawing the outlines over the slide. */

import { DUCT, isCounted, isSite, isTract, kindOf } from "./classes.js";
import { overlap, pathOf } from "./shapes.js";

// Coarser than this many µm to a pixel, tubes are too small to be named.
const NAMED_UM_PER_PIXEL = 1.2;
const MAX_NAMES = 80;

const style = getComputedStyle(document.documentElement);
/** @type {Map<string, string>} */
const colours = new Map();
/** @param {string} name */
function colour(name) {
  if (!colours.has(name)) colours.set(name, style.getPropertyValue(`--${name}`));
  return colours.get(name) ?? "";
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Box} view
 * @param {number} pixel how many pixels of the slide one of the screen spans
 * @param {import("./scene.js").Scene} scene
 */
export function drawScene(context, view, pixel, scene) {
  /** @type {(path: Path2D, stroke: string, width: number, dashes?: number[]) => void} */
  const line = (path, stroke, width, dashes = []) => {
    context.strokeStyle = stroke;
    context.lineWidth = width * pixel;
    context.setLineDash(dashes.map((dash) => dash * pixel));
    context.stroke(path);
  };
  context.lineJoin = "round";
  if (scene.collagen) {
    context.fillStyle = "#00e5ff77";
    context.fill(scene.collagen, "evenodd");
  }
  if (scene.stroke.length) line(strokeOf(scene.stroke), "#fff", 2.5);
  if (!scene.showsOutlines) return;

  const { whole, standing, objects } = scene.stored;
  context.fillStyle = "#ffffffb0";
  for (const piece of whole.pieces) {
    if (piece.section !== standing.measurements.section) context.fill(pathOf(piece.rings), "evenodd");
  }
  for (const rings of whole.doubtful) line(pathOf(rings), colour("doubtful"), 1.5, [5, 3]);

  const isClose = pixel * whole.slide.mpp < NAMED_UM_PER_PIXEL;
  const visible = [...objects.values()].filter(
    (each) => overlap(each.box, view) && (isClose || isCounted(each) || isTract(each)),
  );
  for (const object of visible) {
    const isChosen = scene.selected.includes(object.name);
    const isStrong = isChosen || object === scene.hovered || object === scene.current;
    const width = isStrong ? 3 : 2;
    const dashes = isCounted(object) ? [] : [2, 4];
    if (isClose && !dashes.length) line(object.path, "#00000066", width + 1.5);
    if (isChosen) line(object.path, "#fff", width + 4);
    line(object.path, colour(object.done && object.answer === "none" ? "none" : kindOf(object).colour), width, dashes);
  }
  const named = visible.filter((each) =>
    isClose ? isCounted(each) || each === scene.hovered : isSite(each) && isCounted(each),
  );
  if (named.length <= MAX_NAMES) for (const object of named) drawName(context, object, pixel, object === scene.hovered);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {SlideObject} object
 * @param {number} pixel
 * @param {boolean} isHovered
 */
function drawName(context, object, pixel, isHovered) {
  const { short } = kindOf(object);
  const size = (isHovered || object.label === DUCT) && object.widthUm ? ` ${Math.round(object.widthUm)} µm` : "";
  const text = isSite(object) ? `${object.name}${object.done && isTract(object) ? " ✓" : ""}` : short + size;
  context.save();
  context.translate(object.box.x + object.box.width / 2, object.box.y);
  context.scale(pixel, pixel);
  context.font = "600 11px system-ui, sans-serif";
  const width = context.measureText(text).width + 10;
  context.fillStyle = "#101b27cc";
  context.beginPath();
  context.roundRect(-width / 2, -20, width, 16, 4);
  context.fill();
  context.fillStyle = colour(kindOf(object).colour);
  context.textAlign = "center";
  context.fillText(text, 0, -8);
  context.restore();
}

/** @param {Position[]} points */
function strokeOf(points) {
  const path = new Path2D();
  for (const [x, y] of points) path.lineTo(x, y);
  return path;
}
