// @module-tag slow
import { execFileSync } from "node:child_process";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { formatUnits } from "viem";
import { afterAll, beforeAll, expect, test } from "vitest";
import { compile, launch } from "../anvil/start.ts";
import { ONE_USDC, ONE_WETH, uniswapChain } from "../anvil/uniswap-chain.ts";
import { command } from "./support/in-process.ts";
import { get, isHealthy } from "./support/instance.ts";
import { project, ROOT, start, URL_PRINTED, until } from "./support/process.ts";

const HOUR = 3_600;
const now = Math.floor(Date.now() / 1000);
afterAll(() => anvil.stop());

let anvil;
let chain;
let cwd;
const add = (line) => command(`add ${line} --rpc-url ${anvil.url}`, { cwd });
const balancesOf = ({ address }) =>
  Promise.all([chain.usdc, chain.weth].map((one) => one.read("balanceOf", [address])));

/** By pool, how much of each token has moved in swaps. */
const moved = { pair: [0n, 0n], pool: [0n, 0n] };

beforeAll(async () => {
  anvil = await launch({ timestamp: now - 6 * HOUR });
  chain = await uniswapChain(anvil.url, compile("Uniswap.sol"));
  await chain.mineAt(now - 4 * HOUR);
  for (const [name, sell] of Object.entries({ pair: chain.sellToPair, pool: chain.sellToPool })) {
    for (const [side, amount] of [70_000n * ONE_USDC, 9n * ONE_WETH].entries()) {
      const before = await balancesOf(chain[name]);
      await sell(side, amount);
      for (const [token, after] of (await balancesOf(chain[name])).entries()) {
        moved[name][token] += (after - before[token]) * (token === side ? 1n : -1n);
      }
    }
  }
  await chain.mineAt(now - 60 * 60);
  await chain.node.mine({ blocks: 100, interval: 36 });
  cwd = await project();
  expect((await add(chain.pair.address)).stdout).toContain("usdc-weth.volume1");
  expect((await add(`${chain.pool.address} --uniswap`)).stdout).toContain("usdc-weth-500.price0");
});

test("a new project with a v2 and a v3 pool is healthy, and has their reserves, prices and volumes", async () => {
  writeFileSync(join(cwd, ".env"), `CHAIN_31337_RPC_URLS=${anvil.url}\nMAX_LAG=3h`);
  const instance = start(["schedule", "--port", "0"], { cwd });
  const [url] = await instance.printed(URL_PRINTED);
  await until(() => isHealthy(url));

  const [sqrtPrice] = await chain.pool.read("slot0");
  const reserves = await chain.pair.read("getReserves");
  const wethPrices = {
    pair: (1e12 * Number(reserves[0])) / Number(reserves[1]),
    pool: Number(((10n ** 24n) << 192n) / sqrtPrice ** 2n) / 1e12,
  };
  for (const [name, prefix] of Object.entries({ pair: "usdc-weth", pool: "usdc-weth-500" })) {
    const pointsOf = async (id) => (await get(`${url}/v1/series/${prefix}.${id}`)).points;
    const newest = async (id) => (await pointsOf(id)).at(-1).value;
    for (const [side, decimals] of [6, 18].entries()) {
      expect(await newest(`reserve${side}`)).toBe(formatUnits((await balancesOf(chain[name]))[side], decimals));
      const volumes = await pointsOf(`volume${side}`);
      expect(volumes.reduce((sum, { raw }) => sum + BigInt(raw), 0n)).toBe(moved[name][side]);
    }
    expect(Number(await newest("price1"))).toBeCloseTo(wethPrices[name], 8);
    expect(Number(await newest("price0")) * wethPrices[name]).toBeCloseTo(1, 12);
  }
  await instance.killGroup("SIGINT");
});

test("what it wrote type-checks", () => {
  const compilerOptions = { paths: { tidemark: [join(ROOT, "src/index.ts")] } };
  const files = ["tidemark.config.ts", join(ROOT, "src/store/sql.d.ts")];
  const tsconfig = { extends: join(ROOT, "tsconfig.json"), compilerOptions, include: [], files };
  writeFileSync(join(cwd, "tsconfig.json"), JSON.stringify(tsconfig));
  for (const scope of ["@cloudflare", "@types"])
    symlinkSync(join(ROOT, "node_modules", scope), join(cwd, "node_modules", scope));
  expect(execFileSync(join(ROOT, "node_modules/.bin/tsc"), { cwd, encoding: "utf8" })).toBe("");
});

test("a pool that is there already, and a contract that is no pool, are refused", async () => {
  const before = readFileSync(join(cwd, "tidemark.config.ts"), "utf8");
  const refusal = (code, words) => ({ code, stdout: "", stderr: expect.stringContaining(words) });
  expect(await add(`${chain.pool.address} --name other`)).toEqual(refusal(2, "has this pool already"));
  expect(await add(chain.vault.address)).toEqual(refusal(2, "Say what the contract is"));
  expect(await add(`${chain.vault.address} --uniswap`)).toEqual(refusal(1, "no Uniswap v2 or v3 pool"));
  expect(readFileSync(join(cwd, "tidemark.config.ts"), "utf8")).toBe(before);
});

test("a fork that has another Swap event gets no volume, rather than one of zero", async () => {
  const { address } = chain.pool;
  const code = await chain.node.getCode({ address });
  await chain.node.setCode({ address, bytecode: code.replace("c42079f94a6350d7", "c42079f94a6350d8") });
  await chain.node.mine({ blocks: 1 });
  const { stdout, stderr } = await add(`${address} --print`);
  expect(stdout).toContain("uniswapV3Price");
  expect(stdout).not.toContain("volume");
  expect(stderr).toContain("the volume is left out");
});
