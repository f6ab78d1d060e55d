const isCommit = (sql) => sql.includes('UPDATE "tidemark_progress"');

/** Springs a round's mishaps on the Worker, each at one of its D1 or R2 operations. */
export class Saboteur {
  /** How many of each kind have happened. */
  tally;
  #worker;
  #armed = [];
  /** Operations that are held until `serve` has reset the objects, or restored the database, under them. */
  #held = [];
  #restore = null;
  /** When the Worker last did anything, by the real clock. */
  lastSeenMs = 0;
  /** Something has been committed, published or restored. */
  changed = false;
  /** Set while the test itself asks the Worker, whose requests cannot be held. */
  asking = false;

  constructor(worker, tally) {
    this.#worker = worker;
    this.tally = tally;
    for (const moment of ["before", "after"]) {
      worker.d1[moment] = (sql) => this.#meet(isCommit(sql) ? ["commit", "d1"] : ["d1"], moment);
      worker.r2[moment] = (method, key) => this.#meet([`${method} ${key}`, "r2"], moment);
    }
  }

  arm(mishaps) {
    this.#armed = structuredClone(mishaps);
  }

  count(kind) {
    this.tally[kind] = (this.tally[kind] ?? 0) + 1;
  }

  async backUp() {
    this.#restore = await this.#worker.backUp();
  }

  async serve() {
    for (const hold of this.#held.splice(0)) {
      await (hold.kind === "reset" ? this.#worker.kill() : this.#restore?.());
      this.count(hold.kind);
      this.changed ||= hold.kind === "restore";
      hold.released = true;
    }
  }

  async #meet(operations, moment) {
    if (!this.asking) this.lastSeenMs = performance.now();
    this.changed ||= moment === "after" && ["commit", "put manifest.json"].includes(operations[0]);
    const mayStrike = (one) => operations.includes(one.at) && (!this.asking || one.at === "commit");
    const mishap = this.#armed.find((one) => mayStrike(one) && one.moment === moment && one.skip-- === 0);
    if (!mishap) return;
    if (mishap.kind.endsWith("error")) {
      this.count(`${mishap.kind} ${moment}`);
      throw new Error("Network connection lost.");
    }
    const hold = { kind: mishap.kind, released: false };
    this.#held.push(hold);
    while (!hold.released) await scheduler.wait(2);
  }
}
