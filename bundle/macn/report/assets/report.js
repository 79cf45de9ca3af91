const mpp = Number(document.body.dataset.mpp);
for (const picture of document.querySelectorAll(".cards .picture")) {
  drawScale(picture.querySelector(".scale"), picture.querySelector("svg").viewBox.baseVal.width * mpp);
}
for (const box of document.querySelectorAll("input.outlines")) {
  box.onchange = () => {
    document.body.classList.toggle("bare", !box.checked);
    document.querySelectorAll("input.outlines").forEach(other => { other.checked = box.checked; });
  };
}

const frame = document.getElementById("overview");
if (frame) {
  const svg = frame.querySelector("svg"), box = svg.viewBox.baseVal, turned = svg.querySelector("g");
  // A core that was scanned upright is laid on its side, to fill the frame.
  if (box.height > 1.2 * box.width) {
    turned.setAttribute("transform", "rotate(-90)");
    svg.setAttribute("viewBox", [box.y, -box.x - box.width, box.height, box.width].join(" "));
  }
  const margin = 0.04 * box.height;
  svg.setAttribute("viewBox", [box.x, box.y - margin, box.width, box.height + 2 * margin].join(" "));
  const whole = [box.x, box.y, box.width, box.height];
  const perPixel = () => Math.max(box.width / svg.clientWidth, box.height / svg.clientHeight);
  const few = selector => svg.querySelectorAll(selector).length <= 60 ? [...svg.querySelectorAll(selector)] : [];
  const pieces = few("path.piece");
  for (const outline of [...few("path.tract"), ...(pieces.length > 1 ? pieces : [])]) {
    const { x, y, width, height } = outline.getBBox(), label = document.createElementNS(svg.namespaceURI, "text");
    const [left, top] = turned.hasAttribute("transform") ? [y + height / 2, -x - width] : [x + width / 2, y];
    Object.entries({ x: left, y: top, dy: "-.35em", class: outline.classList[0] }).forEach(entry => label.setAttribute(...entry));
    svg.appendChild(label).textContent = outline.dataset.name;
  }
  const rescale = () => {
    drawScale(frame.querySelector(".scale"), perPixel() * svg.clientWidth * mpp);
    svg.style.setProperty("--label", `${11 * perPixel()}px`);
  };
  const show = (...view) => { svg.setAttribute("viewBox", view.join(" ")); rescale(); };
  const zoom = (factor, at = { x: box.x + box.width / 2, y: box.y + box.height / 2 }) => {
    factor = Math.max(Math.min(factor, whole[2] / box.width), Math.min(1, 0.7 / mpp / perPixel()));
    show(at.x - (at.x - box.x) * factor, at.y - (at.y - box.y) * factor, box.width * factor, box.height * factor);
  };
  svg.addEventListener("wheel", event => {
    if (event.deltaY > 0 && box.width >= whole[2]) return;  // Fully zoomed out, the wheel scrolls the page.
    event.preventDefault();
    zoom(event.deltaY > 0 ? 1.25 : 0.8, new DOMPoint(event.x, event.y).matrixTransform(svg.getScreenCTM().inverse()));
  }, { passive: false });
  let dragged = 0;
  svg.onpointerdown = () => { dragged = 0; };
  svg.onpointermove = event => {
    if (!event.buttons) return;
    dragged += Math.hypot(event.movementX, event.movementY);
    show(box.x - event.movementX * perPixel(), box.y - event.movementY * perPixel(), box.width, box.height);
  };
  svg.onclick = event => {
    if (dragged < 4 && event.target.matches(".tract")) location.hash = event.target.dataset.name;
  };
  document.getElementById("zoom-in").onclick = () => zoom(0.5);
  document.getElementById("zoom-out").onclick = () => zoom(2);
  document.getElementById("zoom-fit").onclick = () => show(...whole);
  document.getElementById("fibres")?.addEventListener("change", e => frame.classList.toggle("fibres", e.target.checked));
  new ResizeObserver(rescale).observe(frame);
  matchMedia("print").addEventListener("change", rescale);
}
