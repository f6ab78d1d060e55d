import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, it, onTestFinished } from "vitest";
import { parseKeys, readWalVariables } from "../../src/chains/wal/variables.ts";
import { Verifier } from "../../src/chains/wal/verify.ts";
import { entryPrice, money, quantity, trade } from "../../src/presets/exchange/engine/position.ts";
import { answerPull, createWalSigner, EMPTY_LOG, exchange, generateWalKey } from "../../src/presets/exchange/index.ts";
import { SimulatedLog } from "../../src/sim/exchange/log.ts";
import { Venue } from "../../src/sim/exchange/venue.ts";

const PUBLIC_KEY = "8a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c";
const KEY = { key_id: "k1", public_key: PUBLIC_KEY, from_seq: 1 };
const note = (payload = {}) => ({ type: "note", payload });

const signer = await createWalSigner({ logId: "demo", keyId: "k1", privateKey: "01".repeat(32) });
const vector = await signer.seal(EMPTY_LOG, [
  { ts: 1767225600000000, ...note() },
  { ts: 1767225600000001, type: "funding", payload: { account: "alice", market: "BTC-USD", amount: "-1.25" } },
]);

describe("the writer", () => {
  it("makes the protocol's test vector", () => {
    expect(signer.publicKey).toBe(PUBLIC_KEY);
    expect(vector.tip).toEqual({ seq: 2, hash: "a35e262c2d4723a37eacda1ae8367874f014522d9715f6d429343a34e2f41ee1" });
    expect(vector.batch.sig).toBe(
      "fe1625dde640b6081d605ac7ffb268e72d7728087dde4f794deb00216696529d1c8d1390895293a19b6447385f2e68d2b74363439015ec29c0a61341e60f270c",
    );
  });

  it("writes any text so that the reader gets it back", async () => {
    const fresh = await createWalSigner({ logId: "demo", keyId: "k1", privateKey: generateWalKey() });
    const verifier = new Verifier("demo", [{ ...KEY, public_key: fresh.publicKey }]);
    const roundTrip = fc.asyncProperty(fc.string({ unit: "binary" }), async (text) => {
      const { batch } = await fresh.seal(EMPTY_LOG, [note({ text })]);
      expect((await verifier.verify(EMPTY_LOG, [batch])).records[0].payload).toEqual({ text });
    });
    await fc.assert(roundTrip, { seed: 1 });
  });

  it.each([
    [[], "1 to 256 records"],
    [Array(257).fill(note()), "1 to 256 records"],
    [[note({ text: "x".repeat(17_000) })], "over 16384 bytes"],
    [Array(40).fill(note({ text: "x".repeat(15_000) })), "over 524288 bytes"],
    [[{ ...note(), ts: 1.5 }], "whole microseconds"],
    [[note([])], "an object as its payload"],
  ])("refuses what a reader would halt on (%#)", (entries, message) =>
    expect(signer.seal(EMPTY_LOG, entries)).rejects.toThrow(message),
  );

  it("answers pulls with whole batches, and with the protocol's errors", async () => {
    const log = new SimulatedLog("demo");
    for (const size of [2, 3, 4]) await log.append(Array(size).fill(note()), 0);
    const pull = async (query) => {
      const { status, body } = await answerPull(log, new URLSearchParams(query));
      return body.error ? `${status} ${body.error}` : body.batches.map(({ last_seq }) => last_seq);
    };
    expect(await pull("after_seq=0&limit=8")).toEqual([2, 5]);
    expect(await pull("after_seq=2&limit=1")).toEqual([5]);
    expect(await pull("after_seq=0&limit=0")).toEqual([]);
    expect(await pull("after_seq=3")).toBe("409 not_a_boundary");
    expect(await pull("after_seq=10")).toBe("409 ahead_of_log");
    expect(await pull("after_seq=-1")).toBe("400 bad_request");
    const held = pull("after_seq=9&wait_ms=20000");
    await log.append([note()], 0);
    expect(await held).toEqual([10]);
    log.truncate(2);
    expect(await pull("after_seq=0")).toBe("410 truncated");
  });
});

describe("the reader", () => {
  it("refuses a batch with any one character changed", async () => {
    const verifier = new Verifier("demo", [KEY]);
    const { records } = vector.batch;
    expect((await verifier.verify(EMPTY_LOG, [vector.batch])).records).toHaveLength(2);
    for (const [index, text] of records.entries()) {
      for (let place = 0; place < text.length; place++) {
        const changed = text.slice(0, place) + (text[place] === "1" ? "2" : "1") + text.slice(place + 1);
        const verified = await verifier.verify(EMPTY_LOG, [{ ...vector.batch, records: records.with(index, changed) }]);
        expect(verified).toEqual({ records: [], halt: expect.any(String) });
      }
    }
  });

  it.each([
    ['{"size":"1","size":"2"}', "the same key twice"],
    ['{"a":{"b":1,"\\u0062":1}}', "the same key twice"],
    ['{ "a": {"a": "\\":\\u003a"}, "b": 1.0 }', "signature does not verify"],
  ])("reads the payload %s as far as: %s", async (payload, reason) => {
    const text = vector.batch.records[0].replace('"payload":{}', `"payload":${payload}`);
    const batch = { ...vector.batch, last_seq: 1, records: [text] };
    expect((await new Verifier("demo", [KEY]).verify(EMPTY_LOG, [batch])).halt).toContain(reason);
  });

  it.each([
    ["another log", "staging", KEY, "signature does not verify"],
    ["a key that begins inside it", "demo", { ...KEY, from_seq: 2 }, "outside the range"],
    ["a key that ends inside it", "demo", { ...KEY, to_seq: 1 }, "outside the range"],
  ])("refuses a true batch for %s", async (_, logId, key, reason) => {
    expect((await new Verifier(logId, [key]).verify(EMPTY_LOG, [vector.batch])).halt).toContain(reason);
  });
});

describe("WAL_KEYS", () => {
  it("reads the same however it is spelt", () => {
    const typed = [{ key_id: "k1", public_key: ` 0x${PUBLIC_KEY.toUpperCase()}`, from_seq: "1" }];
    const env = { WAL_URL: "https://engine.test/v1/wal/", WAL_LOG_ID: "demo" };
    for (const WAL_KEYS of [typed, `\ufeff${JSON.stringify(typed, null, 2).replaceAll("\n", "\r\n")}\n`]) {
      expect(readWalVariables({ ...env, WAL_KEYS })).toMatchObject({ url: "https://engine.test/", keys: [KEY] });
    }
  });

  it.each([
    [[{ ...KEY, toSeq: 5 }], "WAL_KEYS[0] has no option toSeq"],
    [[{ ...KEY, from_seq: 9, to_seq: 5 }], "WAL_KEYS[0].to_seq is 5"],
    [[KEY, KEY], "an earlier key has that id"],
    [[{ ...KEY, public_key: "abc" }], "64 hex digits"],
    [[], "at least one key"],
  ])("names what is wrong with %j", (keys, message) => expect(() => parseKeys(JSON.stringify(keys))).toThrow(message));

  it("never repeats key material, which may be a private key pasted by mistake", () => {
    const secret = "5e".repeat(64);
    for (const keys of [[{ ...KEY, public_key: secret }], [secret], { k1: secret }]) {
      expect(() => parseKeys(JSON.stringify(keys))).toThrow(/^(?![\s\S]*5e5e)/);
    }
  });
});

describe("positions", () => {
  it("come out as in the protocol's worked example", () => {
    let held = { size: 0n, cost: 0n };
    let realized = 0n;
    const fills = [
      ["1", "100"],
      ["2", "101"],
      ["-1", "110"],
      ["-5", "90"],
      ["3", "80"],
    ];
    const rows = fills.map(([size, price]) => {
      held = trade(held, quantity.parse(size), quantity.parse(price));
      realized += held.realized;
      const entry = entryPrice(held);
      return [
        quantity.format(held.size),
        money.format(held.cost),
        entry && quantity.format(entry),
        money.format(realized),
      ];
    });
    expect(rows).toEqual([
      ["1", "100", "100", "0"],
      ["3", "302", "100.66666666", "0"],
      ["2", "201.3333333333333334", "100.66666666", "9.3333333333333334"],
      ["-3", "270", "90", "-12"],
      ["0", "0", null, "18"],
    ]);
  });

  it("never make or lose a unit of money", () => {
    const upTo = (max) => fc.oneof(fc.bigInt({ min: 1n, max: 5n }), fc.bigInt({ min: 1n, max }));
    const fills = fc.array(fc.tuple(fc.constantFrom(1n, -1n), upTo(10n ** 38n), upTo(10n ** 38n)));
    const conserves = fc.property(fills, (all) => {
      let [held, realized, cash] = [{ size: 0n, cost: 0n }, 0n, 0n];
      for (const [sign, size, price] of all) {
        held = trade(held, sign * size, price);
        realized += held.realized;
        cash -= sign * size * price;
        expect(realized - (held.size < 0n ? -held.cost : held.cost)).toBe(cash);
        expect(held.size === 0n ? held.cost === 0n : held.cost >= 0n).toBe(true);
      }
    });
    fc.assert(conserves, { seed: 1, numRuns: 500 });
  });
});

it.each([
  [{ vaults: { template: "9c3e:Exchange.Vault:Vault" } }, "the package's name and not its id"],
  [{ vaults: { fields: { ballance: "x" } } }, "vaults.fields has no option ballance"],
  [{ vault: {} }, "has no option vault"],
  [{ vaults: { template: "#exchange:Exchange.Deposit:DepositReceipt" } }, "another template for each table"],
])("refuses the mapping %j", (tables, message) => expect(() => exchange({ canton: { tables } })).toThrow(message));

it("gives the demo the same history after a restart", async () => {
  const directory = mkdtempSync(join(tmpdir(), "tidemark-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const [first, second] = [1, 2].map(() => new Venue({ journal: join(directory, "ticks.txt") }));
  await first.replayJournal(1.8e15);
  await first.tick(1.8e15);
  await second.replayJournal(1.9e15);
  expect(second.log.tip).toEqual(first.log.tip);
  expect(second.ledger.contracts).toEqual(first.ledger.contracts);
  expect(first.log.tip.seq).toBeGreaterThan(1_000);
});
