import type { Projection } from "../../sync/stream/definition.ts";
import { EventError } from "../../sync/stream/errors.ts";
import type { SorobanEvent } from "./event.ts";
import type { LogEntry } from "./log.ts";
import type { Protocol } from "./protocol.ts";
import { ShapeError } from "./shape.ts";
import { plain } from "./value.ts";

/** Throws an `EventError` that ends with the advice, if the protocol knows the event and cannot read it. */
export function decodeEvent(protocol: Protocol, event: SorobanEvent, advice: string): unknown {
  try {
    return protocol.decode(event);
  } catch (error) {
    if (!(error instanceof ShapeError)) throw error;
    const name = event.topics.slice(0, 2).map(plain).join("/").slice(0, 100);
    const problem = `Event ${event.id} (${name}) in ledger ${event.ledger} cannot be read: its ${error.description}.`;
    throw new EventError(event, `${problem} Deploy a version that reads it, or ${advice}.`);
  }
}

export function protocolProjection(protocol: Protocol): Projection<LogEntry> {
  const advice = "have that ledger read again with `tidemark run --force`";
  return {
    version: protocol.version,
    tables: protocol.tables,
    appendOnly: protocol.appendOnly,
    async project(entries, rows, { gaps }) {
      // A snapshot always comes alone.
      const [first] = entries;
      if (first?.snapshot) return protocol.restore(rows, first.snapshot, first.ledger);
      const facts = entries
        .map((entry) => (entry.fact === undefined ? decodeEvent(protocol, entry, advice) : entry.fact))
        .filter((fact) => fact !== null);
      if (facts.length > 0) await protocol.project(rows, facts, gaps);
    },
  };
}
