import { setTimeout as sleep } from "node:timers/promises";
import { csvParse } from "d3-dsv";
import { beforeAll, describe, expect, test } from "vitest";
import { dateTime } from "../../src/dashboard/format.ts";
import { holder, ZERO_ADDRESS } from "../../src/sim/evm/logs/spec.ts";
import {
  column,
  copied,
  downloaded,
  expectSound,
  hold,
  LOOKS,
  newTab,
  open,
  poll,
  press,
  rewrite,
  settled,
  textOf,
  turnTo,
  visit,
} from "./support/browser.ts";
import { host } from "./support/site.ts";
import { deployToken, TRANSFERS } from "./support/token.ts";

let site, chain;

beforeAll(async () => {
  ({ site, chain } = await deployToken());
  await site.cycle();
});

const at = (route) => `${site.url}/#/${route}`;
const items = async (query) => (await site.client.get(`/v1/tables/${query}`)).items;
const newestIds = async () => (await items("transfer?order=-id&limit=500")).map(({ id }) => id);

async function mine(stretch) {
  const { block } = await chain.act("mine", [stretch]);
  await expect.poll(async () => (await site.client.status()).sources[1].cursor).toBe(block);
}

async function filter(page, name, comparison, value) {
  await page.getByLabel("Column").selectOption(name);
  await page.getByLabel("Comparison").selectOption(comparison);
  await page.getByLabel("Value", { exact: true }).fill(value);
  await press(page, "Filter");
}

describe("the tables", () => {
  test.each(LOOKS)("are sound: $colorScheme, $width px", async (look) => {
    const page = await open(at(""), look);
    expect(await textOf(page, "h1")).toBe("Tables");
    for (const route of ["tables/transfer", "tables/account?balance.gte=1", "tables/nothing"])
      await expectSound(await turnTo(page, route));
  });

  test("the CSV has every row, as the API gives it", async () => {
    const page = await open(at("tables/transfer"));
    const rows = csvParse(await downloaded(page, "Save CSV"));
    expect(new Set(rows.map(({ id }) => id)).size).toBe(TRANSFERS);
    const asCsv = ({ timestamp, note, ...rest }) => ({
      ...rest,
      timestamp: String(timestamp),
      note: note ? JSON.stringify(note) : "",
    });
    expect(rows.slice(0, 100)).toEqual((await items("transfer?order=-id")).map(asCsv));
  });

  test("they sort and filter as the API does, and Back undoes each step", async () => {
    const page = await open(at("tables/account"));
    await press(page, "balance");
    const largest = (await items("account?order=-balance&limit=25")).map(({ balance }) => balance);
    await expect.poll(() => column(page, "balance")).toEqual(largest);
    await filter(page, "balance", "≥", BigInt(largest[2]).toLocaleString("en-US"));
    await expect.poll(() => column(page, "balance")).toEqual(largest.slice(0, 3));
    expect(csvParse(await downloaded(page, "Save CSV")).map(({ balance }) => balance)).toEqual(largest.slice(0, 3));
    await page.goBack();
    await expect.poll(() => column(page, "balance")).toEqual(largest);
  });

  test("what no index serves is not offered, and a bad value is named and can be taken off", async () => {
    const page = await open(at("tables/transfer"), { refusals: [400] });
    expect(await page.locator("th button").allInnerTexts()).toEqual(["id", "from"]);
    expect(await page.getByRole("option", { name: "value (needs an index)" }).isDisabled()).toBe(true);
    await filter(page, "from", "=", "nobody");
    await page
      .getByRole("alert")
      .getByText(/from: expected/)
      .waitFor();
    await press(page, "Remove from = nobody");
    await filter(page, "from", "=", holder(3).toUpperCase().replace("X", "x"));
    const own = await items(`transfer?from=${holder(3)}&order=-id&limit=25`);
    expect(own.length).toBeGreaterThan(0);
    await expect.poll(() => column(page, "id")).toEqual(own.map(({ id }) => id));
  });

  test("they follow the chain unless paused, and the largest value is exact and can be copied", async () => {
    const [page, paused] = [await open(at("tables/transfer")), await open(at("tables/transfer"))];
    await press(paused, "Paused");
    const before = await column(paused, "id");
    const value = String(2n ** 200n + 1n);
    await mine({ transactions: [{ transfer: { from: ZERO_ADDRESS, to: holder(1), value } }] });
    await expect.poll(async () => (await column(page, "value"))[0]).toBe(value);
    expect(await copied(page, page.locator("td[data-label=value] .copy").first())).toBe(value);
    expect(await copied(page, page.locator("td[data-label=to] .copy").first())).toBe(holder(1));

    await Promise.all([paused.waitForResponse(/v1\/status/), poll(paused)]);
    await expectSound(paused);
    expect(await column(paused, "id")).toEqual(before);
    await downloaded(paused, "Save CSV");
    expect(await textOf(paused, ".report")).toContain("newer than the paused rows on screen");
    await press(paused, "Live");
    await expect.poll(async () => (await column(paused, "value"))[0]).toBe(value);
  });

  test("one whose older rows are in the archive says so, as does its CSV", async () => {
    const answer = () => site.client.get("/v1/tables/recent?limit=1000");
    await expect.poll(async () => (await answer()).archived).toBeDefined();
    const page = await open(at("tables/recent?order=id"));
    const { archived, items: left } = await answer();
    expect(left.length).toBeLessThan(TRANSFERS);
    expect(await textOf(page, "main .notice")).toContain(`of recent up to ${dateTime(archived[0].through)}`);
    expect(csvParse(await downloaded(page, "Save CSV")).map(({ id }) => id)).toEqual(left.map(({ id }) => id));
    await expect.poll(() => textOf(page, ".report")).toContain("in the archive, and not in the file");
  });

  test("a private one asks for the token", async () => {
    const page = await newTab();
    await rewrite(page, /v1\/status/, ({ sources }) => void Object.assign(sources[1], { private: true }));
    await page.route(/v1\/tables$/, (route) =>
      route.request().headers().authorization ? route.fallback() : route.fulfill({ json: { tables: [] } }),
    );
    await visit(page, at("tables"));
    await page.getByLabel("Token").fill("the-admin-token");
    await press(page, "Unlock");
    await page.locator("tbody tr").first().waitFor();
  });

  test("an export opens on a page that it can show, and says that they need the database", async () => {
    const page = await open(await host(await site.exportSite()));
    expect(await textOf(page, "h1")).toBe("Series explorer");
    await expectSound(await turnTo(page, "status"));
    expect(await textOf(await turnTo(page, "tables"), "main")).toContain("This needs the database");
  });
});

describe("paging", () => {
  async function turn(page, ...buttons) {
    for (const button of buttons) await press(page, button);
    await settled(page);
    return [await textOf(page, ".pager .note span"), await column(page, "id")];
  }

  test("with slow answers, each page has its own number", async () => {
    const page = await open(at("tables/transfer"));
    await page.route(/v1\/tables\//, (route) => sleep(700).then(() => route.fallback()));
    const ids = await newestIds();
    expect(await turn(page, "Next", "Next", "Previous", "Next")).toEqual(["Page 3", ids.slice(50, 75)]);
  });

  test("while a page loads, the old one is marked, keeps its number and cannot be turned", async () => {
    const page = await open(at("tables/transfer"));
    const release = await hold(page, /v1\/tables\//);
    await press(page, "Next");
    await page.getByText("Loading…").waitFor();
    await page.getByRole("button", { name: "Next" }).click({ force: true });
    expect(await textOf(page, ".pager .note")).toBe("Page 1");
    release();
    expect(await turn(page)).toEqual(["Page 2", (await newestIds()).slice(25, 50)]);
  });

  test("after new events, Previous leads through every row to the newest", async () => {
    const page = await open(at("tables/transfer"));
    await turn(page, "Next");
    await mine({ transfers: 60 });
    const ids = await newestIds();
    expect(await turn(page, "Previous")).toEqual(["Page 4", ids.slice(60, 85)]);
    expect(await turn(page, "Previous")).toEqual(["Page 3", ids.slice(35, 60)]);
    expect(await turn(page, "Previous")).toEqual(["Page 2", ids.slice(10, 35)]);
    expect(await turn(page, "Previous")).toEqual(["Page 1", ids.slice(0, 25)]);
  });

  test("an answer that is short and has a next is read on", async () => {
    const page = await newTab();
    await page.route(/v1\/tables\//, (route) =>
      route.fallback({
        url: route
          .request()
          .url()
          .replace(/limit=\d\d+/, "limit=9"),
      }),
    );
    await visit(page, at("tables/transfer"));
    expect(await column(page, "id")).toEqual((await newestIds()).slice(0, 25));
  });
});
