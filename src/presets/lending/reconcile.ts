import { randomInt, range } from "es-toolkit";
import type { AuditOrder, Finding, Visit } from "../../chains/soroban/projection.ts";
import type { Answer } from "../../chains/soroban/views.ts";
import type { Holdings } from "./health.ts";
import { allMarkets, lastAccountId, someAccounts } from "./queries.ts";
import { CALLS_PER_MARKET, compared, flawOf, reconcileMarkets, unchecked } from "./reconcile-markets.ts";
import { reconcileShares } from "./reconcile-shares.ts";
import type { Views } from "./views.ts";

/** What is left to compare. The sample is every `stride`th account id from `next` to `last`. */
export interface AuditCarry {
  markets: string[];
  suspects: number[];
  sample: { next: number; stride: number; last: number };
}

const SAMPLED_ACCOUNTS = 20;
const CALLS_PER_ACCOUNT = 2;

/** Without `loanToValue`, which the controller refreshes with no event. */
function describe({ supply, debt }: Holdings): string {
  const positions = [
    ...supply.map(({ market, shares, liquidationThreshold }) => `${shares} in ${market} at ${liquidationThreshold}`),
    ...debt.map(({ market, shares }) => `${shares} owed to ${market}`),
  ];
  return positions.sort().join(", ") || "no position";
}

async function reconcileAccounts(visit: Visit, views: Views, ids: readonly number[]): Promise<Finding[]> {
  const ask = (id: number) => Promise.all([id, visit.view(views.holdings(id)), visit.view(views.owner(id))]);
  const answers = await Promise.all(ids.map(ask));
  await visit.catchUp();
  const ours = await someAccounts(visit.db, ids);

  return answers.flatMap(([id, holdings, owner]) => {
    const account = ours.get(id);
    function check<Output>(what: string, answer: Answer<Output>, own: Output, show: (value: Output) => string) {
      const subject = `account ${id} ${what}`;
      const flaw = flawOf(visit, answer);
      if (flaw !== null || answer.kind !== "value") return unchecked(subject, `${flaw}`);
      if (account && account.ledger > answer.ledger) return unchecked(subject, "it changed while it was being read");
      return compared(subject, show(own), show(answer.value), answer.ledger);
    }
    const positions = check<Holdings>("positions", holdings, account ?? { supply: [], debt: [] }, describe);
    // The NFT refuses to name the owner of an account that is gone, and that is how we see it too.
    const open = account?.closed === false;
    if (!open && owner.kind === "failed" && owner.code !== null) return [positions];
    return [positions, check("owner", owner, open ? account.owner : "none", String)];
  });
}

async function plan({ db }: Visit, { sample, suspects }: AuditOrder): Promise<AuditCarry> {
  // One id more than we know of, in case it is the newest account that is missing.
  const last = (await lastAccountId(db)) + 1;
  const stride = Math.ceil(last / (sample ?? SAMPLED_ACCOUNTS));
  return {
    markets: [...(await allMarkets(db)).keys()],
    suspects: [...new Set(suspects.flatMap((subject) => /^account (\d+)/.exec(subject)?.[1] ?? []).map(Number))],
    sample: { next: randomInt(1, stride + 1), stride, last },
  };
}

/** The share sums, then the markets, then some accounts: as much of that as one step can call. */
export async function reconcile(visit: Visit, views: Views, order: AuditOrder, carry: AuditCarry | null) {
  if (!carry) return { ...(await reconcileShares(visit, order)), carry: await plan(visit, order) };

  if (carry.markets.length > 0) {
    const room = Math.floor(visit.calls / CALLS_PER_MARKET);
    const findings = await reconcileMarkets(visit, views, carry.markets.slice(0, room));
    return { findings, carry: { ...carry, markets: carry.markets.slice(room) } };
  }

  const room = Math.floor(visit.calls / CALLS_PER_ACCOUNT);
  const suspects = carry.suspects.slice(0, room);
  const { stride, last, next: first } = carry.sample;
  const next = first + stride * (room - suspects.length);
  const ids = new Set([...suspects, ...range(first, Math.min(next, last + 1), stride)]);
  const rest = { markets: [], suspects: carry.suspects.slice(room), sample: { next, stride, last } };
  return {
    findings: await reconcileAccounts(visit, views, [...ids]),
    carry: rest.suspects.length > 0 || next <= last ? rest : null,
  };
}
