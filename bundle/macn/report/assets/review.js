const mpp = Number(document.body.dataset.mpp), $ = selector => document.querySelector(selector);
const pictures = [...document.querySelectorAll(".picture")];
const KINDS = {
  duct: { question: "Is this a bile duct?", a: ["accepted", "Duct"], r: ["rejected", "Not a duct"], d: ["ductule", "Ductule"] },
  tract: { question: "Does this tract lack a duct?", a: ["no duct", "No duct"], r: ["rejected", "Not a tract"], d: ["unsure", "Can't tell"] },
};
const CLICKED_RADIUS_UM = 9;
let queue = [], current = null, work = Promise.resolve();

async function call(path, body) {
  const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, sent);
  if (!response.ok) throw new Error((await response.json()).detail);
  return response.json();
}

// One action at a time, so that a quick second key acts on what the first one brought up.
function act(action) {
  work = work.then(action).then(() => { $("#error").hidden = true; }, error => {
    $("#error").textContent = `Not saved: ${error instanceof TypeError ? "the server can't be reached. Run `macn review` again." : error.message}`;
    $("#error").hidden = false;
  });
}

function count(state) {
  const m = state.measurements, left = state.queue.filter(item => !item.verdict).length;
  queue = state.queue;
  $("#ducts").textContent = m.ducts;
  $("#ductules").textContent = m.ductules;
  $("#left").textContent = left;
  $("#tracts").hidden = m.tracts === null;
  $("#with-duct").textContent = `${m.tracts_with_duct} of ${m.tracts_with_duct + m.tracts_without_duct}`;
  $("#statement").textContent = state.statement;
  $("#progress div").style.width = `${100 - 100 * left / Math.max(queue.length, 1)}%`;
}

const position = () => queue.findIndex(item => item.name === current?.name);
const nextOpen = from => [...queue.slice(from), ...queue.slice(0, from)].find(item => !item.verdict);

async function show(name) {
  $("#views").hidden = !name;
  if (!name) {
    current = null;
    $("#question h2").textContent = "There is nothing to review.";
    $("#verdict").hidden = true;
    return;
  }
  const item = await call(`item?name=${encodeURIComponent(name)}`), kind = KINDS[item.kind];
  // Nobody judges a picture that they can't see yet.
  await Promise.all(item.views.map(view => Object.assign(new Image(), { src: view.url }).decode()));
  current = item;
  const done = queue.every(entry => entry.verdict);
  $("#question h2").textContent = done ? "All reviewed" : kind.question;
  const verdict = ["a", "r", "d"].map(key => kind[key]).find(([value]) => value === item.verdict);
  $("#verdict").hidden = !verdict;
  $("#verdict").textContent = verdict?.[1] ?? "";
  $("#facts").textContent = item.facts;
  document.body.dataset.item = item.name;
  for (const key of "ard") $(`[data-key=${key}] span`).textContent = kind[key][1];
  item.views.forEach((view, i) => {
    const svg = pictures[i].querySelector("svg"), image = svg.querySelector("image");
    svg.setAttribute("viewBox", [view.x, view.y, view.width, view.height].join(" "));
    for (const key of ["x", "y", "width", "height"]) image.setAttribute(key, view[key]);
    image.setAttribute("href", view.url);
    svg.querySelector("g").replaceChildren(...view.outlines.map(outline => {
      const path = document.createElementNS(svg.namespaceURI, "path");
      path.setAttribute("class", outline.style + (outline.name === item.name ? " current" : ""));
      path.setAttribute("d", outline.d);
      return path;
    }));
    drawScale(pictures[i].querySelector(".scale"), view.width * mpp);
  });
}

async function decide(key) {
  if (!current) return;
  const at = position();
  count(await call("decide", { name: current.name, verdict: KINDS[current.kind][key][0] }));
  await show((nextOpen(Math.max(at, 0)) ?? queue[position()] ?? queue[0])?.name);
}

const step = by => show(queue[(position() + by + queue.length) % queue.length]?.name);
const ACTIONS = {
  a: () => decide("a"), r: () => decide("r"), d: () => decide("d"),
  arrowleft: () => step(-1), arrowright: () => step(1),
  t: () => show((queue.find(item => item.kind === "tract" && !item.verdict) ?? current)?.name),
  o: () => document.body.classList.toggle("bare"),
  u: async () => {
    const state = await call("undo", {});
    count(state);
    await show(state.undone ?? (queue[position()] ?? nextOpen(0) ?? queue[0])?.name);
  },
};
onkeydown = event => {
  const action = ACTIONS[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A key that is held down must not run through the candidates.
  if (!event.repeat || event.key.startsWith("Arrow")) act(action);
};
for (const button of document.querySelectorAll("[data-key]")) button.onclick = () => act(ACTIONS[button.dataset.key]);

for (const svg of document.querySelectorAll("svg")) {
  const circle = svg.querySelector("circle");
  const at = event => new DOMPoint(event.x, event.y).matrixTransform(svg.getScreenCTM().inverse());
  const reach = event => Math.hypot(at(event).x - centre.x, at(event).y - centre.y);
  let centre = null;
  svg.onpointerdown = event => {
    if (event.button) return;
    centre = at(event);
    svg.setPointerCapture(event.pointerId);
    circle.setAttribute("cx", centre.x);
    circle.setAttribute("cy", centre.y);
  };
  svg.onpointermove = event => centre && circle.setAttribute("r", reach(event));
  svg.onpointerup = event => {
    if (!centre) return;
    const added = { x: centre.x, y: centre.y, radius_um: reach(event) * mpp > 3 ? reach(event) * mpp : CLICKED_RADIUS_UM };
    centre = null;
    circle.setAttribute("r", 0);
    act(async () => {
      count(await call("add", added));
      await show(current.name);
    });
  };
}

act(async () => {
  count(await call("state"));
  await show((nextOpen(0) ?? queue[0])?.name);
});
