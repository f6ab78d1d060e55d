import { beforeAll, describe, expect, test } from "vitest";
import { loadConfig } from "../../src/cli/local/bundle.ts";
import { startSimulation } from "../../src/cli/local/simulation.ts";
import { banner, expectSound, LOOKS, newTab, open, textOf, tile, visit } from "./support/browser.ts";
import { atTheEnd, deploy, host, temporaryFolder } from "./support/site.ts";

/** An example config on the networks that `npm start` gives it. */
async function deployExample(name, variables = {}) {
  const configFile = `examples/${name}.config.ts`;
  const simulation = await startSimulation(await loadConfig(configFile), variables, await temporaryFolder());
  atTheEnd(simulation.stop);
  const site = await deploy(configFile, simulation.variables);
  await site.cycle();
  return site;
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
    await page.getByLabel("Account").fill("nobody");
    await page.getByLabel("Account").press("Enter");
    await page.getByText("Nothing matches").waitFor();
  });

  test("every list is sound, and so is the status of streams", async () => {
    const page = await open(site.url, LOOKS[1]);
    await unlock(page, READ_TOKEN);
    await page.locator("tbody tr").first().waitFor();
    await expectSoundTabs(page);
    await expectSound(await visit(page, `${site.url}/#/status`));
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
