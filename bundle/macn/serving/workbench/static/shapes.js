/** Outlines in level-0 pixels. */

const probe = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
const SAMPLES_ACROSS = 12;

/** @param {Rings} rings */
export function pathOf(rings) {
  const path = new Path2D();
  for (const ring of rings) {
    path.moveTo(ring[0], ring[1]);
    for (let index = 2; index < ring.length; index += 2) path.lineTo(ring[index], ring[index + 1]);
    path.lineTo(ring[0], ring[1]);
  }
  return path;
}

/**
 * @param {Rings} rings
 * @returns {Box}
 */
export function boxOf(rings) {
  let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const ring of rings) {
    for (let index = 0; index < ring.length; index += 2) {
      [left, right] = [Math.min(left, ring[index]), Math.max(right, ring[index])];
      [top, bottom] = [Math.min(top, ring[index + 1]), Math.max(bottom, ring[index + 1])];
    }
  }
  return { x: left, y: top, width: right - left, height: bottom - top };
}

/**
 * @param {Box} first
 * @param {Box} second
 */
export function overlap(first, second) {
  const apartInX = first.x > second.x + second.width || second.x > first.x + first.width;
  return !apartInX && first.y <= second.y + second.height && second.y <= first.y + first.height;
}

/**
 * Whether a point is in an object, or within `slack` of its outline.
 * @param {SlideObject} object
 * @param {Position} point
 */
export function holds(object, [x, y], slack = 0) {
  if (!overlap(object.box, { x: x - slack, y: y - slack, width: 2 * slack, height: 2 * slack })) return false;
  probe.lineWidth = 2 * slack;
  return probe.isPointInPath(object.path, x, y, "evenodd") || (slack > 0 && probe.isPointInStroke(object.path, x, y));
}

/**
 * The fewest equal views, none larger than the given size, that show all of an object.
 * @param {SlideObject} object
 * @param {number} maxWidth
 * @param {number} maxHeight
 * @returns {Box[]}
 */
export function fieldsOf(object, maxWidth, maxHeight) {
  const { box } = object;
  const [columns, rows] = [Math.ceil(box.width / maxWidth), Math.ceil(box.height / maxHeight)];
  const [width, height] = [box.width / columns, box.height / rows];
  const fields = [];
  for (let row = 0; row < rows; row++) {
    for (let step = 0; step < columns; step++) {
      const column = row % 2 ? columns - 1 - step : step;
      fields.push({ x: box.x + column * width, y: box.y + row * height, width, height });
    }
  }
  const shown = fields.filter((field) => reachesInto(object, field));
  return shown.length ? shown : [box];
}

/**
 * @param {SlideObject} object
 * @param {Box} field
 */
function reachesInto(object, { x, y, width, height }) {
  const slack = Math.max(width, height) / SAMPLES_ACROSS / 2;
  const shares = Array.from({ length: SAMPLES_ACROSS }, (_, index) => (index + 0.5) / SAMPLES_ACROSS);
  return shares.some((across) => shares.some((down) => holds(object, [x + across * width, y + down * height], slack)));
}
