// Opens what each release stored for the whole deployment, on the store under test. Recordings never change.
import { abortAllDurableObjects } from "cloudflare:test";
import { mkdirSync, writeFileSync } from "node:fs";
import { brotliCompressSync, brotliDecompressSync } from "node:zlib";
import { pick } from "es-toolkit";
import { afterEach, describe, expect, inject, test, vi } from "vitest";
import { archived, listing } from "../../archive/support.ts";
import { newFolder, restore } from "../../backup/rig.ts";
import { eventChain } from "../../events/support.ts";
import { clock } from "../../support/clock.ts";
import { onPostgres } from "../../support/database.ts";
import { ADMIN, advance, deploy, networks, untilByAlarm } from "../../support/deployment.ts";
import { answersAt, dataIn, expected, interceptFetch } from "../scenarios.ts";
import { loadStorage, unpackFile } from "../storage.ts";
import { DATA_ROUTES, FILLS_ROUTE, HISTORY, RETAINED_ROUTES, wholeConfig } from "./config.ts";
import { recordWhole } from "./record.ts";

const SLOW = { tags: "slow" };

const STREAMS = ["canton", "engine", "events", "plain", "stellar"];

const FILES = import.meta.glob("./*.base64", { eager: true, query: "?raw", import: "default" });

const unpack = (packed) => JSON.parse(brotliDecompressSync(Buffer.from(packed, "base64")));

/** Today's code at the recording's time, on empty storage, with every upstream gone. */
function deployFor({ atMs, variables }, more = {}) {
  clock.set(new Date(atMs).toISOString());
  vi.spyOn(console, "error").mockReturnValue();
  interceptFetch();
  return deploy(wholeConfig(), { ...variables, ...more });
}

async function open(recording, variables) {
  const worker = await deployFor(recording, variables);
  await loadStorage(recording.storage);
  await worker.kill();
  return worker;
}

/** Spells out the half of a surrogate pair that a row holds, since Vitest cannot report a difference that has one. */
const printable = (answers) => JSON.parse(JSON.stringify(answers).replaceAll("\\ud800", "U+D800"));

const ask = async (worker, routes, atMs) => printable(await answersAt(worker, routes, atMs));

async function expectData(worker, { answers, atMs }, except = []) {
  // Asking turns the clock back, which a step under way must not see.
  await worker.post("/admin/pause");
  const routes = DATA_ROUTES.filter((route) => route in answers && !except.includes(route));
  expect(await ask(worker, routes, atMs)).toMatchObject(dataIn(printable(pick(answers, routes))));
}

/** The rows of each table of the archive, in no order, since files may be cut anew. */
async function archivedTables(worker) {
  const manifest = await listing(worker, ADMIN);
  const tables = {};
  for (const name of Object.keys(manifest.tables)) {
    const rows = await archived(worker, name, ADMIN, manifest);
    tables[name] = rows
      .map((row) => JSON.stringify(row, (_, cell) => (typeof cell === "bigint" ? `${cell}` : cell)))
      .sort();
  }
  return tables;
}

/** Under Vitest a handler counts as changed in each run. A state that names no version of the handlers fits any. */
async function takeHandlersAsUnchanged(worker) {
  const [{ state }] = await worker.query("SELECT state FROM tidemark_progress WHERE source = 'events'");
  const parsed = JSON.parse(state);
  delete parsed.tablesVersion.projection;
  await worker.query("UPDATE tidemark_progress SET state = ? WHERE source = 'events'", JSON.stringify(parsed));
}

/** `folder` is the way from the test file to this one's folder. */
export function wholeDeploymentSuite(folder) {
  const store = onPostgres ? "postgres" : "d1";
  const names = Object.keys(FILES);

  afterEach(async () => {
    // First, so that no source that is still retrying gets to the real `fetch`.
    await abortAllDurableObjects();
    vi.restoreAllMocks();
  });

  test.runIf(inject("recordFormat"))("record the whole deployment", async () => {
    const packed = brotliCompressSync(JSON.stringify(await recordWhole())).toString("base64");
    await expect(`${packed}\n`).toMatchFileSnapshot(`${folder}/${inject("recordFormat")}.${store}.json.br.base64`);
  });

  describe.each(names.filter((name) => name.includes(`.${store}.`)))("%s", (name) => {
    const recording = unpack(FILES[name]);

    test("answers as it did", async () => {
      const { answers, atMs } = recording;
      const worker = await open(recording);
      expect(await ask(worker, Object.keys(answers), atMs)).toMatchObject(expected(printable(answers)));
    });

    test("is rebuilt with its upstreams gone, to the same tables and archive", SLOW, async () => {
      const chain = await eventChain({ history: HISTORY });
      const worker = await open(recording);
      const before = await archivedTables(worker);
      const swapped = new Set();
      worker.store.after = ({ source, writes }) => writes.some(({ type }) => type === "swap") && swapped.add(source);
      for (const id of STREAMS) await worker.command({ name: "rebuild" }, id);
      expect(swapped).toEqual(new Set(STREAMS));
      await expectData(worker, recording, RETAINED_ROUTES);
      // Rows that `retain` had deleted may be back, until their source has reached its head and archived them again.
      for (const route of RETAINED_ROUTES) {
        const { items } = await worker.json(route, { headers: ADMIN });
        expect(items, route).toEqual(
          expect.arrayContaining(recording.answers[route].body.items.map((row) => expect.objectContaining(row))),
        );
      }

      await worker.redeploy(worker.config, chain.variables);
      await worker.cycle({ steps: ["index", "archive"] });
      await expectData(worker, recording, [FILLS_ROUTE]);
      expect(await archivedTables(worker)).toEqual(before);
    });

    test("takes a reorg back by its undo rows, and sends the alert's waiting message", SLOW, async () => {
      const chain = await eventChain({ history: HISTORY });
      const hook = await networks.mount("webhook");
      const worker = await open(recording, { ...chain.variables, HOOK_URL: hook.url });
      await advance(0);
      await takeHandlersAsUnchanged(worker);
      const kinds = new Set();
      worker.store.after = ({ writes }) => writes.map(({ type }) => kinds.add(type));
      const before = await chain.balances();
      await chain.reorg(30, { blocks: 31, transfers: 2, holders: 6 });
      await worker.cycle({ steps: ["index"], sources: ["events"] });

      const { items } = await worker.json("/v1/tables/account");
      const balances = Object.fromEntries(items.map(({ address, balance }) => [address, balance]));
      expect(balances).toEqual(await chain.balances());
      expect(balances).not.toEqual(before);
      expect(kinds).not.toContain("stage");

      await advance(120);
      await worker.cron();
      const [{ body }] = await untilByAlarm(
        async () => (await hook.act("requests")).length > 0 && hook.act("requests"),
      );
      const [{ since }] = recording.answers["/v1/alerts"].body.alerts;
      expect(JSON.parse(body)).toMatchObject({ alert: "supplied", event: "firing", since });
    });
  });

  test.each(names)("the backup in %s is restored, and answers as its deployment did", SLOW, async (name) => {
    const recording = unpack(FILES[name]);
    const folder = newFolder();
    mkdirSync(`${folder}/data`, { recursive: true });
    for (const [path, file] of Object.entries(recording.backup)) writeFileSync(`${folder}/${path}`, unpackFile(file));
    const worker = await deployFor(recording);
    await restore(worker, folder);
    await expectData(worker, recording);
    const [{ since }] = recording.answers["/v1/alerts"].body.alerts;
    expect((await worker.json("/v1/alerts")).alerts).toMatchObject([{ id: "supplied", firing: true, since }]);
    const { body } = recording.answers["/archive/manifest.json"];
    expect((await listing(worker, ADMIN)).tables).toMatchObject(body.tables);
    expect(Object.keys(await archivedTables(worker))).toEqual(Object.keys(body.tables));
  });
}
