import { describe, expect, test } from "vitest";
import { defineConfig, LOOP_REGISTRY, loop } from "../../../src/index.ts";
import { chainFor } from "../../../src/sim/evm/from-source.ts";
import { ADMIN, deploy } from "../support/deployment.ts";
import { address, blockHoursAgo, configOf, indexer, nodeFor, tokenSeries } from "../support/evm.ts";

/** Follows `next` to the end, and gives each finding as a line. */
async function verify(worker, request = {}, afterEachPage = () => {}) {
  const lines = [];
  for (let cursor = request.cursor; ; ) {
    const page = await (await worker.post("/admin/verify", { ...request, cursor })).json();
    await afterEachPage();
    lines.push(
      ...page.findings.map(({ level, scope, subject, message }) => `${level} [${scope}] ${subject}: ${message}`),
    );
    if (page.next === null) return { ...page, lines };
    cursor = page.next;
  }
}

const matching = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

describe("any config", () => {
  test("a sound one has no findings, with or without start blocks, and needs no database", async () => {
    const { worker } = await indexer();
    expect(await verify(worker)).toMatchObject({ summary: "1 source, 3 series", lines: [], done: 8, total: 8 });
    await worker.redeploy(configOf(tokenSeries(undefined)));
    expect((await verify(worker)).lines).toEqual([]);
    expect(worker.d1.queries).toBe(0);
  });

  test("each endpoint's chain id, key and archive depth are checked, and no URL is shown", async () => {
    const pruned = (style) => ({ prunedBelow: { block: -128, style } });
    const kinds = [{}, { chainId: 56 }, { down: "http-401" }, pruned("missing-trie-node"), pruned("empty-result")];
    const { worker, nodes } = await indexer({ nodes: [...kinds, { answersFromLatest: true }] });
    const { lines } = await verify(worker);
    expect(lines).toEqual(
      matching(
        /^fail \[chain\] connection: .*127.0.0.1.*chain id 56, not 1/,
        /^fail \[chain\] connection: .*401/,
        /^fail .* archive depth: .*missing trie node/,
        /^fail .* archive depth: /,
        /^fail .* archive depth: .*another block/,
      ),
    );
    for (const { url } of nodes) expect(String(lines)).not.toContain(url.slice(-32));
  });

  test("other code at Multicall3's address is found out", async () => {
    const { worker } = await indexer({ nodes: [{ multicallLies: true }] });
    expect((await verify(worker)).lines).toEqual(matching(/^fail .* Multicall3: supply answers otherwise through 0x/));
  });

  test("every wrong series is reported, and a revert stops nothing", async () => {
    const start = blockHoursAgo(99);
    const overrides = {
      supply: { undecodable: [{ from: 0 }] },
      price: { reverts: [{ from: blockHoursAgo(10), reason: "stale feed" }] },
    };
    const { worker, series } = await indexer({ chain: { overrides, multicallBlock: null } });
    const [supply, held] = series;
    await worker.redeploy(
      configOf([
        ...series,
        { ...held, id: "early", startBlock: start - 5 },
        { ...held, id: "ahead", startBlock: 99_000_000 },
        { ...supply, id: "typo", call: "function totalSuply() view returns (uint256)" },
        { ...supply, id: "nowhere", address: address(7), startBlock: undefined },
      ]),
    );
    expect((await verify(worker)).lines).toEqual(
      matching(
        /^note .* Multicall3: there is no code/,
        new RegExp(`^fail .* early startBlock: .* no code at block ${start - 5}; it was deployed in ${start}`),
        /^fail .* ahead startBlock: .* beyond the head/,
        /^fail .* supply: the answer does not decode/,
        /^note .* price: latest\(\) reverts with "stale feed" .* gave a value/,
        /^fail .* typo: totalSuply\(\) reverts .* every earlier/,
        /^fail .* nowhere: there is no contract/,
      ),
    );
  });

  test("a missing variable is a finding, and a wrong source or cursor a refusal", async () => {
    const worker = await deploy(configOf(tokenSeries(1)));
    expect((await verify(worker)).lines).toEqual(matching(/^fail \[chain\] variables: RPC_URLS is not set/));
    expect((await worker.post("/admin/verify", { sources: ["other"] })).status).toBe(400);
    expect((await worker.post("/admin/verify", { cursor: "3.0" })).status).toBe(400);
    expect((await worker.fetch("/admin/verify", { method: "POST", headers: ADMIN })).status).toBe(200);
  });
});

describe("Loop", () => {
  /** The chains are as `LOOP_REGISTRY` says; the Worker's registry is as `change` leaves it. */
  async function loopWorker(change = () => {}, options = {}, variables = {}) {
    const [eth, bsc] = await Promise.all(loop().sources.map((source) => nodeFor(chainFor(source), options)));
    const registry = structuredClone(LOOP_REGISTRY);
    change(registry);
    const urls = { ETH_RPC_URLS: eth.url, BSC_RPC_URLS: bsc.url };
    return { eth, bsc, worker: await deploy(defineConfig(loop({ registry })), { ...urls, ...variables }) };
  }

  test("the registry passes, with a note of the oracle that reverts", async () => {
    const { worker } = await loopWorker();
    const { summary, lines } = await verify(worker);
    expect(summary).toBe("4 markets, 146 series");
    expect(lines).toEqual(matching(/^note \[usd\] vault spectra-sdeusd: spotPrice\(\) reverts/));
    expect(await verify(worker, { sources: ["bsc"] })).toMatchObject({ summary: "2 markets, 37 series", lines: [] });
    const { markets } = await worker.json("/admin/markets", { headers: ADMIN });
    expect(markets[0]).toEqual({ id: "eth", name: "Loop ETH", source: "ethereum", vaults: 9, series: 72 });
  });

  test("each of its checks finds the mistake that it is for, all in one report", async () => {
    const { worker } = await loopWorker(({ chains, markets: [eth, usd] }) => {
      chains[1].chainId = 97;
      [eth.staking, usd.staking] = [usd.staking, null];
      [eth.locker, usd.locker] = [usd.locker, null];
      eth.underlying.address = usd.underlying.address;
      eth.flashLenders = [address(5)];
      eth.pool.symbol = "lpWETH";
      const [first, second, third, fourth] = eth.vaults;
      first.collateral.address = third.collateral.address;
      second.priceDecimals = 6;
      third.deployBlock -= 1;
      fourth.deployBlock += 1;
      usd.vaults.push({ ...eth.vaults[4], id: "stray", creditManager: false });
    });
    const { lines } = await verify(worker);
    const expected = matching(
      /^fail \[bsc\] connection: .*chain id 56, not 97/,
      /^fail \[eth\] pool: asset\(\) is "0xC02a/,
      /^fail \[eth\] underlying: decimals\(\) is 6, but the registry says 18/,
      /^fail \[eth\] staking: asset\(\) is/,
      /^fail \[eth\] pool: creditManagers\(\) has 0x6670/,
      /^fail \[eth\] pool: creditManagers\(\) lacks 0x1000/,
      /^fail \[eth\] vault spectra-yneth-v1: token\(\) is/,
      /^fail \[usd\] vault stray: pool\(\) is/,
      /^fail \[eth\] vault spectra-yneth: spotPrice\(\) is .* check priceDecimals/,
      /^fail \[eth\] vault spectra-ynethx: .* no code at its deploy block/,
      /^fail \[eth\] vault .* has code before its deploy block/,
      /^fail \[eth\] locker: token\(\) is/,
      /^note \[eth\] pool: symbol\(\) is "lpETH"/,
    );
    for (const line of expected) expect(lines).toContainEqual(line);
  });

  test("on the Free plan each request stays within 50 subrequests, even without batches", async () => {
    const { worker, bsc } = await loopWorker(undefined, {}, { CLOUDFLARE_PLAN: "free", RPC_MAX_BATCH_SIZE: "1" });
    const requests = [];
    const report = await verify(worker, { sources: ["bsc"] }, async () => {
      requests.push((await bsc.stats()).requests);
      await bsc.resetStats();
    });
    expect(report).toMatchObject({ lines: [], done: report.total });
    expect(Math.max(...requests)).toBe(48);
  });
});
