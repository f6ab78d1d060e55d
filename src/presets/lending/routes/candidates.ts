import { between } from "drizzle-orm";
import { sum } from "es-toolkit";
import { z } from "zod";
import { freshnessAt, type Mark, worstMark } from "../../../core/freshness.ts";
import { describeDuration, isoTimeOrNull } from "../../../core/time.ts";
import type { Source } from "../../../runtime/source.ts";
import type { Api } from "../../../server/context.ts";
import { dataJson, dataRoute, type WithFreshness } from "../../../server/data-route.ts";
import { ApiError } from "../../../server/errors.ts";
import { pageQuery, pageSchema, readCursor, writeCursor } from "../../../server/paging.ts";
import { time } from "../../../server/schemas.ts";
import { type Database, inList } from "../../../store/database.ts";
import type { Health } from "../health.ts";
import { WAD } from "../math.ts";
import { ACCOUNTS_PER_PART, type Account, accounts, ranking, type Verdict, watch } from "../schema.ts";
import { accountSchema, Valuer } from "./accounts.ts";
import type { Catalogue } from "./catalogue.ts";
import { readWithCatalogue, type WithCatalogue } from "./read.ts";

/** In the order of the ranking. */
const STATUSES = ["liquidatable", "unknown", "healthy"] as const;

type Status = (typeof STATUSES)[number];

const candidateSchema = accountSchema.extend({
  status: z.enum(STATUSES).meta({ description: "By our own arithmetic; `unknown` if a price is not usable" }),
  confirmation: z.object({
    result: z.enum(["confirmed", "refuted", "unconfirmed"]).meta({ description: "What `is_liquidatable` said" }),
    ledger: z.int().nullable(),
    reason: z.string().nullable(),
  }),
  pricesPublishedAt: time.nullable().meta({ description: "Of the oldest price that the account depends on" }),
  priceAgeSeconds: z.int().nullable(),
});

export type CandidateReport = z.infer<typeof candidateSchema>;

const reportSchema = pageSchema(candidateSchema).extend({
  counts: z.object({ liquidatable: z.int(), unknown: z.int(), healthy: z.int() }).nullable(),
  rankedLedger: z.int().nullable(),
});

export type CandidatesReport = WithFreshness<z.infer<typeof reportSchema>>;

const route = dataRoute({
  path: "/v1/lending/candidates",
  summary: "Accounts with debt: the liquidatable, then those without a usable price, then the healthy, worst first",
  request: {
    query: pageQuery.extend({
      status: z.enum(STATUSES).optional(),
      allowStale: z
        .stringbool("expected true or false")
        .default(false)
        .meta({ description: "Answer even when stale." }),
    }),
  },
  responses: { 200: dataJson("The candidates", reportSchema) },
});

/** Up to `count` accounts of the ranking, from that place among those of the status. */
async function rankedIds(db: Database, status: Status | undefined, place: number, count: number): Promise<number[]> {
  // In one batch, so that the counts divide this very ranking. Where a status begins is not known before.
  const [first, last] = status && status !== STATUSES[0] ? [0, Number.MAX_SAFE_INTEGER] : [place, place + count];
  const partAt = (index: number) => Math.floor(index / ACCOUNTS_PER_PART);
  const [[polled], parts] = await db.batch([
    db.select({ counts: watch.counts }).from(watch),
    db
      .select()
      .from(ranking)
      .where(between(ranking.part, partAt(first), partAt(last)))
      .orderBy(ranking.part),
  ]);
  const sizes = STATUSES.map((name) => polled?.counts[name] ?? 0);
  const start = status ? sum(sizes.slice(0, STATUSES.indexOf(status))) : 0;
  const end = Math.min(start + place + count, status ? start + (polled?.counts[status] ?? 0) : sum(sizes));
  const skipped = partAt(first) * ACCOUNTS_PER_PART;
  const ids = ([] as number[]).concat(...parts.map((part) => part.accounts));
  return ids.slice(start + place - skipped, Math.max(0, end - skipped));
}

/** A ranking is as fresh as the older of its events and its prices. */
function rankingMark({ view, catalogue: { watch: polled } }: WithCatalogue<unknown>): Mark {
  const at = polled?.polledAt || null;
  const prices = { through: at, dueAt: at, staleAt: at === null ? 0 : at + view.maxLagSeconds, complete: at !== null };
  return worstMark([view.mark(), prices]);
}

function refuseStale({ view, catalogue }: WithCatalogue<unknown>, lagSeconds: number | null): never {
  const { halt, unconfigured, syncStatus } = view;
  const cause = catalogue.watch && view.moment.now <= view.mark().staleAt ? "Prices are" : "Events are";
  const never = catalogue.watch?.polledAt === 0 ? "No price has been read yet." : "The first sync has not finished.";
  const lag = lagSeconds === null ? never : `${cause} ${describeDuration(lagSeconds)} behind.`;
  const advice = "An account can be liquidatable and not be listed: watch the chain directly, or pass allowStale=true.";
  throw new ApiError(
    503,
    "stale",
    `${unconfigured ?? halt ?? syncStatus.fault ?? syncStatus.underway ?? lag} ${advice}`,
  );
}

function describeConfirmation(account: Account, verdict: Verdict | undefined): CandidateReport["confirmation"] {
  const unconfirmed = (reason: string) => ({ result: "unconfirmed" as const, ledger: null, reason });
  if (!verdict) return unconfirmed("the contract was not asked");
  if ("reason" in verdict) return unconfirmed(verdict.reason);
  if (account.ledger > verdict.ledger) return unconfirmed("the account has changed since the contract was asked");
  return { result: verdict.liquidatable ? "confirmed" : "refuted", ledger: verdict.ledger, reason: null };
}

function describePrices({ supply, debt }: Account, { markets, watch: polled }: Catalogue, now: number) {
  const times = [...supply, ...debt].map(({ market }) => polled?.prices[markets.get(market)?.asset ?? ""]?.at ?? 0);
  const oldest = Math.min(...times) || null;
  return { pricesPublishedAt: isoTimeOrNull(oldest), priceAgeSeconds: oldest && Math.max(0, now - oldest) };
}

function statusFor(health: Health | null): Status {
  if (!health) return "unknown";
  return health.factor < WAD ? "liquidatable" : "healthy";
}

/** The ranking is seconds old, so the page is valued afresh, and put in order again. */
function describePage({ view, catalogue, rows }: WithCatalogue<Account[]>): CandidateReport[] {
  const { now } = view.moment;
  const valuer = new Valuer(catalogue, now, true);
  // An account that cannot be valued sorts between the liquidatable and the healthy.
  const order = (health: Health | null) => (health ? 2n * health.factor : 2n * WAD - 1n);
  return rows
    .filter(({ debt }) => debt.length > 0)
    .map((account) => ({ account, health: valuer.health(account) }))
    .sort((a, b) => Number(order(a.health) - order(b.health)) || a.account.id - b.account.id)
    .map(({ account, health }) => ({
      status: statusFor(health),
      ...valuer.describe(account, health),
      confirmation: describeConfirmation(account, catalogue.watch?.verdicts[account.id]),
      ...describePrices(account, catalogue, now),
    }));
}

export function candidateRoute(api: Api, source: Source): void {
  api.openapi(route, async (c) => {
    const { runtime, reads } = c.var;
    const { status, allowStale, limit, cursor } = c.req.valid("query");
    const place = readCursor(cursor, z.int().nonnegative()) ?? 0;
    const ranked = await runtime.withSchema((db) => rankedIds(db, status, place, limit + 1));
    const next = ranked.length > limit ? writeCursor(place + limit) : null;
    const ids = ranked.slice(0, limit);
    const found = await readWithCatalogue(c, source, (db) =>
      db.select().from(accounts).where(inList(accounts.id, ids)),
    );

    const mark = rankingMark(found);
    reads.setMark(found.view, mark);
    c.header("Cache-Control", "no-store");
    const { stale, lagSeconds } = freshnessAt(mark, found.view.moment.now);
    if (stale && !allowStale) refuseStale(found, lagSeconds);
    const { counts = null, rankedLedger = null } = found.catalogue.watch ?? {};
    // The first ranking may have come between the two reads, and an empty page must not pass for its answer.
    const whole = ranked.length > 0 || !counts || place >= (status ? counts[status] : sum(Object.values(counts)));
    if (!whole) throw new ApiError(503, "unavailable", "The ranking changed during the request. Ask again.");
    return c.json({ items: describePage(found), next, counts, rankedLedger }, 200);
  });
}
