/** Talking to the server. */

/** The server has understood, and says no. Any other error means that it can't be reached. */
export class Refusal extends Error {}

/**
 * @param {string} route
 * @param {Record<string, string | number | boolean>} query
 */
export function address(route, query = {}) {
  return `${route}?${new URLSearchParams(Object.entries(query).map(([name, value]) => [name, String(value)]))}`;
}

/**
 * Ask for something or, with a body, send it.
 * @template T
 * @param {string} url
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export async function call(url, body) {
  const content = body instanceof File ? body : JSON.stringify(body);
  const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: content };
  const response = await fetch(url, sent).catch(() => {
    throw new Error("The workbench can't be reached. Run `macn review` again, and this page will go on.");
  });
  if (response.ok) return response.json();
  const detail = (await response.json().catch(() => null))?.detail;
  throw new Refusal(typeof detail === "string" ? detail : `The server failed (${response.status}). See its terminal.`);
}
