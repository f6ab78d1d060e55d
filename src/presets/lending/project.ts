import type { SorobanEvent } from "../../chains/soroban/event.ts";
import type { Ranges } from "../../core/ranges.ts";
import type { RowCache } from "../../store/row-cache.ts";
import { ACTIONS, type Fact, type FactOf } from "./events.ts";
import { type Movement, OpenLiquidation } from "./liquidation.ts";
import { interestRates, parseTotals, RAY } from "./math.ts";
import { LendingRows } from "./rows.ts";
import type { Account, Market, Side } from "./schema.ts";
import { type Leg, type MarketState, marketId, type Position } from "./shapes.ts";

/** A new market gets no state row from the pool. */
const NEW_MARKET = {
  supplyIndex: `${RAY}`,
  borrowIndex: `${RAY}`,
  cash: "0",
  supplied: "0",
  borrowed: "0",
  revenue: "0",
};

/** Applies facts in the chain's order. Events hold totals and not differences, so each overwrites. */
class Projector {
  readonly #rows: LendingRows;
  readonly #gaps: Ranges;
  #liquidation: OpenLiquidation | undefined;

  constructor(rows: LendingRows, gaps: Ranges) {
    this.#rows = rows;
    this.#gaps = gaps;
  }

  apply({ type, event, data }: Fact): void {
    const rows = this.#rows;
    const { ledger } = event;
    switch (type) {
      case "states":
        for (const { hubId, asset, ...state } of data)
          this.#setState(event, rows.market(marketId({ hubId, asset })), state);
        break;
      case "params":
        for (const { params, ...key } of data) {
          const market = Object.assign(rows.market(marketId(key)), { params, paramsLedger: ledger });
          this.#setState(event, market, market.state ?? { lastTimestamp: event.closedAt * 1000, ...NEW_MARKET });
        }
        break;
      case "created":
        rows.log(event, { kind: "MarketCreated", market: marketId({ hubId: data.hubId, asset: data.baseAsset }) });
        break;
      case "listed":
        rows.market(marketId(data)).listings[data.spokeId] = data.config;
        break;
      case "delisted":
        delete rows.market(marketId(data)).listings[data.spokeId];
        break;
      case "mint":
        rows.account(data.accountId, data.owner, ledger).wholeAt = ledger;
        rows.log(event, { kind: "Open", account: data.accountId, detail: { owner: data.owner } });
        break;
      case "transfer":
        rows.account(data.accountId, data.owner, ledger);
        rows.log(event, { kind: "Transfer", account: data.accountId, detail: { owner: data.owner } });
        break;
      case "burn":
        // The account keeps its positions, since its last batch may follow. Ids are not reused, so it stays closed.
        rows.account(data.accountId, data.owner, ledger).closed = true;
        rows.log(event, { kind: "Close", account: data.accountId });
        break;
      case "batch":
        this.#applyBatch(event, data);
        break;
      case "liquidation": {
        const { accountId: account, liquidator, repaidUsdWad: repaidUsd, bonusBps } = data;
        const terms = { account, liquidator, repaidUsd, bonusBps: Number(bonusBps) };
        this.#liquidation = new OpenLiquidation({ ...rows.origin(event), ...terms });
        rows.addLiquidation(this.#liquidation.row);
        break;
      }
      case "badDebt":
        this.#writeOff(event, data);
        break;
      case "note": {
        const { kind, accountId: account, hubId, asset, amount, ...detail } = data;
        const market = hubId === undefined || asset === undefined ? null : marketId({ hubId, asset });
        rows.log(event, { kind, account, market, amount, detail });
        break;
      }
    }
  }

  /** Whether every ledger between the two was read. */
  #isUnbroken(since: number, ledger: number): boolean {
    return !this.#gaps.some(([from, to]) => from < ledger && to - 1 > since);
  }

  #setState(event: SorobanEvent, market: Market, state: MarketState): void {
    Object.assign(market, { state, ledger: event.ledger });
    const params = this.#isUnbroken(market.paramsLedger, event.ledger) ? market.params : null;
    const rates = params && interestRates(parseTotals(state), params);
    this.#rows.recordState(event, {
      market: market.id,
      state,
      borrowRate: rates && `${rates.borrowRate}`,
      depositRate: rates && `${rates.depositRate}`,
    });
  }

  #applyBatch(event: SorobanEvent, { accountId, attributes, deposits, borrows }: FactOf<"batch">["data"]): void {
    const account = Object.assign(this.#rows.account(accountId, attributes.owner, event.ledger), attributes);
    const movements = [
      ...deposits.map(({ liquidationThreshold, liquidationBonus, loanToValue, liquidationFees, ...leg }) =>
        this.#applyLeg(event, account, "supply", leg, {
          liquidationThreshold,
          liquidationBonus,
          loanToValue,
          liquidationFees,
        }),
      ),
      ...borrows.map((leg) => this.#applyLeg(event, account, "debt", leg, {})),
    ];
    if (this.#liquidation?.row.txHash === event.txHash) this.#liquidation.add(accountId, movements);
  }

  /** The leg's index is ignored, since it can be an accrued figure that the pool never stored. */
  #applyLeg(event: SorobanEvent, account: Account, side: Side, leg: Leg, risk: object): Movement {
    const { action, scaledAmount: shares, amount } = leg;
    const market = marketId(leg);
    const positions: Position[] = account[side];
    const place = positions.findIndex((position) => position.market === market);
    const before = BigInt(positions[place]?.shares ?? 0);
    positions.splice(place < 0 ? positions.length : place, 1, ...(shares === "0" ? [] : [{ market, shares, ...risk }]));

    const change = this.#isUnbroken(account.wholeAt, event.ledger) ? BigInt(shares) - before : null;
    const kind = ACTIONS[action] ?? `Action${action}`;
    this.#rows.ensureMarket(market);
    this.#rows.log(event, {
      kind,
      account: account.id,
      market,
      side,
      amount,
      shares,
      sharesChange: change?.toString(),
    });
    return { kind, market, amount, change };
  }

  /** A cleanup publishes no batch: this event alone says that the positions are gone. */
  #writeOff(event: SorobanEvent, { accountId, ...totals }: FactOf<"badDebt">["data"]): void {
    const rows = this.#rows;
    rows.log(event, { kind: "BadDebt", account: accountId, detail: totals });
    const account = rows.existingAccount(accountId, event.ledger);
    if (!account) return;
    const known = this.#isUnbroken(account.wholeAt, event.ledger);
    for (const side of ["supply", "debt"] as const) {
      for (const { market, shares } of known ? account[side] : []) {
        rows.log(event, {
          kind: "WriteOff",
          account: accountId,
          market,
          side,
          shares: "0",
          sharesChange: `-${shares}`,
        });
      }
    }
    Object.assign(account, { supply: [], debt: [], closed: true });
  }
}

export async function project(cache: RowCache, facts: readonly Fact[], gaps: Ranges): Promise<void> {
  const ids = facts.flatMap(({ data }) => ("accountId" in data ? (data.accountId ?? []) : []));
  await LendingRows.edit(cache, ids, (rows) => {
    const projector = new Projector(rows, gaps);
    for (const fact of facts) projector.apply(fact);
  });
}
