import { csvParse } from "d3-dsv";
import { beforeAll, describe, expect, test } from "vitest";
import { DAY, floorTo, HOUR, isoTime, nowSeconds } from "../../src/core/time.ts";
import { dateTime, exact, precise } from "../../src/dashboard/format.ts";
import {
  copied,
  downloaded,
  expectSound,
  hold,
  LOOKS,
  newTab,
  open,
  PHONE,
  poll,
  press,
  textOf,
  turnTo,
  visit,
} from "./support/browser.ts";
import { host } from "./support/site.ts";
import { deployToken } from "./support/token.ts";

let site;

beforeAll(async () => {
  ({ site } = await deployToken());
  await site.cycle();
});

const at = (query) => `${site.url}/#/explorer?${query}`;
const points = async (query) => (await site.client.get(`/v1/series/${query}`)).points;
const reading = (page) => page.locator(".readout dd").allInnerTexts();
const saved = async (page) => csvParse(await downloaded(page, "Download as CSV"));
const ends = (page) => page.locator(".dates input").evaluateAll((all) => all.map(({ value }) => value));
const minute = (time) => isoTime(time).slice(0, 16);
const shownSeries = (page) =>
  page
    .locator(".readout button[aria-label^=Remove]")
    .evaluateAll((all) => all.map(({ ariaLabel }) => ariaLabel.slice(7)));

const FROM = floorTo(nowSeconds(), DAY) - 5 * DAY;

describe("what it draws", () => {
  test("an hour's last value stands under its own instant", async () => {
    const page = await open(at("s=supply.0"));
    const chart = page.getByRole("slider");
    await chart.press("Home");
    await chart.press("ArrowRight");
    const [, point] = await points("supply.0?interval=1h&limit=2");
    expect(point.ts).toMatch(/:55:00Z$/);
    expect(await textOf(page, ".tooltip")).toMatch(new RegExp(`^${dateTime(point.ts)}.*${precise(point.value)}`, "s"));
    await page.getByRole("button", { name: /^Table of/ }).click();
    const closing = (await points("supply.0?interval=1h")).at(-3);
    expect(await textOf(page, ".chart-table")).toContain(`${dateTime(closing.ts)}\t${precise(closing.value)} TKN`);
  });

  test("it follows next", async () => {
    const page = await newTab();
    await page.route(/v1\/series\//, (route) => route.fallback({ url: `${route.request().url()}&limit=100` }));
    await visit(page, at(`s=supply.0&from=${FROM}&to=${FROM + DAY}`));
    expect((await saved(page)).length).toBe(289);
  });

  test("while another window loads, the old chart is marked and cannot be saved", async () => {
    const page = await open(at("s=supply.0"));
    const release = await hold(page, /v1\/series\//);
    await press(page, "1D");
    await page.getByText("Loading…").waitFor();
    expect(await page.getByRole("button", { name: "Download as CSV" }).isDisabled()).toBe(true);
    release();
    expect((await saved(page)).length).toBe(289);
  });

  test("a sum is bars, by any period, and one that is not whole says so", async () => {
    const page = await open(at("s=volume"));
    await page.getByText("The sum of each hour").waitFor();
    expect(await page.locator(".legend .swatch").getAttribute("data-shape")).toBe("bars");
    expect((await saved(page)).map(({ value }) => value)).toEqual((await points("volume")).map(({ value }) => value));

    await page.getByLabel("Period").selectOption("By day");
    await page.getByText("The sum of each day").waitFor();
    const days = await points("volume?interval=1d");
    expect((await saved(page)).map(({ value, partial }) => [value, partial])).toEqual(
      days.map(({ value, partial }) => [value, String(partial ?? "")]),
    );
    await page.getByRole("slider").press(days[0].partial ? "Home" : "End");
    await page.getByText("Only part of the day").waitFor();
  });

  test("a derived series takes each aggregate, and shows its alert", async () => {
    const page = await open(at(`s=double&from=${FROM}&to=${FROM + DAY}&interval=1d`));
    for (const agg of ["first", "min", "max", "avg", "sum", "last"]) {
      await page.getByLabel("Aggregate").selectOption(agg);
      const last = (await points(`double?from=${FROM}&to=${FROM + DAY}&interval=1d&agg=${agg}`)).at(-1);
      await expect.poll(async () => (await reading(page))[0]).toBe(exact(last.value));
    }
    expect(await textOf(page, ".legend")).toContain("too-many: above 1 TKN");
    const [{ state }] = (await site.client.get("/v1/alerts")).alerts;
    await poll(page);
    await expect.poll(() => textOf(page, ".alerts .badge")).toBe({ firing: "Firing", ok: "Clear" }[state]);
  });

  test("every kind is drawn from the end-of-day files too", async () => {
    const url = await host(await site.exportSite());
    for (const id of ["volume", "double"]) {
      const page = await open(`${url}#/explorer?s=${id}`);
      const days = (await site.client.get(`/data/series.${id}.json`)).points;
      expect((await saved(page)).map(({ value }) => value)).toEqual(days.map(({ value }) => value));
    }
  });

  test.each(LOOKS)("it is sound: $colorScheme, $width px", async (look) => {
    await expectSound(await open(at("s=volume&s=double&s=supply.1"), look));
  });
});

describe("its address", () => {
  test("times are read as the API reads them, and either end can stand alone", async () => {
    const page = await open(at("s=supply.0"));
    const [first, last] = await ends(page);
    const [from, to] = [FROM + 12 * HOUR, FROM + DAY];
    for (const [query, expected] of [
      [`from=${minute(from)}&to=${minute(to)}`, [minute(from), minute(to)]],
      [`from=${from}&to=${to}`, [minute(from), minute(to)]],
      [`from=${minute(from + 2 * HOUR)}+02:00&range=12h`, [minute(from), minute(to)]],
      [`to=${to}`, [first, minute(to)]],
    ]) {
      await turnTo(page, `explorer?s=supply.0&${query}`);
      await expect.poll(() => ends(page), query).toEqual(expected);
    }
    await turnTo(page, `explorer?s=supply.0&from=${from}`);
    await expect.poll(() => ends(page)).toSatisfy(([start, end]) => start === minute(from) && end >= last);
    await turnTo(page, "explorer?s=supply.0&range=90d");
    await expect
      .poll(() => ends(page))
      .toSatisfy(([start, end]) => Date.parse(`${end}Z`) - Date.parse(`${start}Z`) === 90_000 * DAY);
  });

  test("what cannot be followed is named", async () => {
    const page = await open(at("s=supply.0&from=2025-02-30&range=soon&agg=median"));
    expect(await textOf(page, "main .notice")).toMatch(/from=2025-02-30 is not a time.*range=soon.*agg=median/);
  });

  test("Back undoes one thing at a time, however often it was clicked", async () => {
    const page = await open(at("s=supply.0"));
    for (const button of ["7D", "7D", "Later"]) await press(page, button);
    await page.getByRole("checkbox", { name: /^supply\.1 / }).check();
    await page.goBack();
    expect(page.url()).toBe(at("s=supply.0&range=7d"));
    await page.goBack();
    expect(page.url()).toBe(at("s=supply.0"));
  });

  test("the scale can be switched back when one series is left", async () => {
    const page = await open(at("s=supply.0&s=supply.1&scale=relative"));
    await press(page, "Remove supply.1");
    await press(page, "Values");
    await expect.poll(() => textOf(page, ".legend")).toContain("in TKN");
  });
});

describe("its controls", () => {
  test("a reading stays when the pointer leaves, is held by a click, and can be copied", async () => {
    const page = await open(at(`s=supply.0&from=${FROM}&to=${FROM + HOUR}`));
    const [middle] = await points(`supply.0?from=${FROM + HOUR / 2}&limit=1`);
    const chart = page.locator(".u-over");
    await chart.hover();
    await page.locator("h1").hover();
    expect((await reading(page))[1]).toBe(middle.raw);
    await chart.click();
    await chart.hover({ position: { x: 5, y: 5 } });
    expect(await copied(page, page.locator(".readout .copy").first())).toBe(middle.value);
  });

  test("the default series gives way to one that is searched for, and a chosen one stays in sight", async () => {
    const page = await open(at(""));
    await page.getByLabel("Search series").fill("volume");
    await page.getByRole("checkbox").check();
    await expect.poll(() => shownSeries(page)).toEqual(["volume"]);
    await page.getByLabel("Search series").fill("double");
    await page.getByRole("checkbox").check();
    await press(page, "Untick volume");
    await expect.poll(() => shownSeries(page)).toEqual(["double"]);
  });

  test("the chart is a few Tab presses from the search box, and the arrow keys move in the list", async () => {
    const page = await open(at("s=supply.0"));
    await page.getByLabel("Search series").focus();
    for (const key of ["Tab", "ArrowDown", "Space"]) await page.keyboard.press(key);
    await expect.poll(() => shownSeries(page)).toEqual(["supply.0", "supply.1"]);
    await page.getByLabel("Search series").focus();
    let presses = 0;
    for (; presses < 50 && (await page.locator(".plot:focus").count()) === 0; presses++)
      await page.keyboard.press("Tab");
    expect(presses).toBeLessThanOrEqual(10);
  });

  test("on a phone a drag zooms, and so do the date fields", async () => {
    const page = await open(at("s=supply.0"), PHONE);
    const chart = page.locator(".u-over");
    await chart.scrollIntoViewIfNeeded();
    const { x, y, width } = await chart.boundingBox();
    const screen = await page.context().newCDPSession(page);
    for (const [type, share] of [["touchStart", 0.2], ["touchMove", 0.3], ["touchMove", 0.4], ["touchEnd"]]) {
      const touchPoints = share ? [{ x: x + share * width, y: y + 100 }] : [];
      await screen.send("Input.dispatchTouchEvent", { type, touchPoints });
    }
    await page.getByText("Every grid point").waitFor();
    const [start, end] = await ends(page);
    expect((Date.parse(`${end}Z`) - Date.parse(`${start}Z`)) / 1000 / DAY).toBeCloseTo(2, 0);

    await page.getByLabel("From, UTC").fill(minute(FROM));
    await page.getByLabel("To, UTC").fill(minute(FROM + HOUR));
    await press(page, "Show");
    expect((await saved(page)).map(({ ts }) => ts)).toEqual(
      (await points(`supply.0?from=${FROM}&to=${FROM + HOUR}`)).map(({ ts }) => ts),
    );
  });
});
