/** Small helpers for building the page. Text from users is only ever set as text. */

const MESSAGE_MS = 7000;
let messageTimer = 0;

/** @param {string} selector */
export const one = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
/** @param {string} selector */
export const input = (selector) => /** @type {HTMLInputElement} */ (one(selector));
/** @param {string} selector */
export const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {...(Node | string)} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/**
 * @param {string} selector
 * @param {string[]} headings
 * @param {(string | number | null | undefined)[][]} rows
 */
export function fillTable(selector, headings, rows) {
  const head = element("tr", {}, ...headings.map((heading) => element("th", {}, heading)));
  const body = rows.map((row) => element("tr", {}, ...row.map((cell) => element("td", {}, String(cell ?? "–")))));
  one(selector).replaceChildren(...(rows.length ? [head, ...body] : []));
}

/**
 * @param {number} number
 * @param {string} word
 */
export const counted = (number, word, plural = `${word}s`) => `${number} ${number === 1 ? word : plural}`;

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {unknown} problem */
export function say(problem) {
  one("#message").textContent = problem instanceof Error ? problem.message : String(problem);
  one("#message").hidden = false;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => {
    one("#message").hidden = true;
  }, MESSAGE_MS);
}
