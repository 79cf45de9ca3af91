/** Possible tracts side by side. Most are none, so one key rejects all that are shown. */

import { element, one } from "./dom.js";
import { address } from "./server.js";

/** @param {import("./scene.js").Scene} scene */
export function showGallery({ gallery, stored }) {
  const frame = one("#gallery");
  frame.hidden = !gallery.length;
  if (frame.dataset.names === gallery.join()) return;
  frame.dataset.names = gallery.join();
  const cards = gallery.map((name) => {
    const picture = element("img", { alt: "", src: address("picture", { ...stored.query, name }) });
    return element("li", { "data-name": name }, picture, element("b", {}, name));
  });
  frame.replaceChildren(...cards);
}

/** Nobody judges a picture that they can't see yet. */
export const isGalleryLoaded = () => [...one("#gallery").querySelectorAll("img")].every((image) => image.complete);
