/** Where a reader is in a case, and what they have selected. All else on the page is drawn from this. */

import { DUCT, isSite } from "./classes.js";
import { boxOf, fieldsOf, holds } from "./shapes.js";

const SLACK_PX = 4;
const GALLERY_SIZE = 12;
const SETTLING = ["confirm", "cannot_tell", "delete"];

export class Scene {
  /**
   * @param {import("./stored-case.js").StoredCase} stored
   * @param {import("./viewer.js").Viewer} viewer
   */
  constructor(stored, viewer) {
    this.stored = stored;
    this.viewer = viewer;
    /** The tract, or the duct in no tract, that is being judged. @type {string | null} */
    this.currentName = null;
    /** The views that show it, and which of them is shown. @type {Box[]} */
    this.fields = [];
    this.field = 0;
    /** The possible tracts that are shown side by side, in the place of the slide. @type {string[]} */
    this.gallery = [];
    /** @type {string[]} */
    this.selected = [];
    /** @type {"select" | "add" | "draw" | "split"} */
    this.tool = "select";
    /** The class of what is added or drawn. */
    this.label = DUCT;
    /** @type {Position[]} */
    this.stroke = [];
    /** The last event of the pointer, while it is over the slide. @type {MouseEvent | null} */
    this.pointer = null;
    /** @type {SlideObject | undefined} */
    this.hovered = undefined;
    this.showsOutlines = true;
    /** @type {Path2D | null} */
    this.collagen = null;
  }

  get current() {
    return this.stored.objects.get(this.currentName ?? "");
  }

  get stops() {
    return this.stored.standing.stops;
  }

  get pointedAt() {
    return this.pointer && this.viewer.positionOf(this.pointer);
  }

  /** The stops that still wait for an answer, not counting those whose answer is on its way. */
  get open() {
    const answered = this.stored.waiting
      .filter((action) => SETTLING.includes(action.kind))
      .flatMap((action) => action.names);
    return this.stops.filter((name) => !this.stored.objects.get(name)?.done && !answered.includes(name));
  }

  /**
   * The smallest object at a point.
   * @param {Position} point
   * @param {(object: SlideObject) => boolean} isWanted
   */
  objectAt(point, isWanted = () => true) {
    const slack = SLACK_PX * this.viewer.pixel;
    const under = [...this.stored.objects.values()].filter((each) => holds(each, point, slack) && isWanted(each));
    /** @param {SlideObject} object */
    const size = (object) => object.box.width * object.box.height * (holds(object, point) || isSite(object) ? 1 : 10);
    return under.sort((first, second) => size(first) - size(second))[0];
  }

  /** @param {string | undefined} name */
  goTo(name) {
    this.currentName = name ?? null;
    this.selected = [];
    this.gallery = [];
    this.tool = "select";
    this.fields = this.current ? this.fieldsFor(this.current) : [];
    if (this.current) this.showField(0);
    else this.showSection();
  }

  /** To the next tract that waits; when none does, to the possible ones; and then to the whole section. */
  goOn() {
    this.goTo(this.nextOpen());
    if (!this.current) this.gallery = this.open.slice(0, GALLERY_SIZE);
  }

  /** @param {number} index */
  showField(index) {
    this.field = index;
    this.viewer.show(this.fields[index]);
    const next = this.stored.objects.get(this.nextOpen() ?? "");
    const coming = this.fields[index + 1] ?? (next && this.fieldsFor(next)[0]);
    if (coming) this.viewer.prepare(coming);
  }

  showSection(immediately = true) {
    this.gallery = [];
    const { whole, standing } = this.stored;
    const rings = whole.pieces
      .filter((piece) => piece.section === standing.measurements.section)
      .flatMap((piece) => piece.rings);
    this.viewer.show(rings.length ? boxOf(rings) : { x: 0, y: 0, ...whole.slide }, immediately);
  }

  /** The first open stop after the current one, going round and passing over the possible tracts. */
  nextOpen() {
    const after = this.stops.indexOf(this.currentName ?? "") + 1;
    const open = new Set(this.open.filter((name) => !this.stored.objects.get(name)?.doubtful));
    open.delete(this.currentName ?? "");
    return [...this.stops.slice(after), ...this.stops.slice(0, after)].find((name) => open.has(name));
  }

  /** @param {1 | -1} by */
  step(by) {
    if (this.fields[this.field + by]) return this.showField(this.field + by);
    const index = this.stops.indexOf(this.currentName ?? "");
    this.goTo(this.stops.at(index < 0 && by < 0 ? -1 : (index + by) % this.stops.length));
  }

  /** @param {SlideObject} object */
  fieldsFor(object) {
    const [width, height] = this.viewer.largestField;
    return fieldsOf(object, width, height);
  }
}
