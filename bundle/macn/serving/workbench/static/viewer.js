/** The slide, with a canvas over it. All positions are level-0 pixels. */

import { one } from "./dom.js";
import { drawScale } from "./scale.js";
import { address } from "./server.js";

const TILE_PX = 512;
// A 10 µm duct is 14 pixels wide at the coarser of these, and a small tract isn't enlarged beyond the finer.
const COARSEST_UM_PER_PIXEL = 0.7;
const FINEST_UM_PER_PIXEL = 0.25;
// The share of the view that an object may fill.
const FILL = 0.88;

export class Viewer {
  /**
   * @param {WholeCase["slide"]} slide
   * @param {Record<string, string | boolean>} query
   */
  constructor(slide, query) {
    this.slide = slide;
    this.frame = one("#slide");
    const topLevel = Math.ceil(Math.log2(Math.max(slide.width, slide.height)));
    /** @type {(level: number, x: number, y: number) => string} */
    this.tileUrl = (level, x, y) => address("tile", { ...query, shrink: 2 ** (topLevel - level), x, y });
    this.topLevel = topLevel;
    const { width, height } = slide;
    const tiles = { width, height, tileSize: TILE_PX, minLevel: Math.min(9, topLevel), getTileUrl: this.tileUrl };
    this.seadragon = OpenSeadragon({
      element: this.frame,
      tileSources: tiles,
      drawer: "canvas",
      showNavigationControl: false,
      showNavigator: true,
      navigatorPosition: "BOTTOM_RIGHT",
      navigatorAutoFade: false,
      navigatorMaintainSizeRatio: false,
      navigatorWidth: 190,
      navigatorHeight: Math.min(Math.max((190 * height) / width, 50), 220),
      navigatorBackground: "#fff",
      navigatorBorderColor: "#9aa7b4",
      navigatorDisplayRegionColor: "#12395f",
      gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
      maxZoomPixelRatio: slide.mpp / 0.08,
      minZoomImageRatio: 0.5,
      visibilityRatio: 0.1,
      zoomPerScroll: 1.4,
      animationTime: 0.35,
      immediateRender: true,
      imageLoaderLimit: 4,
    });
    this.canvas = document.createElement("canvas");
    this.canvas.id = "outlines";
    this.seadragon.canvas.append(this.canvas);
    /** @type {(context: CanvasRenderingContext2D, view: Box, pixel: number) => void} */
    this.onDraw = () => {};
    this.seadragon.addHandler("update-viewport", () => this.draw());
    // The keys are the workbench's own.
    this.seadragon.addHandler("canvas-key", (event) => {
      event.preventDefaultAction = true;
    });
    this.opened = new Promise((done) => this.seadragon.addOnceHandler("open", done));
  }

  close() {
    this.seadragon.destroy();
  }

  /** @returns {Box} */
  get view() {
    const { x, y, width, height } = this.seadragon.viewport.getBounds(true);
    const scale = this.slide.width;
    return { x: x * scale, y: y * scale, width: width * scale, height: height * scale };
  }

  /** How many pixels of the slide one pixel of the screen spans. */
  get pixel() {
    return this.view.width / this.frame.clientWidth;
  }

  /** The width and height of the most that can be shown at a power at which a small duct can be judged. */
  get largestField() {
    const step = (FILL * COARSEST_UM_PER_PIXEL) / this.slide.mpp;
    return [this.frame.clientWidth * step, this.frame.clientHeight * step];
  }

  /**
   * @param {MouseEvent} event
   * @returns {Position}
   */
  positionOf(event) {
    const { left, top } = this.frame.getBoundingClientRect();
    const { view, pixel } = this;
    return [view.x + (event.clientX - left) * pixel, view.y + (event.clientY - top) * pixel];
  }

  /** @param {Box} box */
  show(box, immediately = true) {
    const { x, y, width, height } = this.viewOf(box);
    const scale = this.slide.width;
    const bounds = new OpenSeadragon.Rect(x / scale, y / scale, width / scale, height / scale);
    this.seadragon.viewport.fitBounds(bounds, immediately);
  }

  /**
   * Fetch the tiles of a view that is to come, so that it is there at once.
   * @param {Box} box
   */
  prepare(box) {
    const view = this.viewOf(box);
    const halvings = Math.max(Math.floor(Math.log2(view.width / this.frame.clientWidth / devicePixelRatio)), 0);
    const side = TILE_PX * 2 ** halvings;
    const right = Math.min(view.x + view.width, this.slide.width);
    const bottom = Math.min(view.y + view.height, this.slide.height);
    for (let y = Math.max(Math.floor(view.y / side), 0); y * side < bottom; y++) {
      for (let x = Math.max(Math.floor(view.x / side), 0); x * side < right; x++) {
        fetch(this.tileUrl(this.topLevel - halvings, x, y), { priority: "low" }).catch(() => {});
      }
    }
  }

  /**
   * @param {Box} box
   * @returns {Box}
   */
  viewOf(box) {
    const { clientWidth, clientHeight } = this.frame;
    const fitting = Math.max(box.width / clientWidth, box.height / clientHeight) / FILL;
    const pixel = Math.max(fitting, FINEST_UM_PER_PIXEL / this.slide.mpp);
    const [width, height] = [clientWidth * pixel, clientHeight * pixel];
    return { x: box.x + (box.width - width) / 2, y: box.y + (box.height - height) / 2, width, height };
  }

  draw() {
    const { view, pixel, canvas } = this;
    canvas.width = this.frame.clientWidth * devicePixelRatio;
    canvas.height = this.frame.clientHeight * devicePixelRatio;
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const scale = devicePixelRatio / pixel;
    context.setTransform(scale, 0, 0, scale, -view.x * scale, -view.y * scale);
    this.onDraw(context, view, pixel);
    drawScale(one("#scale-frame .scale"), view.width * this.slide.mpp);
    this.frame.dataset.view = [view.x, view.y, view.width, view.height].join(" ");
  }
}
