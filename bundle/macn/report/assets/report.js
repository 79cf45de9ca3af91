// The page holds scale.js just before this file, as a page that is opened from disk can't import.
/** @type {typeof import("./scale.js").drawScale} */
// @ts-expect-error: see above.
const setScale = drawScale;

const mpp = Number(document.body.dataset.mpp);
const DUCT_FIELD_UM = 120;
const FINEST_UM_PER_PIXEL = { overview: 0.7, enlarged: 0.08 };

/**
 * @param {string} selector
 * @param {ParentNode} [parent]
 */
const one = (selector, parent = document) => /** @type {HTMLElement} */ (parent.querySelector(selector));
/** @param {ParentNode} picture */
const svgOf = (picture) => /** @type {SVGSVGElement} */ (picture.querySelector("svg"));
/**
 * @param {ParentNode} parent
 * @param {string} selector
 */
const pathsOf = (parent, selector) => /** @type {SVGPathElement[]} */ ([...parent.querySelectorAll(selector)]);

/** A picture that zooms with the wheel and pans by dragging. */
class Zoomable {
  /**
   * @param {HTMLElement} frame
   * @param {number} finestUmPerPixel
   */
  constructor(frame, finestUmPerPixel) {
    this.frame = frame;
    this.svg = svgOf(frame);
    this.box = this.svg.viewBox.baseVal;
    this.whole = [this.box.x, this.box.y, this.box.width, this.box.height];
    this.finest = finestUmPerPixel / mpp;
    this.draggedPixels = 0;
    this.svg.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.svg.onpointerdown = () => {
      this.draggedPixels = 0;
    };
    this.svg.onpointermove = (event) => this.onDrag(event);
    new ResizeObserver(() => this.rescale()).observe(frame);
  }

  /** How many pixels of the slide one pixel of the screen spans. */
  get step() {
    return Math.max(this.box.width / this.svg.clientWidth, this.box.height / this.svg.clientHeight);
  }

  rescale() {
    if (!this.svg.clientWidth) return;
    setScale(one(".scale", this.frame), this.step * this.svg.clientWidth * mpp);
    this.svg.style.setProperty("--label", `${12 * this.step}px`);
  }

  /** @param {number[]} view */
  show(view) {
    this.svg.setAttribute("viewBox", view.join(" "));
    this.rescale();
  }

  /** @param {number} wanted */
  zoom(wanted, at = { x: this.box.x + this.box.width / 2, y: this.box.y + this.box.height / 2 }) {
    const { x, y, width, height } = this.box;
    const factor = Math.max(Math.min(wanted, this.whole[2] / width), Math.min(1, this.finest / this.step));
    this.show([at.x - (at.x - x) * factor, at.y - (at.y - y) * factor, width * factor, height * factor]);
  }

  /** @param {WheelEvent} event */
  onWheel(event) {
    if (event.deltaY > 0 && this.box.width >= this.whole[2]) return; // Fully zoomed out, the wheel scrolls the page.
    event.preventDefault();
    const at = new DOMPoint(event.x, event.y).matrixTransform(this.svg.getScreenCTM()?.inverse());
    this.zoom(event.deltaY > 0 ? 1.25 : 0.8, at);
  }

  /** @param {PointerEvent} event */
  onDrag(event) {
    if (!event.buttons) return;
    const { x, y, width, height } = this.box;
    this.draggedPixels += Math.hypot(event.movementX, event.movementY);
    this.show([x - event.movementX * this.step, y - event.movementY * this.step, width, height]);
  }
}

/**
 * Write each outline's name above it.
 * @param {SVGSVGElement} svg
 * @param {SVGPathElement[]} outlines
 */
function addNames(svg, outlines, isTurned = false) {
  for (const outline of outlines) {
    const { x, y, width, height } = outline.getBBox();
    const [left, top] = isTurned ? [y + height / 2, -x - width] : [x + width / 2, y];
    const label = document.createElementNS(svg.namespaceURI, "text");
    for (const [name, value] of Object.entries({ x: left, y: top, dy: "-.35em", class: outline.classList[0] })) {
      label.setAttribute(name, String(value));
    }
    svg.appendChild(label).textContent = outline.dataset.name ?? "";
  }
}

const cards = [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".cards figure"))];
const dialog = /** @type {HTMLDialogElement} */ (one("#enlarged"));

/**
 * Show a tract or a duct as large as the window allows.
 * @param {string} name
 */
function enlarge(name) {
  const own = `[data-name="${CSS.escape(name)}"]`;
  const card = cards.find((each) => each.matches(own)) ?? cards.find((each) => each.querySelector(`button${own}`));
  if (!card) return;
  const picture = /** @type {HTMLElement} */ (one(".picture", card).cloneNode(true));
  const isOwnCard = card.matches(own);
  one("#enlarged-picture").replaceChildren(picture);
  one("h2", dialog).textContent = isOwnCard ? name : `Duct ${name} in ${card.dataset.name}`;
  // A modal dialog covers all else, so the one switch moves into it.
  dialog.append(one("#switch"));
  card.scrollIntoView({ block: "center" });
  if (!dialog.open) dialog.showModal();
  addNames(svgOf(picture), pathsOf(picture, "path.artery, path.vein"));
  const view = new Zoomable(picture, FINEST_UM_PER_PIXEL.enlarged);
  if (isOwnCard) return;
  const { x, y, width, height } = pathsOf(picture, `path${own}`)[0].getBBox();
  const side = Math.max(DUCT_FIELD_UM / mpp, 1.5 * width, 1.5 * height);
  view.show([x + (width - side) / 2, y + (height - side) / 2, side, side]);
}

/** @param {HTMLElement} frame */
function setUpOverview(frame) {
  const svg = svgOf(frame);
  const box = svg.viewBox.baseVal;
  // A core that was scanned upright is laid on its side, to fill the frame.
  const isTurned = box.height > 1.2 * box.width;
  if (isTurned) {
    one("g", svg).setAttribute("transform", "rotate(-90)");
    svg.setAttribute("viewBox", [box.y, -box.x - box.width, box.height, box.width].join(" "));
  }
  const margin = 0.06 * box.height;
  svg.setAttribute("viewBox", [box.x, box.y - margin, box.width, box.height + 2 * margin].join(" "));
  const [sites, pieces] = [pathsOf(svg, "path.tract, path.vein"), pathsOf(svg, "path.piece")];
  addNames(svg, [...(sites.length <= 80 ? sites : []), ...(pieces.length > 1 ? pieces : [])], isTurned);

  const view = new Zoomable(frame, FINEST_UM_PER_PIXEL.overview);
  svg.onclick = (event) => {
    if (view.draggedPixels < 4 && event.target instanceof SVGPathElement) enlarge(event.target.dataset.name ?? "");
  };
  one("#zoom-in").onclick = () => view.zoom(0.5);
  one("#zoom-out").onclick = () => view.zoom(2);
  one("#zoom-fit").onclick = () => view.show(view.whole);
  document.querySelector("#fibres")?.addEventListener("change", () => frame.classList.toggle("fibres"));
  addEventListener("beforeprint", () => {
    dialog.close();
    view.show(view.whole);
  });
  matchMedia("print").addEventListener("change", () => view.rescale());
}

for (const card of cards) {
  setScale(one(".scale", card), svgOf(card).viewBox.baseVal.width * mpp);
  /** @param {Event} event */
  const open = (event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    enlarge((target.matches("button") ? target : card).dataset.name ?? "");
  };
  card.onclick = open;
  card.onkeydown = (event) => {
    if (event.key === "Enter" && event.target === card) open(event);
  };
}
const outlines = /** @type {HTMLInputElement} */ (one("#outlines"));
outlines.onchange = () => document.body.classList.toggle("bare", !outlines.checked);
addEventListener("keydown", (event) => {
  if (event.key.toLowerCase() === "o" && !event.ctrlKey && !event.metaKey) outlines.click();
});
one("#close").onclick = () => dialog.close();
dialog.onclose = () => document.body.append(one("#switch"));
if (document.querySelector("#overview")) setUpOverview(one("#overview"));

export {};
