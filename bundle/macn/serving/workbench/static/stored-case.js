/** A case as the server has it, and the changes that are on their way there. */

import { say } from "./dom.js";
import { address, call, Refusal } from "./server.js";
import { boxOf, pathOf } from "./shapes.js";

const RETRY_MS = 1000;

export const readerName = () => localStorage.getItem("reader") ?? "";

export class StoredCase {
  /**
   * @param {{case: string, second: boolean}} query
   * @param {WholeCase} whole
   */
  constructor(query, whole) {
    this.query = query;
    this.whole = whole;
    /** @type {Standing} */
    this.standing = whole;
    /** @type {Map<string, SlideObject>} */
    this.objects = new Map();
    /** @type {Action[]} */
    this.waiting = [];
    this.isCutOff = false;
    this.onChange = () => {};
    // Each tab undoes its own corrections only, also after it has been reloaded.
    this.memoryKey = `history ${location.pathname} ${address("", query)}`;
    /** @type {{done: Action[], undone: Action[]}} */
    this.history = JSON.parse(sessionStorage.getItem(this.memoryKey) ?? '{"done": [], "undone": []}');
    this.lastSent = Promise.resolve(true);
    this.take(whole);
  }

  /** @param {{case: string, second: boolean}} query */
  static async open(query) {
    return new StoredCase(query, await call(address("case", query)));
  }

  /** @param {Standing | WholeCase} standing */
  take(standing) {
    if ("slide" in standing) {
      this.whole = standing;
      this.objects.clear();
    }
    for (const name of standing.removed) this.objects.delete(name);
    for (const sent of standing.changed) {
      this.objects.set(sent.name, { ...sent, path: pathOf(sent.rings), box: boxOf(sent.rings) });
    }
    this.standing = standing;
  }

  /** Take in what another tab, or a segmentation, has changed. */
  async refresh() {
    if (this.waiting.length) return;
    const shown = this.standing.revision;
    if ((await call(address("revision", this.query))) === shown) return;
    /** @type {WholeCase} */
    const whole = await call(address("case", this.query));
    if (this.waiting.length || this.standing.revision !== shown) return;
    this.take(whole);
    this.onChange();
  }

  /**
   * Actions are sent one at a time, and the page goes on meanwhile. If one is refused, so are those behind it.
   * @param {Action} wanted
   * @returns {Promise<boolean>} whether it was stored
   */
  send(wanted) {
    const action = { id: crypto.randomUUID(), ...wanted };
    this.waiting.push(action);
    this.onChange();
    this.lastSent = this.lastSent.then(() => this.waiting.includes(action) && this.deliver(action));
    return this.lastSent;
  }

  /** Returns the action that was taken back. */
  async undo() {
    await this.lastSent;
    const last = this.history.done.at(-1);
    return last && (await this.send({ kind: "undo", id: last.id })) ? last : undefined;
  }

  async redo() {
    await this.lastSent;
    const last = this.history.undone.at(-1);
    return last && (await this.send({ kind: "redo", id: last.id })) ? last : undefined;
  }

  /** @param {File} file */
  async importLabels(file) {
    await this.lastSent;
    /** @type {WholeCase & {id: string}} */
    const whole = await call(address("labels", { ...this.query, name: file.name, who: readerName() }), file);
    this.take(whole);
    this.remember({ kind: "import", id: whole.id });
    this.onChange();
  }

  /**
   * An action that got no answer is sent until it has one. Its id keeps it from being done twice.
   * @param {Action} action
   */
  async deliver(action) {
    try {
      for (;;) {
        const body = { ...action, seen: this.standing.revision, who: readerName() };
        const answer = await call(address("action", this.query), body).catch((error) => this.wait(error));
        if (!answer) continue;
        this.take(answer);
        this.remember(action);
        this.waiting.shift();
        return true;
      }
    } catch (refusal) {
      say(refusal);
      this.waiting = [];
      await this.refresh().catch(say);
      return false;
    } finally {
      this.isCutOff = false;
      this.onChange();
    }
  }

  /** @param {Error} error */
  async wait(error) {
    if (error instanceof Refusal) throw error;
    this.isCutOff = true;
    this.onChange();
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }

  /** @param {Action} action */
  remember({ kind, id, names }) {
    const { done, undone } = this.history;
    if (kind === "undo") undone.push(...done.splice(-1));
    else if (kind === "redo") done.push(...undone.splice(-1));
    else if (!["sign_off", "reopen", "use_section"].includes(kind)) {
      this.history = { done: [...done, { kind, id, names }], undone: [] };
    }
    sessionStorage.setItem(this.memoryKey, JSON.stringify(this.history));
  }
}
