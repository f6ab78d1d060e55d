// Gives the simulated nodes their faults, and counts those that the Worker has really met.
import { mapValues } from "es-toolkit";

/** Faults that need no name of their own in the tally. */
export const unnamed = (patches) => patches.map((patch) => ({ name: "upstream fault", patch }));

export class Upstream {
  #platform;
  #nodes;
  #count;
  /** By node. */
  #faults = new Map();

  constructor(platform, nodes, count) {
    this.#platform = platform;
    this.#nodes = nodes;
    this.#count = count;
  }

  /** `fault` has a `name`, and a `patch` of the node's options or a function that gives one. Null mends the node. */
  async set(nodeName, fault) {
    const node = this.#nodes[nodeName];
    const former = this.#faults.get(nodeName);
    if (!former && !fault) return;
    const timesMet = await this.#timesMet(node);
    const wasMet = timesMet > former?.timesMet;
    if (wasMet) this.#count(former.name);
    const patch = typeof fault?.patch === "function" ? fault.patch(node) : fault?.patch;
    await node.set({ ...mapValues(former?.patch ?? {}, () => null), ...patch }, { fault, wasMet });
    this.#faults.set(nodeName, fault && { name: fault.name, patch, timesMet });
  }

  async mend() {
    for (const name of Object.keys(this.#nodes)) await this.set(name, null);
  }

  /** Of a node that cannot tell which answers its faults have changed, every request counts. */
  #timesMet(node) {
    return node.timesMet?.() ?? this.#platform.requests.get(node.url.split("/").at(-1)) ?? 0;
  }
}
