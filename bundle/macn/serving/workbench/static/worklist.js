/** The list of a cohort's cases. */

import { all, capitalised, counted, element, input, one, percent } from "./dom.js";
import { address } from "./server.js";

/** @type {Record<string, string>} */
const LOSS_TONES = { ductopenia: "bad", "duct loss": "bad", suspected: "", "no loss": "good" };

let order = { key: "urgency", direction: 1 };

/**
 * @param {ListedCase[]} cases in the order of their urgency
 * @param {boolean} isSecond
 */
export function showWorklist(cases, isSecond) {
  const rows = cases.map((listed, urgency) => {
    const row = rowOf(listed, isSecond);
    /** @type {Record<string, unknown>} */
    const values = { ...listed, urgency, state: stateOf(listed) };
    return { row, values, text: `${row.textContent} ${Object.values(listed).join(" ")}`.toLowerCase() };
  });
  const signed = cases.filter((listed) => listed.signed_by).length;
  const failed = cases.filter((listed) => listed.status === "failed").length;
  one("#worklist-sums").textContent =
    `${counted(cases.length, "case")}, ${signed} signed off${failed ? `, ${failed} failed` : ""}`;

  const show = () => {
    const words = input("#search").value.toLowerCase().split(/\s+/);
    const wanted = rows.filter(({ text }) => words.every((word) => text.includes(word)));
    wanted.sort((first, second) => compare(first.values[order.key], second.values[order.key]));
    one("#worklist tbody").replaceChildren(...wanted.map(({ row }) => row));
    for (const heading of all("#worklist [data-sort]")) {
      const direction = order.direction > 0 ? "ascending" : "descending";
      heading.ariaSort = heading.dataset.sort === order.key ? direction : null;
    }
  };
  for (const heading of all("#worklist [data-sort]")) {
    heading.onclick = () => {
      const key = heading.dataset.sort ?? "";
      order = { key, direction: key === order.key ? -order.direction : 1 };
      show();
    };
  }
  one("#search").oninput = show;
  show();
}

const collator = new Intl.Collator(undefined, { numeric: true });

/**
 * What has no value comes last.
 * @param {unknown} first
 * @param {unknown} second
 */
function compare(first, second) {
  const [lacksFirst, lacksSecond] = [first, second].map((value) => Number(value === null || value === undefined));
  if (lacksFirst || lacksSecond) return lacksFirst - lacksSecond;
  const isNumber = typeof first === "number" && typeof second === "number";
  return order.direction * (isNumber ? first - second : collator.compare(String(first), String(second)));
}

/** @param {ListedCase} listed */
function stateOf(listed) {
  if (listed.status !== "done") return capitalised(listed.status);
  return listed.signed_by ? `Signed off by ${listed.signed_by}` : capitalised(listed.review ?? "");
}

/**
 * @param {string} text
 * @param {string} tone
 */
const badge = (text, tone, title = "") => element("span", { class: `badge ${tone}`, title }, text);
/** @param {...(Node | string)} content */
const cell = (...content) => element("td", {}, ...content);
/** @param {string} text */
const aside = (text) => element("p", { class: "soft" }, text);

/**
 * @param {ListedCase} listed
 * @param {boolean} isSecond
 */
function rowOf(listed, isSecond) {
  const patient = aside(listed.patient ? `Patient ${listed.patient}` : "");
  if (listed.status !== "done") {
    const cause = element("td", { colspan: "5", class: "soft" }, listed.error ?? "");
    const state = badge(stateOf(listed), listed.status === "failed" ? "bad" : "plain");
    return element("tr", {}, cell(), cell(element("b", {}, listed.slide), patient), cause, cell(state));
  }
  const link = address("", { case: listed.folder, ...(isSecond && { second: true }) }).replace("?", "#");
  const picture = element("img", { loading: "lazy", alt: "", src: address("thumbnail", { case: listed.folder }) });
  picture.onerror = () => picture.remove();
  const notices = listed.notices.filter((notice) => notice !== listed.adequacy);
  const notes = notices.length ? element("p", { class: "notice", title: notices.join("\n") }, notices.join(" ")) : "";
  const { tracts, tracts_with_duct: withDuct, tracts_without_duct: without, share_with_duct: share } = listed;
  const adequacy = listed.adequate === false ? "Not adequate" : listed.adequate ? "Adequate" : "";
  const row = element(
    "tr",
    { class: "openable" },
    cell(picture),
    cell(element("a", { href: link }, listed.slide), patient, notes),
    cell(listed.loss ? badge(capitalised(listed.loss), LOSS_TONES[listed.loss] ?? "plain") : ""),
    cell(String(listed.ducts ?? "")),
    cell(String(tracts ?? ""), aside(tracts ? `${listed.complete_tracts} complete` : "")),
    cell(
      typeof share === "number" ? percent(share) : "",
      aside(tracts ? `${withDuct} of ${(withDuct ?? 0) + (without ?? 0)}` : ""),
    ),
    cell(
      listed.length_mm ? `${listed.length_mm.toFixed(1)} mm` : "",
      element("p", { class: "soft", title: listed.adequacy ?? "" }, adequacy),
    ),
    cell(badge(stateOf(listed), listed.signed_by ? "good" : "plain")),
  );
  row.onclick = (event) => {
    if (!(event.target instanceof HTMLAnchorElement)) location.hash = link;
  };
  return row;
}
