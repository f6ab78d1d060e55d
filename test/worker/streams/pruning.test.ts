// The cases of the archive that every stream source must pass. `streams.test.ts` says what a subject is.
// One whose raw events have list routes also exports `lists(events)`, which gives some of their addresses.
import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { ADMIN, advance, until } from "../support/deployment.ts";
import { archivedFiles, archivedRows, countPruned, loggedEvents, storedLog } from "../support/logs.ts";

const subjects = Object.values(import.meta.glob("./*.subject.ts", { eager: true }));

const ALWAYS = { PRUNE_ABOVE_MB: "0" };

describe.each(subjects.map((subject) => [subject.source, subject]))("%s", (source, { start, eventTable, lists }) => {
  const sync = (worker) => worker.cycle({ steps: ["index"], sources: [source] });
  const coverage = async (worker) => (await worker.json("/v1/coverage")).sources.find(({ id }) => id === source);
  const keepsRows = eventTable !== "tidemark_log_segments";

  async function synced(variables) {
    const subject = await start(variables);
    await subject.produce("little");
    await sync(subject.worker);
    return subject;
  }

  async function expectArchivedOnce(worker) {
    const { log, state } = await storedLog(worker, source);
    const final = (await loggedEvents(worker, source)).filter(
      (event) => log.position(event) <= (state.finalized ?? 1e9),
    );
    const keys = (await archivedRows(worker, source)).map((row) => Number(row[log.archive.format.keyColumn]));
    expect(keys).toEqual(final.map((event) => log.key(event)));
    expect(keys.length).toBeGreaterThan(10);
  }

  async function pages(worker, path, cursor = "") {
    const { items, next } = await worker.json(path + cursor, { headers: ADMIN });
    return next ? [...items, ...(await pages(worker, path, `&cursor=${next}`))] : items;
  }

  async function feedFrom(worker, cursor) {
    const stored = await storedLog(worker, source);
    const events = await stored.feed.after(stored, cursor, 17);
    return events.length === 0 ? [] : [...events, ...(await feedFrom(worker, events.at(-1).cursor))];
  }

  it("archives each final event once, and answers as before when they have left the store", async () => {
    const { worker, produce, expectMirrored } = await synced();
    const { feed, ...stored } = await storedLog(worker, source);
    const cursor = await feed.end(stored);
    await produce("little");
    await sync(worker);
    await expectArchivedOnce(worker);
    expect(await archivedFiles(worker, source)).toMatchObject([{ key: expect.stringMatching(/\/date=20\d\d-\d\d\//) }]);
    expect((await coverage(worker)).archived).toHaveLength(1);
    expect((await coverage(worker)).pruned).toHaveLength(keepsRows ? 0 : 1);

    const events = await loggedEvents(worker, source);
    const paths = lists?.(events) ?? [];
    const answers = async () => [
      await feedFrom(worker, cursor),
      ...(await Promise.all(paths.map((path) => pages(worker, path)))),
    ];
    const before = await answers();
    expect(before.filter((items) => items.length === 0)).toEqual([]);

    await worker.redeploy(worker.config, ALWAYS);
    await sync(worker);
    expect(await countPruned(worker, source)).toBeGreaterThan(events.length / 4);
    expect((await coverage(worker)).pruned).toHaveLength(1);
    expect(await loggedEvents(worker, source)).toEqual(events);
    expect(await answers()).toEqual(before);
    await expectMirrored();
  });

  it("rebuilds, audits and rereads what has been pruned", { tags: "slow" }, async () => {
    const { worker, expectMirrored } = await synced(ALWAYS);
    const [events, files] = [await loggedEvents(worker, source), await archivedFiles(worker, source)];
    for (const name of ["rebuild", "audit", "reread"]) {
      await worker.command({ name }, source);
      await expectMirrored();
      expect(await worker.health(source)).toMatchObject({ status: 200, state: "live" });
    }
    const { audit } = (await storedLog(worker, source)).state;
    expect(audit.unchecked).toEqual([]);
    expect(await countPruned(worker, source)).toBeGreaterThan(10);
    expect([await loggedEvents(worker, source), await archivedFiles(worker, source)]).toEqual([events, files]);
  });

  it("prunes nothing that the archive does not give back", async () => {
    const { worker, produce, expectMirrored } = await start(ALWAYS);
    // One bit turns, so that the file is still there and of its size.
    let spoilt = false;
    worker.r2.after = async (method, key) => {
      if (spoilt || method !== "put" || !new RegExp(`^archive/${source}/\\w+_(events|logs)/`).test(key)) return;
      spoilt = true;
      const bytes = await (await env.FILES.get(key)).bytes();
      bytes[bytes.length >> 1] ^= 1;
      await env.FILES.put(key, bytes);
    };
    await produce("little");
    await sync(worker);
    expect(spoilt).toBe(true);
    expect(await countPruned(worker, source)).toBeGreaterThan(10);
    await worker.command({ name: "rebuild" }, source);
    await expectArchivedOnce(worker);
    await expectMirrored();
  });

  it("fails health and refuses to rebuild while a file is gone", { tags: "slow" }, async () => {
    const { worker, node, expectMirrored } = await synced({ ...ALWAYS, RPC_MAX_RETRIES: "0" });
    const [{ key }] = await archivedFiles(worker, source);
    const bytes = await (await env.FILES.get(key)).arrayBuffer();
    await env.FILES.delete(key);
    // Some sources would read its events again at once.
    await node.set(keepsRows ? { status: 503 } : { logsPrunedBelow: { block: 1_150 } });
    await sync(worker);
    const reason = expect.stringContaining("missing or damaged");
    expect(await worker.health(source)).toMatchObject({ status: 503, reason });
    await expect(worker.command({ name: "rebuild" }, source)).rejects.toThrow("missing or damaged");

    await env.FILES.put(key, bytes);
    await node.set(keepsRows ? { status: null } : { logsPrunedBelow: null });
    await advance(30);
    await until(async () => (await sync(worker)).ok);
    await worker.command({ name: "rebuild" }, source);
    await expectMirrored();
  });

  it("writes a damaged file anew from upstream, and keeps the old tables until then", { tags: "slow" }, async () => {
    const { worker, expectMirrored } = await synced(ALWAYS);
    const events = await loggedEvents(worker, source);
    await env.FILES.put((await archivedFiles(worker, source))[0].key, "not Parquet");
    await worker.command({ name: "rebuild" }, source);
    if ((await worker.health(source)).status !== 200) await worker.command({ name: "reread" }, source);
    expect((await sync(worker)).ok).toBe(true);
    expect(await loggedEvents(worker, source)).toEqual(events);
    await expectArchivedOnce(worker);
    await expectMirrored();
  });

  it("neither loses nor doubles an archived event when the database is restored", { tags: "slow" }, async () => {
    const { worker, produce, expectMirrored } = await synced(ALWAYS);
    const restore = await worker.backUp();
    await produce("little");
    await sync(worker);
    const rows = await archivedRows(worker, source);
    await restore();
    await worker.cycleUntilHealthy();
    expect((await archivedRows(worker, source)).slice(0, rows.length)).toEqual(rows);
    await worker.command({ name: "rebuild" }, source);
    await expectArchivedOnce(worker);
    await expectMirrored();
  });
});
