// One deployment goes through its life in order: unsynced, stale, and then live.
import { gzipSync } from "node:zlib";
import { csvParse } from "d3-dsv";
import { beforeAll, describe, expect, test } from "vitest";
import { isoTime } from "../../src/core/time.ts";
import { amount, date } from "../../src/dashboard/format.ts";
import { addDays, mondayOf } from "../../src/presets/loop/days.ts";
import {
  banner,
  column,
  downloaded,
  expectSound,
  LOOKS,
  newTab,
  open,
  PHONE,
  rewrite,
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
      expect(await banner(page)).toMatch(
        /ethereum.* is [23] days.* behind\..*base is [23] days.* behind\..*not funds on chain/s,
      );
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

  test("files from the middle of the first sync are not called years behind, and give way to the next", async () => {
    let isEarly = true;
    const page = await newTab();
    await rewrite(page, /\/data\//, (file) => {
      if (!isEarly) return;
      const [generatedAt, dueAt, staleAt] = [0, 758 * 24, 757 * 24].map((hours) => isoTime(hoursAgo(hours)));
      Object.assign(file, { generatedAt, dueAt, staleAt });
      Object.assign(file.freshness, { through: null, stale: true, lagSeconds: 758 * 86_400 });
    });
    await visit(page, at("loop"));
    expect([await textOf(page, ".pulse"), await banner(page)]).toEqual([
      "Syncing",
      expect.not.stringContaining("behind"),
    ]);
    isEarly = false;
    await expect.poll(() => textOf(page, ".pulse")).toBe("Up to date");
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
    // The pool has a little cash left, so one decimal would read as 100%.
    expect(await tile(page, "Cash utilization")).toBe(`${(daily.at(-1).cash_utilization * 100).toFixed(2)}%`);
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

describe("Loop's figures", () => {
  /** A market's page, on a file whose columns `change` has edited. */
  async function openChanged(route, change, options) {
    const page = await newTab(options);
    await rewrite(page, /loop\.columns\./, (file) => void change(file));
    return visit(page, at(route));
  }

  test("a week that the range begins in is whole, and the running one says that it is not", async () => {
    const { daily, analytics } = await site.client.get("/api/markets/eth");
    for (const days of [30, 90]) {
      const page = await open(at(`loop/eth/flows?range=${days}d`));
      expect(await textOf(page, ".tile:has-text('Interest') .note")).toBe(`Accrued less paid, in ${days} days`);
      await page.getByRole("button", { name: "Table of Net borrowing by week" }).click();
      const monday = mondayOf(addDays(daily.at(-1).day, 1 - days));
      const week = analytics.flows.filter(({ day }) => mondayOf(day) === monday);
      const total = amount(
        week.reduce((sum, { borrow_change }) => sum + borrow_change, 0),
        "WETH",
      );
      const rows = await page.locator(".chart-table tbody tr").allInnerTexts();
      expect(
        rows
          .at(-1)
          .split("\t")
          .filter((text) => text !== "–"),
      ).toEqual([`Week of ${date(monday)}`, total]);
      const elapsed = analytics.flows.filter(({ day }) => day >= mondayOf(daily.at(-1).day)).length;
      expect(rows[0].includes(`${elapsed} of its 7 days`)).toBe(elapsed < 7);
    }
  });

  test("a bar is no wider than its week, however few of its colour there are", async () => {
    const page = await openChanged("loop/eth/flows?range=90d", ({ daily }) => {
      daily.lp_price.fill(1);
      daily.lp_supply = daily.lp_supply.map((_, day) => day - 100 * Math.floor(day / 28));
    });
    const { widest, weekWidth } = await page.evaluate(() => {
      const plot = document.querySelector(".plot");
      const { offsetLeft, offsetTop, offsetWidth, offsetHeight } = plot.querySelector(".u-over");
      const canvas = plot.querySelector("canvas").getContext("2d");
      const { data } = canvas.getImageData(offsetLeft, offsetTop + offsetHeight * 0.6, offsetWidth, 1);
      const orange = Array.from({ length: offsetWidth }, (_, x) => (data[4 * x] > data[4 * x + 2] + 80 ? "x" : " "));
      const runs = orange.join("").split(" ");
      return {
        widest: Math.max(...runs.map(({ length }) => length)),
        weekWidth: offsetWidth / (Number(plot.ariaValueMax) + 1),
      };
    });
    expect(widest).toBeGreaterThan(weekWidth / 2);
    expect(widest).toBeLessThan(weekWidth);
  });

  test("the last withdrawal from an emptied pool counts", async () => {
    const page = await openChanged("loop/eth/flows?range=30d", ({ daily }) => {
      for (const [name, before, after] of [
        ["tvl", 4_321, 0],
        ["lp_supply", 4_321, 0],
        ["lp_price", 1, null],
      ]) {
        daily[name].fill(before).splice(-1, 1, after);
      }
    });
    expect(await tile(page, "Biggest week out")).toBe("−4,321 WETH");
    expect(await tile(page, "Net deposits, book value")).toBe("−4,321 WETH");
  });

  test("the stress test names a debt that is unknown", async () => {
    const page = await openChanged("loop/eth/risk", ({ vaults }) => {
      for (const { total_debt } of Object.values(vaults)) total_debt.splice(-1, 1, null);
    });
    const text = await textOf(page, ".card");
    expect(text).toMatch(/their debt could not be read:.*Spectra ynETHx/);
    expect(text).not.toContain("No vault has any debt");
  });

  test("with no prices, the stress test does not say that no debt is at risk", async () => {
    const page = await openChanged("loop/eth/risk", ({ vaults }) => {
      for (const { liquidation_ratio, spot_price, collateral_value } of Object.values(vaults))
        for (const values of [liquidation_ratio, spot_price, collateral_value]) values.splice(-1, 1, null);
    });
    for (const label of ["Debt at risk", "Uncovered debt"]) expect(await tile(page, label)).toMatch(/^–/);
  });

  test("a safe vault's margin reads as more than the fall, and no ratio as trillions", async () => {
    const page = await openChanged("loop/usd/risk?fall=20", ({ vaults }) => {
      const last = {
        total_debt: 7_997,
        collateral_balance: 1,
        collateral_value: 1e4,
        liquidation_ratio: 1,
        drop_to_liquidation: 0.2003,
        capacity_used: 3.505e10,
      };
      for (const vault of Object.values(vaults)) for (const name in last) vault[name].splice(-1, 1, last[name]);
    });
    expect([(await column(page, "Outcome"))[0], (await column(page, "Margin"))[0]]).toEqual(["Safe", "20.03%"]);
    expect(await page.locator(".heatmap .cells").first().getAttribute("aria-label")).toBe("Latest: > 10,000%");
  });

  test("on a phone the stress slider is beside its list, and no table or tooltip is cut", async () => {
    const page = await open(at("loop/usd/risk"), PHONE);
    const slider = await page.getByLabel("Collateral prices fall by").boundingBox();
    const list = await page.getByRole("region", { name: "Vaults under stress" }).boundingBox();
    expect(list.y - slider.y).toBeLessThan(80);

    await page.getByRole("slider", { name: "Debt by vault" }).tap();
    await page.locator(".tooltip").waitFor();
    const cut = await page
      .locator(".table, .tooltip, .tooltip span, .heatmap > div > span")
      .evaluateAll((all) => all.filter((one) => one.scrollWidth > one.clientWidth + 1).map((one) => one.textContent));
    expect(cut).toEqual([]);
    expect((await page.locator(".tooltip").boundingBox()).width).toBeGreaterThan(300);
  });
});
