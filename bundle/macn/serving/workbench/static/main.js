/** Shows the page that the address names after its `#`. */

import { openCase } from "./case-page.js";
import { all, input, one, say } from "./dom.js";
import { showLearning } from "./learning.js";
import { address, call } from "./server.js";
import { showStudy } from "./study.js";
import { showWorklist } from "./worklist.js";

let closeCase = async () => {};
let isFirstPage = true;

async function showPage() {
  const place = new URLSearchParams(location.hash.slice(1));
  const [name, second] = [place.get("case"), place.has("second")];
  const mayOpenOnlyCase = isFirstPage && !location.hash;
  isFirstPage = false;
  await closeCase();
  closeCase = async () => {};
  if (name) {
    one("#back").setAttribute("href", second ? "#second" : "#");
    closeCase = await openCase({ case: name, second }).catch((error) => {
      location.hash = second ? "second" : "";
      throw error;
    });
    one("#cohort").hidden = true;
    return;
  }

  // The study and the model's scores would tell a blind reader what the first one found.
  const tab = second ? "worklist" : (place.get("tab") ?? "worklist");
  one("#cohort").hidden = false;
  one("#cohort nav").hidden = input("#second").checked = second;
  for (const link of all("[data-tab]")) link.ariaCurrent = link.dataset.tab === tab ? "page" : null;
  for (const main of all("#cohort main")) main.hidden = main.id !== tab;
  if (second) one("#worklist tbody").replaceChildren();
  if (tab === "study") await showStudy();
  if (tab === "learn") await showLearning();

  /** @type {Worklist} */
  const { name: title, only, reader, cases } = await call(address("cases", { second }));
  if (!localStorage.getItem("reader")) localStorage.setItem("reader", reader);
  document.title = `${title} · MACN`;
  one("#cohort-name").textContent = title;
  showWorklist(cases, second);
  if (only && mayOpenOnlyCase) location.hash = String(new URLSearchParams({ case: only }));
}

let showing = Promise.resolve();
const navigate = () => {
  showing = showing.then(showPage).catch(say);
};
one("#second").onchange = () => {
  location.hash = input("#second").checked ? "second" : "";
};
addEventListener("hashchange", navigate);
navigate();
