import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import type { Mark } from "../../core/freshness.ts";
import { between, intersect, union } from "../../core/ranges.ts";
import { wholeNumber } from "../../core/settings.ts";
import { isoTime } from "../../core/time.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import type { Api } from "../../server/context.ts";
import { badParameter } from "../../server/errors.ts";
import { stateFreshness } from "../../server/freshness.ts";
import { listQuery, listSchema, pageOf, readCursor } from "../../server/paging.ts";
import { errors, json, time } from "../../server/schemas.ts";
import type { SorobanEvent } from "./event.ts";
import { EventTable, positionAfter } from "./event-table.ts";
import type { SorobanSource } from "./source.ts";
import { currentState, type SorobanState } from "./state.ts";
import { encodeValue, plain } from "./value.ts";

export const LAST_LEDGER = 999_999_999;

const eventSchema = z.object({
  id: z.string(),
  ledger: z.int(),
  closedAt: time,
  txHash: z.string(),
  contract: z.string(),
  topics: z.array(z.unknown()),
  value: z.unknown().meta({ description: "Integers of 64 bits and more are decimal strings, and bytes are hex" }),
  xdr: z.object({ topics: z.array(z.string()), value: z.string() }),
});

export function describeEvent({ id, ledger, closedAt, txHash, contract, topics, value }: SorobanEvent) {
  const decoded: { topics: unknown[]; value: unknown } = { topics: topics.map(plain), value: plain(value) };
  const xdr = { topics: topics.map(encodeValue), value: encodeValue(value) };
  return { id, ledger, closedAt: isoTime(closedAt), txHash, contract, ...decoded, xdr };
}

const ledger = wholeNumber(1, LAST_LEDGER);

export const ledgersQuery = {
  fromLedger: ledger.default(1),
  toLedger: ledger.default(LAST_LEDGER).meta({ description: "Included." }),
};

export function checkLedgers(from: number, to: number): void {
  if (to < from) throw badParameter("toLedger", "expected a ledger that is not before fromLedger");
}

export const SEARCH_NOTE = "With two filters or more, a page can be short, or empty, and still have a `next`.";

/** As `pageOf`, for a search that may have stopped early. */
export function pageOfSearch<Row>(rows: Row[], limit: number, keyOf: (row: Row) => number, stop: number | undefined) {
  const page = pageOf(rows, limit, keyOf);
  return page.next || stop === undefined ? page : { rows, next: pageOf([stop, stop], 1, Number).next };
}

/** The source's mark, but complete if those ledgers are. */
export function markOfLedgers(view: SourceView<SorobanState>, state: SorobanState, from: number, to: number): Mark {
  const { missing, lost } = view.syncStatus.coverage;
  const unread = intersect(union(missing, lost, state.rereads), between(from, to + 1));
  return { ...view.mark(), complete: unread.length === 0 && (state.confirmedAt !== null || to <= state.cursor) };
}

const query = z.object({
  contract: z.string().trim().toUpperCase().optional(),
  topic0: z.string().optional().meta({ description: "The first topic, as text." }),
  topic1: z.string().optional(),
  ...ledgersQuery,
  ...listQuery,
});

export function eventRoutes(api: Api, source: SorobanSource): void {
  const route = createRoute({
    method: "get",
    path: `/v1/soroban/${source.id}/events`,
    summary: "Contract events, oldest first",
    description: SEARCH_NOTE,
    request: { query },
    responses: { 200: json("The events", listSchema(eventSchema)), ...errors(400, 503) },
  });

  api.openapi(route, async (c) => {
    const { fromLedger, toLedger, limit, cursor, maxLag, ...filter } = c.req.valid("query");
    checkLedgers(fromLedger, toLedger);
    // An empty list would say that the contract has had no events.
    if (filter.contract !== undefined && !source.contracts.includes(filter.contract)) {
      throw badParameter("contract", `expected one that ${source.id} follows: ${source.contracts.join(", ")}`);
    }
    const view = await c.var.runtime.view(source);
    const state = currentState(view.state, source);
    const freshness = stateFreshness(c, markOfLedgers(view, state, fromLedger, toLedger), maxLag);

    const after = Math.max(positionAfter(Math.max(fromLedger, state.start) - 1), readCursor(cursor, z.int()) ?? 0);
    const through = positionAfter(Math.min(toLedger, state.cursor));
    const table = new EventTable(c.var.runtime.db, view.progress?.number ?? 0);
    const { events, stop } = await table.search(after, through, limit + 1, filter);
    const { rows, next } = pageOfSearch(events, limit, ({ position }) => position, stop);
    return c.json({ items: rows.map(describeEvent), next, freshness }, 200);
  });
}
