import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect } from "vitest";

function findChromium() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const found = process.env.PATH.split(delimiter)
    .flatMap((folder) => names.map((name) => join(folder, name)))
    .find(existsSync);
  if (!found) throw new Error(`The browser tests need one of these on PATH: ${names.join(", ")}.`);
  return found;
}

let browser;
const problems = [];

beforeAll(async () => {
  browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu", "--disable-quic"] });
});

afterAll(() => browser?.close());

afterEach(async () => {
  await Promise.all(browser.contexts().map((context) => context.close()));
  expect(problems.splice(0)).toEqual([]);
});

/**
 * A new tab, in which any console error, exception or request to another host fails the test.
 * The browser logs every refused request as an error, so `refusals` lists the statuses that the test brings about.
 */
export async function newTab({ width = 1280, refusals = [], ...options } = {}) {
  // A zone far from UTC, where a date in local time would show.
  const context = await browser.newContext({
    viewport: { width, height: 900 },
    timezoneId: "Pacific/Honolulu",
    ...options,
  });
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on(
    "request",
    (request) => /^(blob:)?http:\/\/127\.0\.0\.1:/.test(request.url()) || problems.push(request.url()),
  );
  page.on("console", (message) => {
    const isForeseen = refusals.some((status) => message.text().includes(String(status)));
    if (message.type() === "error" && !isForeseen) problems.push(`${message.text()} (${message.location().url})`);
  });
  return page;
}

/** Opens an address in a fresh document, and waits until nothing is loading. */
export async function visit(page, url) {
  await page.goto("about:blank");
  await page.goto(url);
  await page.waitForSelector("h1");
  await page.locator(".loading").first().waitFor({ state: "detached" });
  return page;
}

/** Goes to another page as a link would, which spares loading the scripts and axe again. */
export async function turnTo(page, route) {
  await page.evaluate(async (route) => {
    const changed = new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
    location.hash = `#/${route}`;
    await changed;
  }, route);
  await page.waitForFunction(() => document.querySelector("h1") && !document.querySelector(".loading"));
  return page;
}

export const open = async (url, options) => visit(await newTab(options), url);

export const textOf = (page, selector) => page.locator(selector).first().innerText();

export const banner = (page) => textOf(page, ".banners");

export const tile = (page, label) => textOf(page, `.tile:has(dt:text-is("${label}")) .figure`);

export const settled = (page) => page.locator(".loading").first().waitFor({ state: "detached" });

export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

/** The texts of one column of the page's first table that has it. */
export const column = (page, label) => page.locator(`td[data-label="${label}"]`).allInnerTexts();

/** Has `change` edit, or replace, the JSON of each answer to a matching request. */
export function rewrite(page, pattern, change) {
  return page.route(pattern, async (route) => {
    // The test may end, and close the page, in the middle of a request.
    try {
      const response = await route.fetch({ headers: { ...route.request().headers(), "if-none-match": "" } });
      const json = await response.json();
      await route.fulfill({ response, json: (await change(json, new URL(route.request().url()))) ?? json });
    } catch (error) {
      if (!/closed|disposed/.test(error.message)) throw error;
    }
  });
}

/** Holds matching requests back until the function that it gives is called. */
export async function hold(page, pattern) {
  const { promise, resolve } = Promise.withResolvers();
  await page.route(pattern, (route) => promise.then(() => route.fallback()));
  return resolve;
}

/** Has the page check the site now, as it does on coming back online. */
export const poll = (page) => page.evaluate(() => dispatchEvent(new Event("online")));

export async function copied(page, button) {
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await button.click();
  return page.evaluate(() => navigator.clipboard.readText());
}

export async function downloaded(page, button) {
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: button }).click(),
  ]);
  return (await (await download.createReadStream()).toArray()).join("");
}

/** No serious axe finding, nothing wider than the window, and no figure that went wrong on its way to text. */
export async function expectSound(page) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const violations = await page.evaluate(
    async () => (await window.axe.run({ resultTypes: ["violations"], preload: false })).violations,
  );
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  expect(
    serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
    page.url(),
  ).toEqual([]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth), page.url()).toBeLessThanOrEqual(
    0,
  );
  expect(await textOf(page, "body"), page.url()).not.toMatch(/NaN|undefined|Infinity|\[object|could not be loaded/);
}

export const PHONE = { width: 390, hasTouch: true };

/** Each theme once, and each width once. */
export const LOOKS = [
  { colorScheme: "light", width: 1280 },
  { colorScheme: "dark", width: 390 },
];
