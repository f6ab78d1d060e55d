import { beforeAll, describe, expect, test } from "vitest";
import { loadConfig } from "../../src/cli/local/bundle.ts";
import { startSimulation } from "../../src/cli/local/simulation.ts";
import {
  banner,
  column,
  copied,
  expectSound,
  hold,
  LOOKS,
  newTab,
  open,
  press,
  rewrite,
  settled,
  textOf,
  tile,
  turnTo,
  visit,
} from "./support/browser.ts";
import { atTheEnd, deploy, host, temporaryFolder } from "./support/site.ts";

/** An example config on the networks that `npm start` gives it. */
async function deployExample(name, variables = {}) {
  const configFile = `examples/${name}.config.ts`;
  const simulation = await startSimulation(await loadConfig(configFile), variables, await temporaryFolder());
  atTheEnd(simulation.stop);
  const site = await deploy(configFile, simulation.variables);
  await site.cycle();
  return { ...site, variables: simulation.variables };
}

/** Goes through the page's tabs by their links. */
async function expectSoundTabs(page) {
  const tabs = await page.locator(".tabs a").all();
  expect(tabs.length).toBeGreaterThan(1);
  for (const tab of tabs) {
    await tab.click();
    await expect.poll(() => tab.getAttribute("aria-current")).toBe("page");
    await page.locator(".loading").first().waitFor({ state: "detached" });
    await expectSound(page);
  }
}

describe("exchange", () => {
  const READ_TOKEN = "the-read-token";
  let site;
  beforeAll(async () => {
    site = await deployExample("exchange", { READ_TOKEN });
  });

  async function unlock(page, token) {
    await page.getByLabel("Token").fill(token);
    await page.getByLabel("Token").press("Enter");
  }

  test("it reads nothing private without a token, refuses a wrong one, and forgets the right one when locked", async () => {
    const page = await newTab({ refusals: [401, "Authentication failed"] });
    const urls = [];
    page.on("request", (request) => urls.push(request.url()));
    page.on("websocket", (socket) => urls.push(socket.url()));
    await expectSound(await visit(page, site.url));
    expect(urls.join()).not.toContain("v1/exchange");

    await unlock(page, "wrong");
    await page.getByText("That token was not accepted").waitFor();
    await unlock(page, ` Bearer ${READ_TOKEN} `);
    await page.locator("tbody tr").first().waitFor();
    await page.reload();
    await page.locator("tbody tr").first().waitFor();
    expect(urls.join()).not.toContain(READ_TOKEN);

    await page.getByRole("button", { name: "Lock" }).click();
    await page.getByLabel("Token").waitFor();
    expect(
      await page.evaluate(() => [document.querySelector("table"), sessionStorage.length, localStorage.length]),
    ).toEqual([null, 0, 0]);
  });

  test("it follows the private stream, and pages through a list", async () => {
    const page = await newTab();
    const frames = [];
    page.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => frames.push(JSON.parse(payload))));
    await unlock(await visit(page, site.url), READ_TOKEN);
    const [records, newest] = [await tile(page, "Engine records verified"), await textOf(page, "tbody")];
    await expect.poll(() => frames.some(({ type, source }) => type === "events" && source === "engine")).toBe(true);
    await expect.poll(() => tile(page, "Engine records verified")).not.toBe(records);
    await expect.poll(() => textOf(page, "tbody")).not.toBe(newest);

    await page.getByRole("button", { name: "Next" }).click();
    await page.getByText("Page 2").waitFor();
    await page.getByRole("searchbox", { name: "Account" }).fill("nobody");
    await page.getByRole("searchbox", { name: "Account" }).press("Enter");
    await page.getByText("Nothing matches").waitFor();
  });

  test("every list is sound, and so is the status of streams", async () => {
    const page = await open(site.url, LOOKS[1]);
    await unlock(page, READ_TOKEN);
    await page.locator("tbody tr").first().waitFor();
    await expectSoundTabs(page);
    await expectSound(await visit(page, `${site.url}/#/status`));
  });

  async function unlocked(route, prepare = () => {}, options = {}) {
    const page = await newTab(options);
    await prepare(page);
    await unlock(await visit(page, `${site.url}/#/exchange/${route}`), READ_TOKEN);
    await page.locator("tbody tr").first().waitFor();
    return page;
  }

  test("a settlement that is loading, or has failed to, is not called none", async () => {
    let release;
    const page = await unlocked(
      "orders",
      async (page) => {
        await page.route(/batch_manifests/, (route) => route.fulfill({ status: 502 }));
        release = await hold(page, /batch_manifests/);
      },
      { refusals: [502] },
    );
    const note = () => textOf(page, ".tile:has-text('Settled up to') .note");
    expect(await note()).toBe("Loading…");
    release();
    await expect.poll(note).toMatch(/^Not loaded: .*502/);
  });

  test("a source that is failing is not at the head", async () => {
    const failing = { ok: true, state: "failing", missing: 0 };
    const page = await unlocked("orders", (page) =>
      rewrite(page, /v1\/status/, ({ sources }) => {
        for (const source of sources) Object.assign(source, failing);
      }),
    );
    expect(await textOf(page, ".tile:has-text('Ledger offset') .note")).toBe("failing");
  });

  test("a balance is never rounded up or to nothing, and keeps its digits", async () => {
    const balances = ["0.99996", "0.00004", "123456789012345678.9012000000"];
    const page = await unlocked("vaults", (page) =>
      rewrite(page, /exchange\/vaults/, ({ items: [item], freshness }) => ({
        items: balances.map((balance) => ({ ...item, balance })),
        next: null,
        freshness,
      })),
    );
    expect(await column(page, "Balance")).toEqual(["0.9999", "0.00004", "123,456,789,012,345,678.9012"]);
  });

  test("a rejected order gives its reason, and a fill its order, whose id can be copied and searched for", async () => {
    const page = await unlocked("orders", (page) =>
      rewrite(
        page,
        /exchange\/orders\?limit/,
        ({ items }) => void Object.assign(items[0], { status: "rejected", reason: "insufficient_margin" }),
      ),
    );
    expect((await column(page, "Status"))[0]).toMatch(/Rejected\s+insufficient margin/);

    await turnTo(page, "exchange/fills");
    const orderId = await copied(page, page.locator("td[data-label=Order] .copy").first());
    await turnTo(page, "exchange/orders");
    await page.getByLabel("Order id").fill(orderId);
    await page.keyboard.press("Enter");
    await expect.poll(() => column(page, "Order")).toEqual([orderId]);
  });

  test("the signed log keeps to the account that is being followed, and says what each record holds", async () => {
    const page = await unlocked("orders");
    const [account] = await column(page, "Account");
    await page.getByRole("link", { name: account }).first().click();
    await page.getByRole("link", { name: "Signed log" }).click();
    await page.locator("td[data-label=Details]").first().waitFor();
    const rows = await page.locator("tbody tr").allInnerTexts();
    expect(rows.filter((row) => !row.includes(account))).toEqual([]);
    expect(rows.find((row) => row.includes("Order accepted"))).toMatch(/Order id .*Size [\d.]+/s);
  });

  test("an export has none of it", async () => {
    const page = await open(await host(await site.exportSite()));
    expect(await textOf(page, "main")).toContain("This needs the database");
  });
});

describe("lending", () => {
  let site;
  beforeAll(async () => {
    site = await deployExample("lending");
  });

  async function follow(page, link, to) {
    await page.locator(link).first().click();
    await page.locator(to).first().waitFor();
    await page.locator(".loading").first().waitFor({ state: "detached" });
    await expectSound(page);
  }

  test.each(LOOKS)("every tab, an account and a market are sound: $colorScheme, $width px", async (look) => {
    const page = await open(site.url, look);
    await expectSoundTabs(page);
    await follow(page, "td a[href^='#/lending/accounts/']", "h2:text-is('Positions')");
    await follow(await visit(page, site.url), "td a[href^='#/lending/markets/']", "canvas");
  });

  const at = (route) => `${site.url}/#/lending/${route}`;

  test("before any market has been read, the totals are not zero", async () => {
    const page = await newTab();
    await rewrite(page, /v1\/lending\/markets/, (body) => ({ ...body, items: [] }));
    await visit(page, at("markets"));
    expect(await textOf(page, ".tile .figure")).toMatch(/^–/);
  });

  test("an account is opened by its number, and shows how its health factor comes about", async () => {
    const { id } = (await site.client.get("/v1/lending/candidates?allowStale=true&status=healthy")).items[0];
    const account = await site.client.get(`/v1/lending/accounts/${id}`);
    const total = (positions, figure) => positions.reduce((sum, one) => sum + BigInt(one[figure].raw), 0n);
    expect(String(total(account.supply, "weightedUsd"))).toBe(account.weightedCollateralUsd.raw);
    expect(String(total(account.debt, "valueUsd"))).toBe(account.debtUsd.raw);

    const page = await newTab();
    await rewrite(page, /accounts\/\d+$/, () => account);
    await visit(page, at("accounts"));
    await page.getByLabel("Account number").fill(`#${id}`);
    await page.keyboard.press("Enter");
    await page.getByText("Health factor = weighted collateral").waitFor();
    const [first] = account.supply;
    const shown = async (label) => Number.parseFloat((await column(page, label))[0].replaceAll(",", ""));
    expect((await shown("Price")) / first.priceUsd.value).toBeCloseTo(1, 6);
    expect((await shown("Value")) / first.valueUsd.value).toBeCloseTo(1, 6);
    expect([await shown("Weight"), await shown("Bonus")]).toEqual([
      first.liquidationThreshold / 100,
      first.liquidationBonus / 100,
    ]);
    expect(await copied(page, page.locator(".tile .copy"))).toBe(account.owner);
    expect(await page.evaluate((owner) => window.find(owner), account.owner)).toBe(true);
  });

  test("an account without prices says that it may be liquidatable, and one with dust for debt has no 1e20", async () => {
    const account = (await site.client.get("/v1/lending/candidates?allowStale=true")).items[0];
    const obstacles = [`${account.debt[0].market} cannot be valued: the price is stale`];
    const page = await newTab();
    await rewrite(page, /accounts\/\d+$/, () => ({ ...account, healthFactor: null, obstacles }));
    await rewrite(page, /accounts\?/, () => ({
      next: null,
      items: [null, "100000000000000000000", "0.99999999999999999"].map((value) => ({
        ...account,
        healthFactor: value && { value },
      })),
    }));
    await visit(page, at(`accounts/${account.id}`));
    expect(await textOf(page, "main .notice:has-text('may be liquidatable')")).toContain(
      `${account.debt[0].symbol} · hub`,
    );
    await turnTo(page, "lending/accounts");
    await expect.poll(() => column(page, "Health factor")).toEqual(["Unknown: no price", "> 1,000", "0.9999"]);
  });

  test("Back from an account returns to the same page of the list", async () => {
    const page = await open(at("accounts"));
    await press(page, "Next");
    await page.getByText("Page 2").waitFor();
    const accounts = await column(page, "Account");
    await page.getByRole("link", { name: accounts[0], exact: true }).click();
    await page.getByRole("heading", { name: "Positions" }).waitFor();
    await page.goBack();
    await page.getByText("Page 2").waitFor();
    expect((await column(page, "Account"))[0]).toBe(accounts[0]);
  });

  test("histories name each kind in words, with owners and the tokens repaid", async () => {
    const page = await open(at("activity?kind=SwDebtR"));
    expect(new Set(await column(page, "Kind"))).toEqual(new Set(["Debt swap"]));
    await page.getByLabel("Kind").selectOption("Account opened");
    await expect.poll(async () => (await column(page, "Details"))[0]).toMatch(/^Owner\s+[GC][A-Z2-7]{55}/);
    await settled(await turnTo(page, "lending/liquidations"));
    expect((await column(page, "Repaid"))[0]).toMatch(/^[\d.,K]+ [A-Z]+\n.*USD$/s);
  });

  test("a history file that only awaits the next cycle raises no banner, and one that a cycle has missed does", async () => {
    const page = await newTab();
    await page.clock.install({ time: Date.now() + 1_800_000 });
    await follow(await visit(page, site.url), "td a[href^='#/lending/markets/']", "canvas");
    expect(await banner(page)).toBe("");
    await page.clock.fastForward("01:00:00");
    await expect.poll(() => banner(page)).toMatch(/is 1 hour \d+ minutes behind/);
  });

  test("an export has the markets and their history, and says what needs the database", async () => {
    const page = await open(await host(await site.exportSite()));
    await follow(page, "td a[href^='#/lending/markets/']", "canvas");
    await page.getByRole("link", { name: "Candidates" }).click();
    await page.getByText("This needs the database").waitFor();
    await follow(page, "header nav a:text('Status')", ".timeline");
  });
});

test("while prices cannot be read, a borrower's page says so, and is not up to date", async () => {
  const site = await deployExample("lending", { MAX_LAG: "15s" });
  const { id } = (await site.client.get("/v1/lending/candidates?allowStale=true")).items[0];
  const page = await open(`${site.url}/#/lending/accounts/${id}`);
  const node = Object.values(site.variables).find((value) => value.includes("/v2/"));
  const body = JSON.stringify({ refusedViews: ["get_market_indexes_detailed"] });
  expect((await fetch(`${node.replace("/v2/", "/nodes/")}/options`, { method: "PATCH", body })).ok).toBe(true);

  await expect.poll(() => banner(page)).toContain("Prices cannot be polled");
  expect(await textOf(page, ".pulse")).not.toBe("Up to date");
  await expect.poll(() => textOf(page, "main")).toMatch(/may be liquidatable.*it has not been polled lately/s);
  expect(await tile(page, "Health factor")).toContain("Unknown: no price");
});
