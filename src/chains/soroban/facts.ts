import type { SorobanEvent } from "./event.ts";
import type { Projection } from "./projection.ts";
import { ShapeError } from "./shape.ts";
import { plain } from "./value.ts";

export interface Facts {
  facts: unknown[];
  /** The first ledger that cannot be projected. `facts` are those of the ledgers before it. */
  unreadable?: { ledger: number; problem: string };
}

export const READ_OR_ACCEPT = "Deploy a version that reads it, or give up on that ledger with `tidemark gaps accept`.";

export function factsOf(projection: Projection | undefined, events: readonly SorobanEvent[]): Facts {
  const facts: unknown[] = [];
  let beforeThisLedger = 0;
  for (const [index, event] of projection ? events.entries() : []) {
    const { id, ledger, topics } = event;
    if (ledger !== events[index - 1]?.ledger) beforeThisLedger = facts.length;
    try {
      const fact = projection?.read(event);
      if (fact !== null) facts.push(fact);
    } catch (error) {
      if (!(error instanceof ShapeError)) throw error;
      const name = topics.slice(0, 2).map(plain).join("/").slice(0, 100);
      const problem = `Event ${id} (${name}) in ledger ${ledger} cannot be read: its ${error.description}.`;
      return { facts: facts.slice(0, beforeThisLedger), unreadable: { ledger, problem } };
    }
  }
  return { facts };
}
