import { range } from "es-toolkit";
import type { Visit } from "../../chains/soroban/projection.ts";
import type { Answer } from "../../chains/soroban/views.ts";
import type { Database } from "../../store/database.ts";
import type { Write } from "../../store/write.ts";
import { Draft } from "./draft.ts";
import { allMarkets, lastAccountId, someAccounts } from "./queries.ts";
import type { Account } from "./schema.ts";
import type { MarketState, Params } from "./shapes.ts";
import { NO_SUCH_ACCOUNT, type Views } from "./views.ts";

// Views answer only for a node's latest ledger, and reading every account takes many ledgers. So each answer is taken
// on its own: once the events have caught up with it, it still holds unless one of them has touched its subject since.

export interface Snapshot {
  markets: { id: string; params: Params; state: MarketState }[];
  /** `held` is null for an account that no longer exists. */
  accounts: { id: number; held: Pick<Account, "owner" | "spoke" | "mode" | "supply" | "debt"> | null }[];
}

export type BootstrapCarry =
  /** `again` are the accounts that could not be read, or changed meanwhile. */
  { next: number; lastFound: number; again: number[] } | { markets: string[] };

const CALLS_PER_ACCOUNT = 3;

/** What could not be read is asked for again in a later slice, so only a slice that reads nothing fails. */
function requireSome(answers: readonly (readonly [subject: string, answer: Answer<unknown> | undefined])[]): void {
  const failures = answers.flatMap(([subject, answer]) =>
    answer && answer.kind !== "value" ? `The state of ${subject} cannot be read: ${answer.reason}` : [],
  );
  if (failures.length > 0 && failures.length === answers.length) throw new Error(failures[0]);
}

const stillHolds = (visit: Visit, ledgers: readonly number[], changedAt = 0): boolean =>
  changedAt <= Math.min(...ledgers) && Math.max(...ledgers) <= visit.state.cursor;

type Reading = Snapshot["accounts"][number] & { ledgers: number[]; failure?: Answer<unknown> };

async function readAccount(visit: Visit, views: Views, id: number): Promise<Reading> {
  const failed = (failure: Answer<unknown>) => ({ id, held: null, ledgers: [], failure });
  const attributes = await visit.view(views.attributes(id));
  if (attributes.kind === "failed" && attributes.code === NO_SUCH_ACCOUNT) {
    return { id, held: null, ledgers: [attributes.ledger] };
  }
  if (attributes.kind !== "value") return failed(attributes);
  const [holdings, owner] = await Promise.all([visit.view(views.holdings(id)), visit.view(views.owner(id))]);
  if (holdings.kind !== "value") return failed(holdings);
  if (owner.kind !== "value") return failed(owner);
  const held = { owner: owner.value, spoke: attributes.value.spokeId, mode: attributes.value.mode, ...holdings.value };
  return { id, held, ledgers: [attributes.ledger, holdings.ledger, owner.ledger] };
}

/** The snapshot has those of the markets that could be read. */
export async function readMarkets(visit: Visit, views: Views, ids: readonly string[]) {
  const answers = await Promise.all(ids.map(async (id) => ({ id, answer: await visit.view(views.stored(id)) })));
  await visit.catchUp();
  const ours = await allMarkets(visit.db);
  const markets = answers.flatMap(({ id, answer }) =>
    answer.kind === "value" && stillHolds(visit, [answer.ledger], ours.get(id)?.ledger)
      ? [{ id, ...answer.value }]
      : [],
  );
  return { snapshot: { markets, accounts: [] }, answers };
}

/**
 * No view lists accounts, but ids count up. The search ends `idGap` ids after the last account that is known to have
 * existed; if there are more, the audit that follows finds shares that nobody holds.
 */
export async function bootstrap(
  visit: Visit,
  views: Views,
  idGap: number,
  carried: BootstrapCarry | null,
): Promise<{ snapshot: Snapshot; carry: BootstrapCarry | null }> {
  const carry = carried ?? { next: 1, lastFound: await lastAccountId(visit.db), again: [] };
  if ("markets" in carry) {
    const { snapshot, answers } = await readMarkets(visit, views, carry.markets.slice(0, Math.max(1, visit.calls)));
    requireSome(answers.map(({ id, answer }) => [`market ${id}`, answer]));
    const markets = carry.markets.filter((id) => !snapshot.markets.some((read) => read.id === id));
    return { snapshot, carry: markets.length > 0 ? { markets } : null };
  }

  const room = Math.max(1, Math.floor(visit.calls / CALLS_PER_ACCOUNT));
  const repeated = carry.again.slice(0, room);
  const next = Math.min(carry.next + room - repeated.length, carry.lastFound + idGap + 1);
  const ids = [...repeated, ...range(carry.next, next)];
  if (ids.length === 0) {
    return { snapshot: { markets: [], accounts: [] }, carry: { markets: [...(await allMarkets(visit.db)).keys()] } };
  }

  const readings = await Promise.all(ids.map((id) => readAccount(visit, views, id)));
  requireSome(readings.map(({ id, failure }) => [`account ${id}`, failure]));
  await visit.catchUp();
  const ours = await someAccounts(visit.db, ids);
  const holding = readings.filter(
    ({ id, ledgers, failure }) => !failure && stillHolds(visit, ledgers, ours.get(id)?.ledger),
  );
  return {
    snapshot: { markets: [], accounts: holding.map(({ id, held }) => ({ id, held })) },
    carry: {
      next,
      lastFound: Math.max(carry.lastFound, ...readings.map(({ id, held }) => (held ? id : 0))),
      again: [...carry.again.slice(room), ...readings.filter((one) => !holding.includes(one)).map(({ id }) => id)],
    },
  };
}

export async function restore(db: Database, { markets, accounts }: Snapshot, ledger: number): Promise<Write[]> {
  const draft = await Draft.over(
    db,
    accounts.map(({ id }) => id),
  );
  for (const { id, params, state } of markets)
    Object.assign(draft.market(id), { params, state, ledger, paramsLedger: ledger });
  for (const { id, held } of accounts) {
    const account = held ? draft.account(id, held.owner, ledger) : draft.find(id, ledger);
    if (account) Object.assign(account, held ?? { supply: [], debt: [] }, { closed: !held, wholeAt: ledger });
    for (const { market } of held ? [...held.supply, ...held.debt] : []) draft.mention(market);
  }
  return draft.writes();
}
