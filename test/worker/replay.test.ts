import { csvParse } from "d3-dsv";
import { formatUnits } from "viem";
import { expect, inject, test } from "vitest";
import { defineConfig, LOOP_REGISTRY, loop } from "../../src/index.ts";
import { chainFor } from "../../src/sim/evm/from-source.ts";
import { clock, seconds } from "./support/clock.ts";
import { deploy } from "./support/deployment.ts";
import { HOUR, nodeFor } from "./support/evm.ts";

// Real mainnet readings, collected by the authors of github.com/guilyx/loop-dune. They are not part of this project.
const files = inject("loopReadings");

/** Loop as it was when the readings end. A vault that starts weeks after the head would fail health as a typo. */
const markets = LOOP_REGISTRY.markets.map((market) => ({
  ...market,
  vaults: market.vaults.filter(({ deployBlock }) => market.chain !== "ethereum" || deployBlock < 22_627_000),
}));
const config = defineConfig(loop({ registry: { ...LOOP_REGISTRY, markets } }));

/** File, column, series and decimals. */
const COLUMNS = [
  ["lp_eth_pool", "total_borrowed", "eth.pool.total_borrowed", 18],
  ["lp_eth_pool", "base_interest_rate", "eth.pool.borrow_rate", 27],
  ["lp_eth_pool", "supply_rate", "eth.pool.supply_rate", 27],
  ["lp_eth_pool", "available_liquidity", "eth.pool.available_liquidity", 18],
  ["lp_eth_pool", "expected_liquidity", "eth.pool.expected_liquidity", 18],
  ["lp_eth_pool", "total_supply", "eth.pool.total_supply", 18],
  ["lp_eth_pool", "locked_lp_eth_balance", "eth.pool.locked_shares", 18],
  ["lp_eth_pool", "credit_manager_borrowed", "eth.vault.spectra-yneth.pool_borrowed", 18],
  ["lp_eth_pool", "credit_manager_debt_limit", "eth.vault.spectra-yneth.debt_ceiling", 18],
  ["slp_eth", "total_supply", "eth.staking.total_supply", 18],
  ["eth_yneth_cdp_vault", "spot_price", "eth.vault.spectra-yneth.spot_price", 18],
  ["slp_bnb", "total_supply", "bnb.staking.total_supply", 18],
  ["bnb_cdp_vault", "spot_price", "bnb.vault.pendle-clisbnb-apr25.spot_price", 18],
  ["loop_clisbnb_cdp_balance", "balance", "bnb.vault.pendle-clisbnb-apr25.collateral_balance", 18],
];

/** The files' times are UTC+4, and some lack their seconds. */
function recorded([file, column, id, decimals]) {
  const rows = csvParse(files[`${file}.csv`], (row) => ({
    block: Number(row.block_number),
    time: seconds(`${row.timestamp.replace(" ", "T")}+04:00`),
    exact: row.timestamp.length > 16,
    raw: row[column],
  }));
  return { id, decimals, rows };
}

function replayed(source, columns) {
  const own = columns.filter(({ id }) => source.series.some((series) => series.id === id));
  const rows = own.flatMap((column) => column.rows);
  // Every Ethereum block is at a whole slot, so a time to the minute can be moved onto one within that minute.
  const timeOf = ({ time, exact }) => (exact ? time : time + ((((1_606_824_023 - time) % 12) + 12) % 12));
  const spaced = rows
    .toSorted((a, b) => a.block - b.block)
    .filter(
      (row, index, all) =>
        row.exact || [-1, 1].every((side) => Math.abs((all[index + side]?.block ?? 0) - row.block) > 500),
    );
  return chainFor(source, {
    anchors: [...new Map(spaced.map((row) => [row.block, timeOf(row)]))],
    overrides: Object.fromEntries(
      own.map(({ id, rows }) => [id, { readings: rows.map(({ block, raw }) => [block, raw]) }]),
    ),
  });
}

test.skipIf(!files)(
  "Loop's recorded readings come out of the preset digit for digit",
  { timeout: 300_000 },
  async () => {
    clock.set("2025-06-04T00:30:00Z");
    const columns = COLUMNS.map(recorded);
    const [ethereum, bsc] = await Promise.all(config.sources.map((source) => nodeFor(replayed(source, columns))));
    const worker = await deploy(config, { ETH_RPC_URLS: ethereum.url, BSC_RPC_URLS: bsc.url });
    await worker.cycleUntilHealthy();

    for (const { id, decimals, rows } of columns) {
      const { points } = await worker.json(`/v1/series/${id}?from=${rows[0].time}`);
      const byTime = new Map(points.map((point) => [seconds(point.ts), point]));
      // By the recorded times alone, the first hour after a row and before the next must show that row.
      const expected = rows.flatMap((row, index) => {
        const [hour, next] = [Math.ceil((row.time + 60) / HOUR) * HOUR, rows[index + 1]];
        return row.exact && next?.exact && hour < next.time ? [{ hour, row, next }] : [];
      });
      expect(expected.length, id).toBeGreaterThan(180);
      for (const { hour, row, next } of expected) {
        const { block, raw, value } = byTime.get(hour);
        const inPlace = block >= row.block && block < next.block;
        expect([id, hour, inPlace, raw, value]).toEqual([
          id,
          hour,
          true,
          row.raw,
          formatUnits(BigInt(row.raw), decimals),
        ]);
      }
      // Rows timed only to the minute are placed by their blocks.
      for (const { block, raw } of points) expect(raw).toBe(rows.findLast((row) => row.block <= block)?.raw ?? raw);
    }

    const { points } = await worker.json("/data/series.eth.pool.total_supply.json");
    expect(points.at(-1)).toMatchObject({ day: "2025-06-04", raw: columns[5].rows.at(-1).raw });
  },
);
