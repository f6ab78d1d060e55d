// One deployment goes through its life in order: unsynced, stale, and then live.
import { gzipSync } from "node:zlib";
import { csvParse } from "d3-dsv";
import { beforeAll, describe, expect, test } from "vitest";
import { isoTime } from "../../src/core/time.ts";
import {
  banner,
  downloaded,
  expectSound,
  LOOKS,
  newTab,
  open,
  textOf,
  tile,
  turnTo,
  visit,
} from "./support/browser.ts";
import { BLIP_DAYS_AGO, blockHoursAgo, deployLoopAndBase, hoursAgo, MARKUP, SECTIONS } from "./support/networks.ts";

const TABS = ["overview", "yield", "flows", "risk", "rates"];
const PAGES = [...SECTIONS, ...TABS.map((tab) => `loop/eth/${tab}`), "nowhere"];

let site, nodes, baseNode;

beforeAll(async () => {
  ({ site, nodes, baseNode } = await deployLoopAndBase());
});

const at = (route) => `${site.url}/#/${route}`;
const hours = (from, to) => `from=${isoTime(hoursAgo(from))}&to=${isoTime(hoursAgo(to))}`;
const reading = (page) => page.locator(".readout dd").allInnerTexts();

/** Whether the first series' line crosses the chart at this share of its width. */
function isDrawnAt(page, share) {
  return page.evaluate((share) => {
    const { offsetLeft, offsetWidth, offsetTop, offsetHeight } = document.querySelector(".u-over");
    const canvas = document.querySelector("canvas").getContext("2d");
    const { data } = canvas.getImageData(offsetLeft + share * offsetWidth, offsetTop, 1, offsetHeight);
    return data.some((red, index) => index % 4 === 0 && data[index + 2] > red + 80);
  }, share);
}

describe("while the data is behind", () => {
  test("a first sync shows its progress and the newest figures, and the page fills in by itself", async () => {
    await Promise.all(nodes.map((node) => node.set({ frozenAt: hoursAgo(72) })));
    const page = await open(at(""));
    await page.getByRole("heading", { name: "Reading history" }).waitFor();
    await expectSound(page);

    // One point is no back-fill, so nothing is published.
    await nodes[0].set({ frozenAt: null });
    await site.cycle({ steps: ["index"], sources: ["ethereum"], scope: { maxPoints: 1 } });
    const [point] = (await site.client.get("/v1/series/usd.pool.borrow_rate")).points;
    await expect.poll(() => textOf(page, "tr:has(a:text-is('USD'))")).toContain(`${(point.value * 100).toFixed(2)}%`);
    await expectSound(page);

    await nodes[0].set({ frozenAt: hoursAgo(72) });
    await baseNode.set({
      brokenBlocks: [{ from: blockHoursAgo(320), to: blockHoursAgo(300), style: "missing-trie-node" }],
    });
    await site.cycle();
    await page.getByRole("link", { name: "Loop ETH" }).waitFor();
  });

  test("a hole shows in the coverage, and as a gap in the explorer", async () => {
    const page = await open(at("status"));
    expect(
      await page
        .getByRole("img", { name: /Coverage of base/ })
        .locator("[data-kind=missing]")
        .count(),
    ).toBe(2);
    await page.getByText("2 holes").click();
    expect(await textOf(page, "details[open] tbody tr")).toMatch(/Missing\s+21$/);
    await expectSound(page);

    await visit(page, at(`explorer?s=token.supply&${hours(360, 260)}`));
    expect([await isDrawnAt(page, 0.2), await isDrawnAt(page, 0.5), await isDrawnAt(page, 0.8)]).toEqual([
      true,
      false,
      true,
    ]);
    await baseNode.set({ brokenBlocks: null });
    await site.cycle();
    await expect.poll(() => isDrawnAt(page, 0.5)).toBe(true);
  });

  test("every page says by how much, and that funds are not affected", async () => {
    const page = await newTab();
    for (const route of SECTIONS) {
      await visit(page, at(route));
      expect(await banner(page)).toMatch(/ethereum, bsc, and base is [23] days.* behind\..*not funds on chain/);
    }
    await expectSound(page);
  });

  test("with no stream, polling takes the banner away once the data has caught up", async () => {
    const page = await newTab();
    await page.routeWebSocket(/v1\/stream/, (socket) => socket.close());
    await page.clock.install();
    await visit(page, at("loop"));
    expect(await textOf(page, ".pulse")).toBe("Behind");
    await Promise.all(nodes.map((node) => node.set({ frozenAt: null })));
    await site.cycle();
    await page.clock.fastForward("00:30");
    await expect.poll(() => banner(page)).toBe("");
    expect(await textOf(page, ".pulse")).toBe("Up to date");
  });
});

describe("live", () => {
  test.each(LOOKS)("every page is sound: $colorScheme, $width px", async (look) => {
    const page = await open(at(""), look);
    for (const route of PAGES) await expectSound(await turnTo(page, route));
  });

  test("an empty pool has every tab", async () => {
    const page = await open(at(""));
    for (const tab of TABS) await expectSound(await turnTo(page, `loop/btc/${tab}`));
    expect(await textOf(page, "main")).toContain("This pool has always been empty");
  });

  test("the first page takes under 100 KB of script, and no market's history", async () => {
    const page = await newTab();
    const responses = [];
    page.on("response", (response) => responses.push(response));
    await visit(page, at(""));
    const scripts = await Promise.all(responses.filter((one) => one.url().endsWith(".js")).map((one) => one.body()));
    expect(scripts.length).toBeGreaterThan(1);
    expect(scripts.reduce((sum, body) => sum + gzipSync(body).length, 0)).toBeLessThan(100_000);
    const files = new Set(responses.flatMap((one) => /\/data\/([^?]*)/.exec(one.url())?.[1] ?? []));
    expect([...files]).toEqual(["catalogue.json", "loop.overview.json"]);
    expect(await page.locator("canvas").count()).toBe(3);
  });

  test("a market leads with what stakers earned and with cash, and its range and CSV follow the address", async () => {
    const { daily, analytics } = await site.client.get("/api/markets/eth");
    const page = await open(at(""));
    await page.getByRole("link", { name: "Loop ETH" }).click();
    expect(await tile(page, "Staker APY, 30 days")).toBe(
      `${(analytics.yield.at(-1).staker_apy_30d * 100).toFixed(2)}%`,
    );
    expect(await tile(page, "Cash utilization")).toBe(`${(daily.at(-1).cash_utilization * 100).toFixed(1)}%`);
    expect(await textOf(page, "tr:has-text('Spectra ynETHx')")).toContain("No cap");

    await page.getByRole("button", { name: "30D" }).click();
    await page.getByRole("link", { name: "Flows" }).click();
    expect(page.url()).toBe(at("loop/eth/flows?range=30d"));
    const rows = csvParse(await downloaded(page, "Market CSV"));
    expect(rows.map(({ tvl }) => Number(tvl))).toEqual(daily.slice(-31).map(({ tvl }) => tvl));
  });

  test("a chart is read by keyboard, or as a table, in UTC", async () => {
    const page = await open(at("loop/eth"));
    const chart = page.getByRole("slider", { name: "TVL and loans" });
    await chart.press("Home");
    await chart.press("ArrowRight");
    const { daily } = await site.client.get("/api/markets/eth");
    expect(daily[1].day).toBe("2024-10-12");
    await expect.poll(() => chart.getAttribute("aria-valuetext")).toMatch(/^12 Oct 2024: TVL [\d.]+ WETH/);
    expect(await textOf(page, ".tooltip")).toContain("12 Oct 2024");

    await page.getByRole("button", { name: "Table of TVL and loans" }).press("Enter");
    expect(await textOf(page, ".chart-table tbody tr")).toContain(await tile(page, "TVL, book value"));
    await page.getByRole("button", { name: "Switch to the dark theme" }).click();
    await expectSound(page);
  });

  test("the stress slider moves the figures, and names the vault that has no price", async () => {
    const page = await open(at("loop/usd/risk?fall=0"));
    expect(await textOf(page, ".card .notice")).toMatch(/Left out.*Spectra sdeUSD LP, owing 2,236 USDC/);
    expect(await tile(page, "Uncovered debt")).toBe("4,000 USDC");
    await page.getByLabel("Collateral prices fall by").press("End");
    await expect.poll(() => tile(page, "Vaults liquidatable")).toBe("3 of 3");
    expect(await tile(page, "Uncovered debt")).not.toBe("4,000 USDC");
    expect(page.url()).toContain("fall=90");
    await page.getByRole("link", { name: "Overview" }).click();
    await page.getByText("Partial", { exact: true }).waitFor();
  });

  test("the explorer overlays chains, zooms to single points, and shares its view", async () => {
    const page = await open(at("explorer?s=token.supply"));
    await page.getByText("The last point of each day").waitFor();
    await page.getByLabel("Search series").fill("BNB principal lent");
    await page.getByRole("checkbox").check();
    await page.getByText("bnb.pool.total_borrowed (right axis)").waitFor();

    const { x, y, width } = await page.locator(".u-over").boundingBox();
    await page.mouse.move(x + width * 0.95, y + 50);
    await page.mouse.down();
    await page.mouse.move(x + width * 0.98, y + 50, { steps: 3 });
    await page.mouse.up();
    await page.getByText("Every grid point").waitFor();
    const zoomIn = page.getByRole("button", { name: "Zoom in" });
    for (let count = 0; count < 5; count++) await zoomIn.click();
    await expect.poll(async () => Number(await page.getByRole("slider").getAttribute("aria-valuemax"))).toBeLessThan(5);

    const shared = await open(page.url());
    await shared.getByRole("slider").press("End");
    const to = new URLSearchParams(page.url().split("?")[1]).get("to");
    const [point] = (await site.client.get(`/v1/series/token.supply?from=${to}&to=${to}`)).points;
    expect((await reading(shared)).slice(1, 3)).toEqual([point.raw, String(point.block)]);
    const rows = csvParse(await downloaded(shared, "Download as CSV")).filter(
      ({ series }) => series === "token.supply",
    );
    expect(rows.at(-1)).toMatchObject({ ts: point.ts, raw: point.raw, value: point.value });
  });

  test("a revert is a gap, and is named under the pointer", async () => {
    const page = await open(at(`explorer?s=odd.supply&${hours(260, 160)}`));
    expect([await isDrawnAt(page, 0.2), await isDrawnAt(page, 0.5), await isDrawnAt(page, 0.8)]).toEqual([
      true,
      false,
      true,
    ]);
    await page.locator(".u-over").hover();
    await expect
      .poll(async () => (await reading(page)).slice(0, 3))
      .toEqual(["reverted", "–", String(blockHoursAgo(210))]);
  });

  test("zoomed out to days, a revert before a day's last point is flagged", async () => {
    const page = await open(at("explorer?s=odd.supply"));
    await page.getByText("a band marks an earlier revert").waitFor();
    const chart = page.getByRole("slider");
    await chart.press("End");
    const flag = page.getByText("An earlier point has no value");
    expect(await flag.count()).toBe(0);
    for (let days = 0; days < BLIP_DAYS_AGO; days++) await chart.press("ArrowLeft");
    await flag.waitFor();
  });

  test("a correction, which no status shows, arrives by the stream", async () => {
    const page = await open(at(`explorer?s=token.supply&${hours(110, 100)}`));
    const [before] = await reading(page);
    const reread = () => site.command("base", { name: "reread", range: [hoursAgo(100), hoursAgo(99)] });
    await baseNode.set({ lying: true });
    await reread();
    await expect.poll(async () => (await reading(page))[0]).not.toBe(before);
    await baseNode.set({ lying: null });
    await reread();
    await expect.poll(async () => (await reading(page))[0]).toBe(before);
  });

  test("markup from a config, a chain or the address stays text", async () => {
    const page = await newTab();
    for (const route of ["status", "loop/eth", "explorer?s=odd.supply", `explorer?s=${encodeURIComponent(MARKUP)}`]) {
      await visit(page, at(route));
      expect(await textOf(page, "main")).toContain(MARKUP);
      expect(await page.locator("main img").count()).toBe(0);
    }
    await visit(page, at("explorer?s=odd.supply"));
    expect(csvParse(await downloaded(page, "Download as CSV"))[0].unit).toBe(`'=${MARKUP}`);
  });

  test("the page's policy refuses markup from strings, and frames", async () => {
    const page = await open(at("status"), { refusals: ["TrustedHTML"] });
    await expect(page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b></b>"))).rejects.toThrow(
      /TrustedHTML/,
    );
    expect((await fetch(site.url)).headers.get("Content-Security-Policy")).toContain("frame-ancestors 'none'");
  });

  test("a tab that loses the server keeps its data, and lets it grow old", async () => {
    const page = await newTab({ refusals: ["ERR_INTERNET_DISCONNECTED"] });
    await page.clock.install();
    await visit(page, at("loop"));
    await page.context().setOffline(true);
    await page.clock.fastForward("30:00:00");
    await expect.poll(() => banner(page)).toMatch(/is 1 day.* behind[\s\S]*The server cannot be reached/);
    expect(await page.locator("canvas").count()).toBe(3);
  });
});
