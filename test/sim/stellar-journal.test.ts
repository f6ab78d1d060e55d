import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import lending from "../../examples/lending.config.ts";
import { createNode } from "../../src/sim/stellar/node.ts";
import { scratch } from "../cli/support/process.ts";

test("a Stellar node that is restarted on its journal has the same books, however long it was down", () => {
  const [controller, pool, nft] = lending.sources[0].contracts;
  const traffic = { perLedger: 0.01, perLiveLedger: 0.5, accounts: 20 };
  const journal = join(scratch(), "ledgers.txt");
  const spec = { seed: 1, passphrase: "", contracts: { controller, pool, nft }, startLedger: 100, history: 500 };
  const start = () => createNode({ ...spec, traffic, journal });
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());

  for (const hoursDown of [0, 5]) {
    vi.advanceTimersByTime(hoursDown * 3_600_000);
    const node = start();
    const before = node.actions.books(null);
    vi.advanceTimersByTime(600_000);
    const after = node.actions.books(null);
    expect(after.events).toBeGreaterThan(before.events + 30);
    expect(start().actions.books(null)).toEqual(after);
  }
});
