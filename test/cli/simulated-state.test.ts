import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import lending from "../../examples/lending.config.ts";
import { dataFolder } from "../../src/cli/local/data-folder.ts";
import { prepareFolder } from "../../src/cli/local/simulated-state.ts";
import { defineConfig, evm } from "../../src/index.ts";
import { SUPPLY } from "./support/chain.ts";
import { scratch } from "./support/process.ts";

const grid = (series) => defineConfig({ sources: [evm({ id: "main", chainId: 1, rpcUrlsVar: "URLS", series })] });

/** Readies the folder as `dev` does, and tells whether it found the data of the one before. */
function findsItsData(state, configFile, config) {
  const folder = dataFolder(state, configFile, true);
  prepareFolder(folder, config.sources);
  const found = existsSync(join(folder, "data"));
  writeFileSync(join(folder, "data"), "");
  return found;
}

test("a Stellar simulation keeps its data until its start ledger moves, and leaves another config's alone", () => {
  const state = scratch();
  const moved = { sources: [{ ...lending.sources[0], startLedger: 1_000 }] };
  findsItsData(state, "tidemark.config.ts", grid([SUPPLY]));
  findsItsData(state, "stellar/tidemark.config.ts", lending);
  expect(findsItsData(state, "stellar/tidemark.config.ts", lending)).toBe(true);
  expect(findsItsData(state, "stellar/tidemark.config.ts", moved)).toBe(false);
  expect(findsItsData(state, "tidemark.config.ts", grid([SUPPLY]))).toBe(true);
});

test("simulated data outlasts a new series, but not a change that alters the made-up values", () => {
  const state = scratch();
  const other = { ...SUPPLY, id: "other", address: `0x${"2".repeat(40)}` };
  findsItsData(state, "a.ts", grid([SUPPLY]));
  expect(findsItsData(state, "a.ts", grid([{ ...SUPPLY, id: "renamed" }, other]))).toBe(true);
  expect(findsItsData(state, "a.ts", grid([{ ...SUPPLY, decimals: 6 }, other]))).toBe(false);
});
