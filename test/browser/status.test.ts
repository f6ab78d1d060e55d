import { beforeAll, describe, expect, test } from "vitest";
import { HOUR, isoTime, nowSeconds } from "../../src/core/time.ts";
import { TOKEN } from "../../src/sim/evm/logs/spec.ts";
import {
  banner,
  column,
  expectSound,
  LOOKS,
  newTab,
  open,
  poll,
  rewrite,
  textOf,
  tile,
  turnTo,
  visit,
} from "./support/browser.ts";
import { deployToken } from "./support/token.ts";

let site, chain;

beforeAll(async () => {
  ({ site, chain } = await deployToken());
});

const at = (route) => `${site.url}/#/${route}`;
const pulse = (page) => textOf(page, ".pulse");
const ago = (hours) => isoTime(nowSeconds() - hours * HOUR);

/** A page to which the status gives these fields of each source, by its id. They can be changed afterwards. */
async function openWith(changes, route = "status", prepare = () => {}) {
  const page = await newTab();
  await rewrite(page, /v1\/status/, ({ sources }) => {
    for (const source of sources) Object.assign(source, changes[source.id]);
  });
  await prepare(page);
  return visit(page, at(route));
}

describe("the banner", () => {
  test("a first sync is Syncing, and then Up to date", async () => {
    const page = await open(at("explorer"));
    await page.evaluate(() => {
      const note = () => window.said.add(document.querySelector(".pulse").textContent);
      window.said = new Set();
      new MutationObserver(note).observe(document.body, { subtree: true, childList: true, characterData: true });
      note();
    });
    await site.cycle();
    await expect.poll(() => pulse(page)).toBe("Up to date");
    expect(await page.evaluate(() => [...window.said])).toEqual(["Syncing", "Up to date"]);
  });

  test("an answer from during the first sync is not called years behind", async () => {
    let isEarly = true;
    const page = await openWith({}, "explorer", (page) =>
      rewrite(page, /v1\/series\//, (body) => {
        if (!isEarly) return;
        Object.assign(body.freshness, { through: null, stale: true, lagSeconds: 758 * 24 * HOUR });
      }),
    );
    expect([await pulse(page), await banner(page)]).toEqual(["Syncing", expect.not.stringContaining("behind")]);
    isEarly = false;
    await chain.act("mine", [{ transfers: 1 }]);
    await expect.poll(() => pulse(page)).toBe("Up to date");
  });

  test("each source has its own lag", async () => {
    const behind = (hours) => ({
      ok: false,
      state: "syncing",
      lagSeconds: hours * HOUR,
      maxLagSeconds: 60,
      through: ago(hours),
    });
    const page = await openWith({ base: behind(6), token: behind(29) });
    expect(await banner(page)).toMatch(/from base is 6 hours behind.*from token is 1 day 5 hours behind/s);
    expect(await pulse(page)).toBe("Behind");
  });

  test("an hourly file past a minute's limit is not behind, and a point that is merely due is no gap", async () => {
    const { coverage } = (await site.client.status()).sources[0];
    const due = isoTime(Date.parse(coverage.stored.at(-1).to) / 1000 + 300);
    const base = {
      state: "syncing",
      missing: 1,
      coverage: { ...coverage, missing: [{ from: due, to: due, count: 1 }] },
    };
    const page = await openWith({ base }, "status", (page) =>
      rewrite(page, /data\/|v1\/series\//, (body) => {
        body.freshness.complete = false;
        if (!body.generatedAt) return;
        Object.assign(body, { generatedAt: ago(0.5), dueAt: ago(0.49), staleAt: ago(0.48) });
        body.freshness.stale = true;
      }),
    );
    expect(await textOf(page, ".source")).toMatch(/Live.*Still to read: 1.*No holes/s);
    for (const route of ["status?again", "explorer"]) {
      await turnTo(page, route);
      expect([await pulse(page), await banner(page)]).toEqual(["Up to date", ""]);
    }
    base.coverage.lost = [{ from: ago(30), to: ago(29), count: 13 }];
    await poll(page);
    await expect.poll(() => banner(page)).toContain("Data from base has a gap");
  });

  test.each([
    ["Halted", { ok: false, state: "halted", lagSeconds: 600, maxLagSeconds: 60 }, "Indexing of token has halted"],
    ["Mismatch", { ok: false, state: "mismatch" }, "Data from token has failed a check"],
    ["Failing", { ok: true, state: "failing" }, "Not all of token is being kept up to date"],
  ])("%s is said on every page, with the server's reason", async (label, state, title) => {
    const page = await openWith({ token: { ...state, reason: "Prices cannot be polled." } }, "tables");
    for (const route of ["explorer", "status", "tables"]) {
      await turnTo(page, route);
      expect(await pulse(page)).toBe(label);
      expect(await banner(page)).toMatch(new RegExp(`^${title}.*Prices cannot be polled`, "s"));
    }
  });

  test("one failed status says nothing, and a lasting failure blames the database only if the server does", async () => {
    const page = await newTab({ refusals: [502, 503] });
    const down = { status: 503, json: { error: { code: "unavailable", message: "No." } } };
    await page.route(/v1\/status/, (route) => route.fulfill(down), { times: 1 });
    await visit(page, at("status"));
    expect([await pulse(page), await banner(page)]).toEqual(["Up to date", ""]);

    await page.route(/v1\/status/, (route) => route.fulfill({ status: 502 }));
    await poll(page);
    await expect.poll(() => banner(page)).toMatch(/^The status cannot be read.*answered 502/s);
    await page.route(/v1\/status/, (route) => route.fulfill(down));
    await expect.poll(() => banner(page)).toContain("The database is unavailable");
  });

  test("a page that is first opened offline appears once the server is back", async () => {
    const page = await open(at("status"), { refusals: ["ERR_INTERNET_DISCONNECTED"] });
    await page.context().setOffline(true);
    await page.getByRole("link", { name: "Explorer" }).click();
    await expect.poll(() => pulse(page)).toBe("Offline");
    await page.context().setOffline(false);
    await page.getByRole("slider").waitFor();
  });
});

describe("an events source's card", () => {
  const card = (page) => textOf(page, ".source:has(h2:text-is('token'))");

  test("has the final block, reorgs, undecodable logs and the last reconciliation", async () => {
    const page = await open(at("status"));
    expect(await card(page)).toMatch(/No reorg has been seen.*No log has failed to decode/s);
    const [{ topics }] = await chain.act("logs", { from: 1_000, to: 1_000 });
    const { block } = await chain.act("mine", [
      { transactions: [{ logs: [{ address: TOKEN, topics, data: "0x" }] }] },
      { transfers: 2 },
    ]);
    await expect.poll(() => column(page, "Event")).toEqual(["Token:Transfer"]);
    await expect.poll(async () => (await site.client.status()).sources[1].cursor).toBe(block);
    await chain.act("reorg", { depth: 1, stretches: [{ blocks: 2, transfers: 1 }] });
    await page.getByText("1 recent reorg").click();
    expect(await column(page, "Went back from")).toEqual([block.toLocaleString("en-US")]);

    await site.cycle();
    const { finalized, reconciliation } = (await site.client.status()).sources[1];
    await poll(page);
    await expect.poll(() => tile(page, "Final block")).toBe(finalized.toLocaleString("en-US"));
    await expect
      .poll(() => card(page))
      .toMatch(new RegExp(`Last reconciliation.*: ${reconciliation.checked} rows compared .* 0 mismatches`));
  });

  test("is not green for an audit with mismatches, a history with losses, or a server that is gone", async () => {
    const { coverage } = (await site.client.status()).sources[1];
    const audit = { at: ago(1), checked: 5, unchecked: [], mismatches: ["A balance differs."] };
    const lost = [{ from: 1, to: 500, count: 500 }];
    const token = { audit, reconciliation: { ...audit, block: 7 }, coverage: { ...coverage, lost } };
    const page = await newTab({ refusals: ["ERR_FAILED"] });
    await rewrite(page, /v1\/status/, ({ sources }) => void Object.assign(sources[1], token));
    await visit(page, at("status"));
    expect.soft(await card(page)).toMatch(/Last audit.*, 1 mismatch\./);
    expect.soft(await card(page)).not.toMatch(/100%|Nothing is missing/);

    await page.route(/data\/|v1\//, (route) => route.abort());
    await poll(page);
    await expect.poll(() => pulse(page)).toBe("Offline");
    expect(await page.locator(".badge[data-tone=good]").allInnerTexts()).not.toContain("Live");
  });

  test("a series that still reverts has not recovered, although its source has no tidemark", async () => {
    await site.cycle();
    const [{ coverage }] = (await site.client.get("/data/coverage.json")).sources;
    const newest = Date.parse(coverage.stored.at(-1).to) / 1000;
    const failing = (id, until) => ({
      id,
      points: 1,
      ranges: [[until - 300, until]],
      status: "reverted",
      reason: null,
    });
    const page = await openWith({}, "status", (page) =>
      rewrite(page, /data\/failures/, (file) => {
        file.series = [failing("supply.0", newest + 300), failing("supply.1", newest)];
        file.freshness.through = null;
      }),
    );
    expect(await column(page, "Now")).toEqual(["No value", "Recovered"]);
  });

  test("has the progress, rate and time left of a sync, and of a rebuild", async () => {
    const coverageAt = (block) => ({
      stored: [{ from: 1, to: block, count: block }],
      missing: [{ from: block + 1, to: 1e6, count: 1e6 - block }],
      lost: [],
    });
    const token = { ok: false, state: "syncing", through: null, lagSeconds: null, coverage: coverageAt(250_000) };
    const page = await openWith({ token });
    expect(await card(page)).toMatch(/25\.0%\s+750,000 to go/);
    token.coverage = coverageAt(260_000);
    await expect.poll(() => card(page)).toMatch(/26\.0%\s+740,000 to go\s+[\d.,K]+ blocks\/s, about \d+ \w+.* left/);

    Object.assign(token, { cursor: 1e6, rebuiltTo: 400_000, coverage: { ...coverageAt(1e6), missing: [] } });
    await expect.poll(() => pulse(page)).toBe("Rebuilding");
    expect(await tile(page, "Rebuild")).toBe("40.0%");
  });

  test.each(LOOKS)("is sound, beside the alerts: $colorScheme, $width px", async (look) => {
    const page = await open(at("status"), look);
    await expect.poll(() => textOf(page, "tr:has-text('too-many')")).toMatch(/double.*above 1 TKN/s);
    await expectSound(page);
  });
});
