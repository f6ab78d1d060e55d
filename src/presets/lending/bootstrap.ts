import { and, eq, gt } from "drizzle-orm";
import { clamp, range } from "es-toolkit";
import type { ChainContext } from "../../chains/soroban/protocol.ts";
import type { Answer, View } from "../../chains/soroban/views.ts";
import type { RowCache } from "../../store/row-cache.ts";
import { accountsById, allMarkets, lastAccountId } from "./queries.ts";
import { LendingRows } from "./rows.ts";
import { type Account, activity, keyAfter } from "./schema.ts";
import type { MarketState, Params } from "./shapes.ts";
import { countShares } from "./share-sums.ts";
import { NO_SUCH_ACCOUNT, type Views } from "./views.ts";

// Views answer only for a node's latest ledger, and reading every account takes many ledgers. So each answer is taken
// on its own: once the events have caught up with it, it still holds unless one of them has touched its subject since.

export interface Snapshot {
  markets: { id: string; params: Params; state: MarketState }[];
  /** `held` is null for an account that no longer exists. */
  accounts: { id: number; held: Pick<Account, "owner" | "spoke" | "mode" | "supply" | "debt"> | null }[];
}

export interface BootstrapCheckpoint {
  /** The next account id to ask for, and the highest that is known to have existed. */
  next: number;
  lastFound: number;
  /** How many ids past `lastFound` are asked for. By default `bootstrapIdGap`. */
  idGap?: number;
  /** The accounts that could not be read, or changed meanwhile. */
  again: number[];
  /** The markets still to read, once the accounts have been. */
  markets?: string[];
}

/** After this many unused ids in a row, shares that nobody holds are left for the audit to report. */
const MAX_ID_GAP = 100_000;
const CALLS_PER_ACCOUNT = 3;
/** A snapshot is one row, and an account with ten positions takes 3 KB of it. */
const MAX_ACCOUNTS_PER_SLICE = 200;

/** What could not be read is asked for again in a later slice, so only a slice that reads nothing fails. */
function requireSome(answers: readonly (readonly [subject: string, answer: Answer<unknown> | undefined])[]): void {
  const failures = answers.flatMap(([subject, answer]) =>
    answer && answer.kind !== "value" ? `The state of ${subject} cannot be read: ${answer.reason}` : [],
  );
  if (failures.length > 0 && failures.length === answers.length) throw new Error(failures[0]);
}

const stillHolds = (chain: ChainContext, ledgers: readonly number[], changedAt = 0): boolean =>
  changedAt <= Math.min(...ledgers) && Math.max(...ledgers) <= chain.state.cursor;

type Reading = Snapshot["accounts"][number] & { ledgers: number[]; failure?: Answer<unknown> };

async function readAccount(chain: ChainContext, views: Views, id: number): Promise<Reading> {
  const failed = (failure: Answer<unknown>) => ({ id, held: null, ledgers: [], failure });
  const call = <Output>(view: View<Output>) => chain.view({ ...view, batched: true });
  const attributes = await call(views.attributes(id));
  if (attributes.kind === "failed" && attributes.code === NO_SUCH_ACCOUNT) {
    return { id, held: null, ledgers: [attributes.ledger] };
  }
  if (attributes.kind !== "value") return failed(attributes);
  const [holdings, owner] = await Promise.all([call(views.holdings(id)), call(views.owner(id))]);
  if (holdings.kind !== "value") return failed(holdings);
  if (owner.kind !== "value") return failed(owner);
  const held = { owner: owner.value, spoke: attributes.value.spokeId, mode: attributes.value.mode, ...holdings.value };
  return { id, held, ledgers: [attributes.ledger, holdings.ledger, owner.ledger] };
}

/** Reads markets from the views. The snapshot leaves out those that failed, or changed meanwhile. */
export async function readMarkets(chain: ChainContext, views: Views, ids: readonly string[]) {
  const answers = await Promise.all(ids.map(async (id) => ({ id, answer: await chain.view(views.stored(id)) })));
  await chain.catchUp();
  const ours = await allMarkets(chain.db);
  const markets = answers.flatMap(({ id, answer }) =>
    answer.kind === "value" && stillHolds(chain, [answer.ledger], ours.get(id)?.ledger)
      ? [{ id, ...answer.value }]
      : [],
  );
  return { snapshot: { markets, accounts: [] }, answers };
}

/** Whether accounts may exist past the ids that were asked for. */
async function mayLackAccounts({ db, lastUnreadLedger }: ChainContext): Promise<boolean> {
  // Ids count up, so if an account was opened after the last unread ledger, the highest id is known.
  const afterGaps = gt(activity.key, keyAfter(lastUnreadLedger));
  const opened = and(eq(activity.kind, "Open"), afterGaps);
  if ((await db.select({ key: activity.key }).from(activity).where(opened).limit(1)).length > 0) return false;

  const held = await countShares(db);
  return [...(await allMarkets(db)).values()].some(
    ({ id, state: pool }) =>
      pool &&
      (held.total("supply", id) + BigInt(pool.revenue) < BigInt(pool.supplied) ||
        held.total("debt", id) < BigInt(pool.borrowed)),
  );
}

/**
 * One slice of a bootstrap. No view lists accounts, but ids count up, so it asks for each id until `minIdGap` in a row
 * do not exist. Then it reads the markets. While they have shares that no account holds, it looks twice as far.
 */
export async function bootstrap(
  chain: ChainContext,
  views: Views,
  minIdGap: number,
  saved: BootstrapCheckpoint | null,
): Promise<{ snapshot?: Snapshot; checkpoint: BootstrapCheckpoint | null }> {
  const checkpoint: BootstrapCheckpoint = { next: 1, lastFound: 0, again: [], ...saved };
  const { markets: unread, idGap = minIdGap, ...search } = checkpoint;
  if (unread?.length === 0) {
    const goOn = idGap < MAX_ID_GAP && (await mayLackAccounts(chain));
    return { checkpoint: goOn ? { ...search, idGap: Math.min(2 * idGap, MAX_ID_GAP) } : null };
  }
  if (unread) {
    const { snapshot, answers } = await readMarkets(chain, views, unread.slice(0, Math.max(1, chain.viewsLeft)));
    requireSome(answers.map(({ id, answer }) => [`market ${id}`, answer]));
    const markets = unread.filter((id) => !snapshot.markets.some((read) => read.id === id));
    return { snapshot, checkpoint: { ...checkpoint, markets } };
  }

  const lastFound = Math.max(checkpoint.lastFound, await lastAccountId(chain.db));
  const room = clamp(
    Math.floor((chain.viewsLeft * chain.viewsPerRequest) / CALLS_PER_ACCOUNT),
    1,
    MAX_ACCOUNTS_PER_SLICE,
  );
  const repeated = checkpoint.again.slice(0, room);
  const next = Math.min(checkpoint.next + room - repeated.length, Math.max(checkpoint.next, lastFound + idGap + 1));
  const ids = [...repeated, ...range(checkpoint.next, next)];
  if (ids.length === 0) {
    return { checkpoint: { ...checkpoint, markets: [...(await allMarkets(chain.db)).keys()] } };
  }

  const readings = await Promise.all(ids.map((id) => readAccount(chain, views, id)));
  requireSome(readings.map(({ id, failure }) => [`account ${id}`, failure]));
  await chain.catchUp();
  const ours = await accountsById(chain.db, ids);
  const holding = readings.filter(
    ({ id, ledgers, failure }) => !failure && stillHolds(chain, ledgers, ours.get(id)?.ledger),
  );
  return {
    snapshot: { markets: [], accounts: holding.map(({ id, held }) => ({ id, held })) },
    checkpoint: {
      next,
      idGap,
      lastFound: Math.max(lastFound, ...readings.map(({ id, held }) => (held ? id : 0))),
      again: [...checkpoint.again.slice(room), ...readings.filter((one) => !holding.includes(one)).map(({ id }) => id)],
    },
  };
}

export function restore(cache: RowCache, { markets, accounts }: Snapshot, ledger: number): Promise<void> {
  const ids = accounts.map(({ id }) => id);
  return LendingRows.edit(cache, ids, (rows) => {
    for (const { id, params, state } of markets) {
      Object.assign(rows.market(id), { params, state, ledger, paramsLedger: ledger });
    }
    for (const { id, held } of accounts) {
      const account = held ? rows.account(id, held.owner, ledger) : rows.existingAccount(id, ledger);
      if (account) Object.assign(account, held ?? { supply: [], debt: [] }, { closed: !held, wholeAt: ledger });
      for (const { market } of held ? [...held.supply, ...held.debt] : []) rows.ensureMarket(market);
    }
  });
}
