// @module-tag slow
import { formatUnits } from "viem";
import { expect, inject, test } from "vitest";
import config from "../../examples/uniswap.config.ts";
import { createClient } from "../../src/client/index.ts";
import { DAY, HOUR, isoTime } from "../../src/core/time.ts";
import { clock, seconds } from "../worker/support/clock.ts";
import { deploy, networks, untilByAlarm } from "../worker/support/deployment.ts";
import { ONE_USDC, ONE_WETH, uniswapChain } from "./uniswap-chain.ts";

const { url, contracts } = inject("ethereumAnvil");
const FIRST_DAY = seconds("2026-01-02T00:00:00Z");
const DAYS = 9;

/** Formulas work in doubles, and the figures here in integers. */
const expectNear = (actual, expected) => expect(Number(actual) / expected).toBeCloseTo(1, 10);

test("the Uniswap example gives what the contracts say, and its alert fires and clears", async () => {
  const { node, usdc, weth, vault, pool, mineAt, sellToPool } = await uniswapChain(url, contracts);
  const usdcInPool = () => usdc.read("balanceOf", [pool.address]);

  /** What the contracts say now. The price is in millionths of a millionth. */
  async function figures() {
    const [sqrtPrice] = await pool.read("slot0");
    const price = ((10n ** 24n) << 192n) / sqrtPrice ** 2n;
    const tvl = (await usdcInPool()) * 10n ** 6n + ((await weth.read("balanceOf", [pool.address])) * price) / ONE_WETH;
    const share = await vault.read("convertToAssets", [10n ** 18n]);
    return { price: Number(price) / 1e12, tvl: Number(tvl) / 1e12, share };
  }

  // Past the example's start block. Then each day has swaps both ways, but for a quiet one, and some yield.
  await node.mine({ blocks: 100, interval: 1 });
  const days = [];
  for (let day = 0; day < DAYS; day++) {
    const start = FIRST_DAY + day * DAY;
    const sales = day === 3 ? [] : [BigInt(40_000 + 9_001 * day) * ONE_USDC + 1n, BigInt(30 - day) * ONE_WETH];
    let volume = 0n;
    for (const [side, amount] of sales.entries()) {
      await mineAt(start + (5 + 9 * side) * HOUR);
      const before = await usdcInPool();
      await sellToPool(side, amount);
      volume += ((await usdcInPool()) - before) * (side === 0 ? 1n : -1n);
    }
    await mineAt(start + 20 * HOUR);
    await usdc.send("mint", vault.address, BigInt(100 + 10 * day) * ONE_USDC);
    days.push({ ts: isoTime(start), volume, ...(await figures()) });
  }

  /** The chain's last blocks lead up to the time. anvil calls a block final when it is 64 deep. */
  async function passTo(time) {
    await mineAt(time - 70);
    await node.mine({ blocks: 70, interval: 1 });
    clock.set(isoTime(time));
  }
  const end = FIRST_DAY + DAYS * DAY;
  await passTo(end + HOUR / 2);
  const hook = await networks.mount("webhook");
  const worker = await deploy(config, { ETH_RPC_URLS: url, ALERT_URL: hook.url });
  await worker.cycleUntilHealthy();

  const fetch = (to, init) => worker.fetch(to.replace("https://api.test", ""), init);
  const client = createClient<typeof config>("https://api.test", { fetch, throwIfStale: true });
  const period = { from: FIRST_DAY, to: end - 1, interval: "1d" };
  const { rows } = await client.query(["price", "tvl", "volume", "vault.apy"], period);
  expect(rows.map(({ ts }) => ts)).toEqual(days.map(({ ts }) => ts));
  for (const [day, { values }] of rows.entries()) {
    const { price, tvl, volume, share } = days[day];
    expectNear(values.price, price);
    expectNear(values.tvl, tvl);
    expect(values.volume).toBe(formatUnits(volume, 6));
    if (day >= 7) expectNear(values["vault.apy"], (Number(share) / Number(days[day - 7].share)) ** (365 / 7) - 1);
    else if (day < 6) expect(values["vault.apy"]).toBeNull();
  }
  expect(days.map(({ volume }) => volume > 0n).filter(Boolean)).toHaveLength(DAYS - 1);
  expect((await client.series("vault.price", period)).points.map(({ raw }) => raw)).toEqual(
    days.map(({ share }) => share),
  );

  // WETH is dumped, which the head shows at once, and the alert only when it has lasted two hours.
  const messages = async () => (await hook.act("requests")).map(({ body }) => JSON.parse(body));
  const usdcBefore = await usdcInPool();
  await sellToPool(1, 2_000n * ONE_WETH);
  const low = await figures();
  const latest = await client.snapshot("ethereum", { at: "latest" });
  expect(latest).toMatchObject({ final: false, values: { "pool.usdc": await usdcInPool() } });
  expectNear(latest.derived.tvl, low.tvl);

  async function alertAfter(hours, state) {
    await passTo(end + hours * HOUR + HOUR / 2);
    await worker.cycleUntilHealthy();
    await untilByAlarm(async () => (await worker.json("/v1/alerts")).alerts[0].state === state);
  }
  await alertAfter(1, "pending");
  expect(await messages()).toEqual([]);
  await alertAfter(3, "firing");
  await sellToPool(0, usdcBefore - (await usdcInPool()));
  await alertAfter(4, "ok");
  await untilByAlarm(async () => (await messages()).length >= 2);
  const [fired, cleared, ...more] = await messages();
  expect([fired.event, cleared.event, more]).toEqual(["firing", "cleared", []]);
  expectNear(fired.value, low.tvl);
  expectNear(cleared.value, (await figures()).tvl);
});
