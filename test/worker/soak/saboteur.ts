const isCommit = (sql) => /UPDATE ("?\w+"?\.)?"tidemark_progress"/.test(sql);

/** Springs a round's mishaps on the Worker, each at one of its operations. */
export class Saboteur {
  #timeline;
  #count;
  #armed = [];
  /** The mishaps that have struck, and that the test has yet to carry out. */
  #struck = [];
  #wait;
  /** Whether something has been committed, and whether something has been published, since the last check. */
  changed = { store: false, bucket: false };

  constructor(platform, count) {
    this.#timeline = platform.timeline;
    this.#count = count;
    platform.onOperation = (...operation) => this.#meet(...operation);
  }

  arm(mishaps) {
    this.#armed = structuredClone(mishaps);
  }

  /** Lets the Worker work for at most so long, until it stores something or a mishap strikes. Gives those that have. */
  async watch(ms) {
    this.#wait = this.#timeline.wait(this.#hasNews ? 0 : ms);
    await this.#wait.done;
    return this.#struck.splice(0);
  }

  get #hasNews() {
    return this.changed.store || this.changed.bucket || this.#struck.length > 0;
  }

  #meet(kind, name, moment) {
    const commits = kind === "store" && isCommit(name);
    if (moment === "after") {
      if (/^put .*\.parquet$/.test(name)) this.#count("file archived");
      this.changed.store ||= commits;
      this.changed.bucket ||= /^put .*manifest\.json$/.test(name);
    }
    const operations = commits ? ["commit", kind] : [kind];
    const mishap = this.#armed.find((one) => operations.includes(one.at) && one.moment === moment && one.skip-- === 0);
    const isError = mishap?.kind.endsWith("error");
    if (mishap && !isError) this.#struck.push(mishap.kind);
    // The operation goes on only after a delay, so the test has its turn first.
    if (this.#hasNews) this.#wait?.move(0);
    if (!isError) return;
    this.#count(`${mishap.kind} ${moment} the effect`);
    throw new Error("Network connection lost.");
  }
}
