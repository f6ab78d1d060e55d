import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { banner, expectSound, newTab, open, textOf, visit } from "./support/browser.ts";
import { deployLoopAndBase, MARKUP, SECTIONS } from "./support/networks.ts";
import { host } from "./support/site.ts";

let site;

beforeAll(async () => {
  ({ site } = await deployLoopAndBase());
  await site.cycle();
});

describe("exported", () => {
  let folder, url;
  beforeAll(async () => {
    folder = await site.exportSite();
    url = await host(folder);
  });

  test("every section works from a static host, under a sub-path", async () => {
    const page = await newTab();
    for (const route of SECTIONS) {
      await expectSound(await visit(page, `${url}#/${route}`));
      expect(await banner(page)).toContain("This is an exported copy");
      expect(await textOf(page, ".pulse")).toBe("Exported");
      expect(await page.locator("canvas, .timeline").count()).toBeGreaterThan(0);
    }
  });

  test("an old copy says that it is old", async () => {
    const page = await newTab();
    await page.clock.install({ time: Date.now() + 40.5 * 86_400_000 });
    for (const route of SECTIONS) {
      await visit(page, `${url}#/${route}`);
      expect(await banner(page)).toMatch(/^This data is 40 days behind\..*not funds on chain/);
    }
  });

  test("a series whose very name is markup stays text", async () => {
    // A config refuses such an id, so it is put into the copy.
    const file = join(folder, "data/catalogue.json");
    await writeFile(
      file,
      (await readFile(file, "utf8")).replace('"id":"odd.supply"', `"id":${JSON.stringify(MARKUP)}`),
    );
    const page = await open(`${url}#/explorer?s=${encodeURIComponent(MARKUP)}`);
    await page.getByRole("slider").press("End");
    for (const place of [".legend", ".tooltip", ".readout h3"]) expect(await textOf(page, place)).toContain(MARKUP);
    expect(await page.locator("main img").count()).toBe(0);
  });

  test("a file that is cut short is named, and can be tried again", async () => {
    const file = join(folder, "data/loop.columns.bnb.json");
    const text = await readFile(file, "utf8");
    await writeFile(file, text.slice(0, 100));
    const page = await open(`${url}#/loop/bnb`);
    expect(await textOf(page, "[role=alert]")).toContain("data/loop.columns.bnb.json is not readable JSON");
    await writeFile(file, text);
    await page.getByRole("button", { name: "Try again" }).click();
    await page.getByRole("slider", { name: "TVL and loans" }).waitFor();
  });
});

test("with no database bound, the pages carry on from the files and say so, until it is back", async () => {
  await site.restart({ d1Databases: {} });
  const page = await newTab({ refusals: [503, "ERR_CONNECTION"] });
  for (const route of SECTIONS) {
    await expectSound(await visit(page, `${site.url}/#/${route}`));
    expect(await banner(page)).toMatch(/The database is unavailable\. Showing the end-of-day files/);
    expect(await page.locator("canvas, .timeline").count()).toBeGreaterThan(0);
  }
  await site.restart();
  await page.getByRole("heading", { name: "Last runs" }).waitFor();
  expect(await banner(page)).not.toContain("database");
});
