import { existsSync, readFileSync } from "node:fs";
import { DiagnosticEvent, TransactionEnvelope } from "@stellar/stellar-sdk/xdr";
import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { cursorLedger, eventId, ledgerEnd } from "../../src/chains/soroban/event.ts";
import { checkReply } from "../../src/chains/soroban/get-events.ts";
import { readLedger } from "../../src/chains/soroban/get-ledgers.ts";
import { u32 } from "../../src/chains/soroban/shape.ts";
import { plain } from "../../src/chains/soroban/value.ts";
import { decodeValue, valueEncoder } from "../../src/chains/soroban/value-codec.ts";
import { toAnswer, viewEnvelope } from "../../src/chains/soroban/views.ts";
import { readEvent } from "../../src/presets/lending/events.ts";
import { accountHealth } from "../../src/presets/lending/health.ts";
import {
  accrued,
  ceil,
  floor,
  half,
  interestRates,
  parseTotals,
  RAY,
  sharesToTokens,
  tokenAmounts,
  WAD,
} from "../../src/presets/lending/math.ts";
import { rank } from "../../src/presets/lending/rank.ts";
import { Market, TOKENS } from "../../src/sim/stellar/lending/market.ts";

const percent = (number) => `${(RAY * BigInt(number)) / 100n}`;

const PARAMS = {
  baseBorrowRate: percent(1),
  slope1: percent(4),
  slope2: percent(10),
  slope3: percent(150),
  midUtilization: percent(50),
  optimalUtilization: percent(80),
  maxBorrowRate: percent(120),
  reserveFactor: 1000,
};

const marketWith = (supplied, borrowed) => ({
  lastTimestamp: 0,
  supplyIndex: RAY,
  borrowIndex: RAY,
  cash: 0n,
  revenue: 0n,
  supplied,
  borrowed,
});

describe("the contracts' arithmetic", () => {
  it("accrues a day to the last digit", () => {
    const state = marketWith(1000n * RAY, 600n * RAY);
    expect(interestRates(parseTotals(state), PARAMS).borrowRate).toBe(83333333333333333333333333n);
    const later = accrued(state, PARAMS, 86_400_000);
    expect(later).toMatchObject({
      borrowIndex: 1000228185135499265296912977n,
      supplyIndex: 1000123219973169603260333007n,
      revenue: 13689421319828181191440236n,
    });
    expect(tokenAmounts(later, 7)).toMatchObject({ supplied: 10001369111n, borrowed: 6001369111n, revenue: 136911n });
  });

  it("accrues as the simulated pool does, at any utilisation and over years", () => {
    const size = fc.bigInt({ min: 0n, max: 10n ** 36n });
    fc.assert(
      fc.property(size, fc.bigInt({ min: 0n, max: 110n }), fc.integer({ min: 0, max: 1e11 }), (supplied, used, ms) => {
        const state = marketWith(supplied, (supplied * used) / 100n);
        const pool = new Market(1, TOKENS[0], 0n);
        Object.assign(pool.state, { supplied, borrowed: state.borrowed });
        const { timeMs, ...expected } = pool.at(BigInt(ms));
        expect(accrued(state, PARAMS, ms)).toEqual(expected);
      }),
      { seed: 1, numRuns: 500 },
    );
  });

  it("turns shares into tokens within a unit of the exact quotient, on the side that each rounding names", () => {
    const index = fc.bigInt({ min: 10n ** 24n, max: 10n ** 36n });
    const shares = fc.bigInt({ min: 0n, max: 2n ** 127n - 1n });
    fc.assert(
      fc.property(shares, index, fc.integer({ min: 3, max: 18 }), (held, at, decimals) => {
        const [down, near, up] = [floor, half, ceil].map((round) => sharesToTokens(held, at, decimals, round));
        const [exact, unit] = [held * at, 10n ** BigInt(54 - decimals)];
        expect(down).toBe(exact / unit);
        expect(up).toBe(exact % unit === 0n ? down : down + 1n);
        expect([down, up]).toContain(near);
      }),
      { seed: 1, numRuns: 1_000 },
    );
  });

  it("gives suppliers and the protocol the interest that borrowers are charged, and no more", () => {
    const size = fc.bigInt({ min: RAY, max: 10n ** 36n });
    fc.assert(
      fc.property(size, fc.bigInt({ min: 0n, max: 100n }), fc.integer({ min: 0, max: 3e10 }), (supplied, used, ms) => {
        const state = marketWith(supplied, (supplied * used) / 100n);
        const later = accrued(state, PARAMS, ms);
        const charged = (later.borrowed * later.borrowIndex) / RAY - state.borrowed;
        const earned = (later.supplied * later.supplyIndex) / RAY - supplied;
        expect(earned).toBeLessThanOrEqual(charged + 2n);
        expect(earned).toBeGreaterThanOrEqual(charged - 3n - later.supplyIndex / RAY);
        expect(later.supplied - later.revenue).toBe(supplied);
        expect(later.supplyIndex).toBeGreaterThanOrEqual(RAY);
      }),
      { seed: 1, numRuns: 500 },
    );
  });

  const quotes = new Map([
    ["xlm", { supplyIndex: (RAY * 5n) / 4n, borrowIndex: RAY, price: WAD / 10n }],
    ["usdc", { supplyIndex: RAY, borrowIndex: RAY, price: WAD }],
    ["btc", { supplyIndex: RAY + 7n, borrowIndex: RAY * 3n + 11n, price: 94_123n * WAD + 1n }],
  ]);
  const holding = (supplied, owed, [held, debt] = ["xlm", "usdc"]) => ({
    supply: [{ market: held, shares: `${supplied}`, liquidationThreshold: 7800 }],
    debt: [{ market: debt, shares: `${owed}` }],
  });

  it("gives the health factor before and after a liquidation", () => {
    expect(accountHealth(holding(8000n * RAY, 800n * RAY), quotes).factor).toBe(975n * 10n ** 15n);
    expect(accountHealth(holding(7064n * RAY, 700n * RAY), quotes).factor).toBe(983914285714285714n);
  });

  it("ranks as the exact factors do, for dust and for ties that floats cannot see", () => {
    const shares = fc
      .tuple(fc.bigInt({ min: 1n, max: 999n }), fc.bigInt({ min: 0n, max: 34n }))
      .map(([digits, zeros]) => digits * 10n ** zeros);
    const market = fc.constantFrom(...quotes.keys());
    const anyone = fc.tuple(shares, shares, fc.tuple(market, market)).map((fields) => holding(...fields));
    const onTheLine = fc
      .bigInt({ min: -9n, max: 9n })
      .map((off) => holding(8000n * RAY, 780n * RAY + off * 10n ** 11n));
    fc.assert(
      fc.property(fc.array(fc.oneof(anyone, onTheLine), { minLength: 20, maxLength: 60 }), (all) => {
        const factors = all.map((one, id) => ({ id, factor: accountHealth(one, quotes).factor }));
        factors.sort((a, b) => Number(a.factor - b.factor) || a.id - b.id);
        const ids = (unsafe) => factors.filter(({ factor }) => factor < WAD === unsafe).map(({ id }) => id);
        expect(rank(new Map(all.entries()), quotes)).toMatchObject({ liquidatable: ids(true), healthy: ids(false) });
      }),
      { seed: 1, numRuns: 300 },
    );
  });
});

it("numbers events as a node does", () => {
  expect(eventId(3727845, 5, 0, 8)).toBe("0016010972359577600-0000000008");
  expect(ledgerEnd(3730843)).toBe("0016023852966477823-4294967295");
  expect(cursorLedger(ledgerEnd(3730843))).toBe(3730843);
});

const SAMPLES = new URL("../../../shared/data/soroban/", import.meta.url);
if (!existsSync(SAMPLES)) console.warn("Notice: ../shared/data/soroban is absent, so its samples are skipped.");

describe.skipIf(!existsSync(SAMPLES))("samples from the network", () => {
  const sample = (name) => JSON.parse(readFileSync(new URL(`${name}.json`, SAMPLES), "utf8"));
  const read = (contract, { topic, value }) =>
    readEvent(
      { pool: "pool", controller: "controller", nft: "nft" },
      { contract, topics: topic.map(decodeValue), value: decodeValue(value) },
    );

  it("a pool's state row gives what its views would", () => {
    const { expected, diagnosticEventXdr } = sample("pool-state-event.testnet");
    expect(DiagnosticEvent.fromXdr(diagnosticEventXdr, "base64").event.body.v0.data.toJson()).toEqual(
      decodeValue(expected.value),
    );
    const [row] = read("pool", expected).data;
    expect(tokenAmounts(parseTotals(row), 7)).toEqual({
      supplied: 7778915246n,
      borrowed: 100000000n,
      cash: 7678915246n,
      revenue: 0n,
    });
  });

  it("controller events are read, kept or refused by their layout", () => {
    const samples = sample("controller-events.samples");
    for (const { topic, value, expected } of samples) {
      expect({ decodedTopics: topic.map(decodeValue).map(plain), decodedValue: plain(decodeValue(value)) }).toEqual(
        expected,
      );
      expect(valueEncoder()(decodeValue(value))).toBe(value);
    }
    const [badDebt, limits, oldFlashLoan, oldTopic] = samples;
    expect(read("controller", badDebt).data).toMatchObject({
      accountId: 42,
      totalBorrowUsdWad: "50000000000000000000",
    });
    expect([read("controller", limits), read("controller", oldTopic)]).toEqual([null, null]);
    expect(() => read("controller", oldFlashLoan)).toThrow("is missing where u32 was expected");
  });

  describe("a page of getEvents", () => {
    const page = () => sample("getEvents.testnet").result;
    const check = (reply) => checkReply(reply, ledgerEnd(3727800), [page().events[0].contractId]);

    it("decodes, and drops an event only if it is marked as failed", () => {
      const decoded = ({ id, topics, value }) => ({ id, decodedTopics: topics.map(plain), decodedValue: plain(value) });
      expect(check(page()).events.map(decoded)).toEqual(sample("getEvents.testnet").expected);
      const reply = page();
      reply.events[0].inSuccessfulContractCall = false;
      reply.events[1].inSuccessfulContractCall = undefined;
      expect(check(reply).events).toMatchObject([{ id: reply.cursor }]);
    });

    it.each([
      ["out of order", (reply) => Object.assign(reply, { cursor: ledgerEnd(3727900) }).events.reverse()],
      ["with a cursor past its events", (reply) => reply.events.pop()],
      ["with a cursor past the head", (reply) => Object.assign(reply, { cursor: ledgerEnd(9999999) })],
      ["with another ledger's event", (reply) => Object.assign(reply.events[0], { ledger: 1 })],
      ["with another contract's event", (reply) => Object.assign(reply.events[0], { contractId: "C" })],
      ["with broken XDR", (reply) => Object.assign(reply.events[0], { value: "AAAACg==" })],
    ])("is refused %s", (_, spoil) => {
      const reply = page();
      spoil(reply);
      expect(() => check(reply)).toThrow("its getEvents reply");
    });
  });

  it("ledgers in the older format decode", () => {
    const { ledgers } = sample("getLedgers.testnet").result;
    expect(ledgers.map(({ metadataXdr }) => readLedger(metadataXdr, []))).toEqual(
      ledgers.map(({ sequence, ledgerCloseTime }) => ({
        ledger: sequence,
        closedAt: Number(ledgerCloseTime),
        events: [],
      })),
    );
  });

  it("a view is called, and its answer read, as in a real exchange", () => {
    const { transaction, result, expected } = sample("simulateTransaction.testnet");
    const operationsOf = (xdr) => TransactionEnvelope.fromXdr(xdr, "base64").toJson().tx.tx.operations;
    const call = operationsOf(transaction)[0].body.invoke_host_function.host_function.invoke_contract;
    const ours = viewEnvelope({ contract: call.contract_address, name: call.function_name, args: call.args });
    expect(operationsOf(ours)).toEqual(operationsOf(transaction));
    expect(toAnswer(result, u32)).toEqual({ kind: "value", ledger: result.latestLedger, value: expected.returnValue });
  });
});
