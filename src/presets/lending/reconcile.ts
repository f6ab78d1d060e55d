import { randomInt, range } from "es-toolkit";
import type { AuditRequest, ChainContext, Comparison, Subject } from "../../chains/soroban/protocol.ts";
import type { Answer } from "../../chains/soroban/views.ts";
import { between, size, subtract, union } from "../../core/ranges.ts";
import type { Holdings } from "./health.ts";
import { accountsById, allMarkets, lastAccountId } from "./queries.ts";
import {
  CALLS_PER_MARKET,
  compared,
  marketSubject,
  reconcileMarkets,
  unchecked,
  whyNotComparable,
} from "./reconcile-markets.ts";
import { reconcileShares } from "./reconcile-shares.ts";
import type { Views } from "./views.ts";

/** What is left to compare. The sample is every `stride`th account id from `next` to `last`. */
export interface AuditCheckpoint {
  markets: string[];
  /** The accounts that were wrong before are compared from this id on. */
  nextSuspect: number;
  sample: { next: number; stride: number; last: number };
}

const accountSubject = (id: number, part: "positions" | "owner"): Subject => ({
  kind: `account ${part}`,
  number: id,
  name: `account ${id} ${part}`,
});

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

async function reconcileAccounts(chain: ChainContext, views: Views, ids: readonly number[]): Promise<Comparison[]> {
  const ask = (id: number) => Promise.all([id, chain.view(views.holdings(id)), chain.view(views.owner(id))]);
  const answers = await Promise.all(ids.map(ask));
  await chain.catchUp();
  const ours = await accountsById(chain.db, ids);

  return answers.flatMap(([id, holdings, owner]) => {
    const account = ours.get(id);
    function check<Output>(
      part: "positions" | "owner",
      answer: Answer<Output>,
      own: Output,
      show: (value: Output) => string,
    ) {
      const subject = accountSubject(id, part);
      const obstacle = whyNotComparable(chain, answer);
      if (obstacle !== null || answer.kind !== "value") return unchecked(subject, `${obstacle}`);
      if (account && account.ledger > answer.ledger) return unchecked(subject, "it changed while it was being read");
      return compared(subject, show(own), show(answer.value), answer.ledger);
    }
    const positions = check<Holdings>("positions", holdings, account ?? { supply: [], debt: [] }, describe);
    // The NFT refuses to name the owner of a closed account, so its refusal agrees with a closed or absent row.
    const open = account?.closed === false;
    const refused = owner.kind === "failed" && owner.code !== null;
    const named: Answer<string> = refused && !open ? { kind: "value", ledger: owner.ledger, value: "none" } : owner;
    return [positions, check("owner", named, open ? account.owner : "none", String)];
  });
}

/** The first slice: the share sums, and a plan for the rest. */
async function begin(chain: ChainContext, request: AuditRequest) {
  const { comparisons, writes } = await reconcileShares(chain, request);
  const markets = [...(await allMarkets(chain.db)).keys()];
  // A market that a rebuild has removed is never compared again, so its mismatches are cleared here.
  for (const kind of Object.keys(request.suspects)) {
    const [what = "", market] = kind.split(" of ");
    if (market && !markets.includes(market))
      comparisons.push({ subject: marketSubject(what, market), outcome: "match" });
  }
  // One id more than we know of, in case it is the newest account that is missing.
  const last = (await lastAccountId(chain.db)) + 1;
  const stride = Math.ceil(last / (request.sample ?? SAMPLED_ACCOUNTS));
  const sample = { next: randomInt(1, stride + 1), stride, last };
  return { comparisons, writes, checkpoint: { markets, nextSuspect: 0, sample } };
}

/** The share sums, then the markets, then some accounts: as much of that as one step can call. */
export async function reconcile(
  chain: ChainContext,
  views: Views,
  request: AuditRequest,
  checkpoint: AuditCheckpoint | null,
) {
  if (!checkpoint) return begin(chain, request);

  if (checkpoint.markets.length > 0) {
    const room = Math.floor(chain.viewsLeft / CALLS_PER_MARKET);
    const comparisons = await reconcileMarkets(chain, views, checkpoint.markets.slice(0, room));
    return { comparisons, checkpoint: { ...checkpoint, markets: checkpoint.markets.slice(room) } };
  }

  const room = Math.floor(chain.viewsLeft / CALLS_PER_ACCOUNT);
  const wrong = union(request.suspects["account positions"] ?? [], request.suspects["account owner"] ?? []);
  const waiting = subtract(wrong, between(0, checkpoint.nextSuspect));
  const suspects = waiting.flatMap(([from, to]) => range(from, Math.min(to, from + room))).slice(0, room);
  const nextSuspect = Math.max(checkpoint.nextSuspect, ...suspects.map((id) => id + 1));

  const { stride, last, next: first } = checkpoint.sample;
  const next = first + stride * (room - suspects.length);
  const ids = new Set([...suspects, ...range(first, Math.min(next, last + 1), stride)]);
  const isDone = size(waiting) === suspects.length && next > last;
  return {
    comparisons: await reconcileAccounts(chain, views, [...ids]),
    checkpoint: isDone ? null : { markets: [], nextSuspect, sample: { next, stride, last } },
  };
}
