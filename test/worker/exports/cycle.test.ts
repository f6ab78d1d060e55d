import { afterEach, describe, expect, test, vi } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { seconds } from "../support/clock.ts";
import { ADMIN, advance, networks, until } from "../support/deployment.ts";
import { DUNE_KEY, duneNode } from "../support/dune.ts";
import { HOUR, hoursAgo, indexer, NEWEST } from "../support/evm.ts";

const REVALIDATE_TOKEN = "the-revalidate-token";

afterEach(() => vi.restoreAllMocks());

/** An indexer with every outside service set up. */
async function everything(variables = {}, more = {}) {
  const [dune, monitor, site] = await Promise.all([duneNode(), networks.mount("webhook"), networks.mount("webhook")]);
  const urls = { HEARTBEAT_URL: `${monitor.url}//`, DASHBOARD_REVALIDATE_URL: `${site.url}/api/revalidate` };
  const made = await indexer({
    hours: 10,
    variables: { ...dune.variables, ...urls, REVALIDATE_TOKEN, ...variables },
    ...more,
  });
  return { ...made, dune, monitor, site, beats: () => monitor.act("requests") };
}

const names = (steps) => steps.map(({ name }) => name);
const failedIn = ({ steps }) => names(steps.filter(({ ok }) => !ok));
const errorOf = ({ steps }, step) => steps.find(({ name }) => name === step).error;

describe("the cycle", () => {
  test("runs every step in order, tells the dashboard and the monitor, and is logged", async () => {
    const { worker, site, beats } = await everything();
    const { ok, steps } = await worker.cycle();
    expect(ok).toBe(true);
    expect(names(steps)).toEqual([
      "index",
      "files",
      "pieces",
      "export-dune",
      "refresh-dashboard",
      "archive",
      "health",
      "heartbeat",
    ]);
    expect(await site.act("requests")).toEqual([
      { method: "POST", path: "/api/revalidate", authorization: `Bearer ${REVALIDATE_TOKEN}`, body: "" },
    ]);
    expect(await beats()).toMatchObject([
      { method: "POST", path: "", body: expect.stringMatching(/^ok \(\d+\.\ds\)$/) },
    ]);
    expect((await worker.json("/v1/status")).runs).toMatchObject([{ ok: true, trigger: "request", steps }]);
  });

  test("leaves out the services that are not set up, or only by half, and names a bad URL", async () => {
    const { worker, site } = await everything({ DUNE_API_KEY: "", HEARTBEAT_URL: " ", DASHBOARD_REVALIDATE_URL: "" });
    expect(names((await worker.cycle()).steps)).toEqual(["index", "files", "pieces", "archive", "health"]);
    await worker.redeploy(worker.config, {
      DASHBOARD_REVALIDATE_URL: site.url,
      REVALIDATE_TOKEN: "",
      LOG_LEVEL: "warn",
      DUNE_API_KEY: DUNE_KEY,
      DUNE_NAMESPACE: "",
      HEARTBEAT_URL: "hc",
    });
    const warn = vi.spyOn(console, "warn");
    const run = await worker.cycle();
    expect(names(run.steps)).toEqual(["index", "files", "pieces", "archive", "health", "heartbeat"]);
    expect(warn.mock.calls.join()).toMatch(/DUNE_NAMESPACE is not set.*REVALIDATE_TOKEN is not set/s);
    expect(errorOf(run, "heartbeat")).toMatch(/^HEARTBEAT_URL is not usable/);
  });

  test("a failing step stops neither the next step nor the next cycle, and the heartbeat names it", async () => {
    const { worker, dune, site, monitor, beats } = await everything();
    await worker.redeploy(worker.config, { HEARTBEAT_URL: `${monitor.url}/?create=1` });
    await Promise.all([dune.set({ down: 402 }), site.set({ status: 302 })]);
    const run = await worker.cycle();
    expect(failedIn(run)).toEqual(["export-dune", "refresh-dashboard"]);
    expect(errorOf(run, "refresh-dashboard")).toBe("DASHBOARD_REVALIDATE_URL answered HTTP 302.");
    expect(await site.act("requests")).toHaveLength(1);
    expect((await worker.health()).status).toBe(200);

    await Promise.all([dune.set({ down: null }), site.set({ status: null })]);
    expect((await worker.cycle()).ok).toBe(true);
    expect(await beats()).toMatchObject([
      { path: "/fail?create=1", body: expect.stringMatching(/^failed: export-dune, refresh-dashboard \(\d+\.\ds\)$/) },
      { path: "?create=1", body: expect.stringMatching(/^ok /) },
    ]);
  });

  test("stale data fails the heartbeat, and so does a database that is down", async () => {
    const { worker, node, beats } = await everything();
    await worker.cycle();
    await node.set({ frozenAt: seconds(NEWEST) + 1_800 });
    await advance(5 * HOUR);
    await worker.cycle();
    worker.d1.before = () => Promise.reject(new Error("D1 is down"));
    await worker.cycle();
    expect((await beats()).slice(1)).toMatchObject([
      { path: "/fail", body: expect.stringMatching(/^failed: index, health /) },
      { path: "/fail", body: expect.stringMatching(/^failed: index, files, pieces, export-dune, archive, health /) },
    ]);
  });

  test("a monitor that does not answer shows in the run log, and its status fails nothing", async () => {
    const { worker, monitor } = await everything();
    await monitor.set({ status: 500 });
    expect((await worker.cycle()).ok).toBe(true);
    await monitor.set({ drop: true });
    const run = await worker.cycle();
    expect(failedIn(run)).toEqual(["heartbeat"]);
    expect(errorOf(run, "heartbeat")).toMatch(/^HEARTBEAT_URL could not be reached/);
  });

  test.each([
    ["at :17 by default", {}, 47 * 60],
    ["as CYCLE_EVERY and CYCLE_OFFSET say", { CYCLE_EVERY: "20m", CYCLE_OFFSET: "0m" }, 10 * 60],
  ])("starts %s, once however cron ticks", async (_, variables, secondsToSlot) => {
    const { worker, beats } = await everything(variables);
    const cyclesAfter = async (wait) => {
      await advance(wait);
      await Promise.all([worker.cron(), worker.cron()]);
      await until(async () => {
        const { cycle, queued } = await worker.schedulerState();
        return !cycle && queued.length === 0;
      });
      return (await beats()).length;
    };
    expect(await cyclesAfter(0)).toBe(1);
    expect(await cyclesAfter(secondsToSlot - 120)).toBe(1);
    expect(await cyclesAfter(120)).toBe(2);
    expect(await cyclesAfter(5 * HOUR)).toBe(3);
  });

  test("cycles never overlap, and one that is cut short sends no heartbeat until it has ended", async () => {
    const log = [];
    let open = false;
    const gate = {
      name: "gate",
      async run(_, waiting) {
        if (!waiting) log.push("enter");
        if (!open) return { checkpoint: true, waitMs: 20 };
        log.push("leave");
      },
    };
    const { worker, beats } = await everything();
    await worker.redeploy(defineConfig({ ...worker.config, plugins: [{ steps: [gate] }] }));
    await worker.post("/admin/run", {});
    await until(() => log.length > 0);
    await Promise.all([worker.post("/admin/run", {}), worker.post("/admin/run", {}), worker.cron()]);
    await worker.post("/admin/pause");
    await worker.kill();
    expect(await beats()).toEqual([]);

    open = true;
    await worker.cron();
    await until(async () => (await worker.schedulerState()).finished === 2);
    expect(log).toEqual(["enter", "leave", "enter", "leave"]);
    expect(await beats()).toHaveLength(2);
  });

  test("the run log keeps the latest thousand", async () => {
    const { worker } = await everything();
    await worker.cycle();
    await worker.query(`WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 1200)
      INSERT INTO tidemark_runs SELECT i, 'schedule', 0, 0, true, '[]' FROM n`);
    await worker.cycle();
    expect(await worker.query("SELECT count(*) AS kept, max(number) AS last FROM tidemark_runs")).toEqual([
      { kept: 1000, last: 1201 },
    ]);
  });
});

describe("logs", () => {
  /** What a cycle logs while every service refuses its key. */
  async function linesWith(variables) {
    const lines = [];
    for (const level of ["debug", "info", "warn", "error"]) {
      vi.spyOn(console, level).mockImplementation((line) => lines.push(line));
    }
    const wrongKey = { DUNE_API_KEY: `not-${DUNE_KEY}`, ...variables };
    const { worker, node, monitor, site } = await everything(wrongKey, { nodes: [{ down: "http-401" }] });
    await Promise.all([monitor.set({ status: 401 }), site.set({ status: 401 })]);
    await worker.cycle();
    const told =
      lines.join() +
      (await (await worker.fetch("/v1/status")).text()) +
      (await (await worker.fetch("/metrics")).text());
    for (const secret of [DUNE_KEY, REVALIDATE_TOKEN, ...[node, monitor, site].map(({ url }) => url.slice(-32))]) {
      expect(told).not.toContain(secret);
    }
    return lines;
  }

  test("are one JSON object a line, without a secret", async () => {
    const lines = await linesWith({ LOG_LEVEL: "INFO" });
    expect(lines.join()).not.toContain("\n");
    const events = lines.map((line) => JSON.parse(line));
    expect(events).toContainEqual(
      expect.objectContaining({ level: "warn", message: "Step failed", step: "export-dune" }),
    );
    expect(events).toContainEqual(expect.objectContaining({ level: "info", message: "Cycle finished", ok: false }));
  });

  test("or readable, and only from LOG_LEVEL up", async () => {
    const lines = await linesWith({ LOG_LEVEL: "WARNING", LOG_FORMAT: "console" });
    expect(lines).toContainEqual(expect.stringMatching(/^\S+Z WARN +Step failed step="export-dune"/));
    expect(lines.filter((line) => !/^\S+Z (WARN|ERROR) /.test(line))).toEqual([]);
  });
});

describe("/metrics", () => {
  const LABEL = String.raw`\w+="(?:[^"\\\n]|\\["\\n])*"`;
  const SAMPLE = new RegExp(String.raw`^tidemark_(\w+)(\{${LABEL}(?:,${LABEL})*\})? (-?[\d.e+-]+)$`);

  /** The samples by name and labels. Fails on anything that Prometheus would refuse. */
  async function scrape(worker) {
    const response = await worker.fetch("/metrics", { headers: ADMIN });
    expect(response.status).toBe(200);
    expect(response.headers.get("Content-Type")).toMatch(/^text\/plain; version=0.0.4/);
    const [samples, families] = [{}, []];
    for (const line of (await response.text()).trimEnd().split("\n")) {
      if (line.startsWith("# TYPE")) families.push(line.split(" ")[2]);
      if (line.startsWith("#")) continue;
      const [, name, labels = "", value] = SAMPLE.exec(line) ?? expect.fail(line);
      expect([`tidemark_${name}`, samples[name + labels]]).toEqual([families.at(-1), undefined]);
      samples[name + labels] = Number(value);
    }
    expect(new Set(families).size).toBe(families.length);
    return samples;
  }

  test("gives lag, missing work, calls by endpoint, rows, step durations and the database's size", async () => {
    const { worker, node } = await everything();
    expect(await scrape(worker)).not.toHaveProperty(['lag_seconds{source="chain"}']);
    const { steps } = await worker.cycle();
    const endpoint = `{endpoint="${new URL(node.url).host}",source="chain"}`;
    const healthy = await scrape(worker);
    expect(healthy).toMatchObject({
      'ok{source="chain"}': 1,
      'lag_seconds{source="chain"}': 0,
      'missing{source="chain"}': 0,
      'through_timestamp_seconds{source="chain"}': seconds(NEWEST),
      [`rpc_calls_total${endpoint}`]: (await node.stats()).calls,
      'cycle_step_duration_seconds{step="index"}': steps[0].seconds,
      'cycle_step_report{step="export-dune",count="rows"}': 30,
      cycle_ok: 1,
      cycles_total: 1,
    });
    expect(healthy['rows_written_total{source="chain"}']).toBeGreaterThan(10);
    expect(healthy.database_size_bytes).toBeGreaterThan(10_000);

    await node.set({ down: "http-401" });
    await advance(5 * HOUR);
    await worker.cycle();
    const failing = await scrape(worker);
    expect(failing).toMatchObject({
      'ok{source="chain"}': 0,
      'missing{source="chain"}': 5,
      'cycle_step_ok{step="index"}': 0,
    });
    expect(failing['lag_seconds{source="chain"}']).toBeGreaterThan(4 * HOUR);
    expect(failing[`rpc_errors_total${endpoint}`]).toBeGreaterThan(0);
  });

  test("shows an audit's mismatch with the endpoint's host, until it is repaired", async () => {
    const { worker, node } = await everything({}, { nodes: [{ lying: true }] });
    await worker.cycle();
    await node.set({ lying: null });
    const range = [seconds(hoursAgo(1)), seconds(NEWEST) + 1];
    await worker.command({ name: "audit", range });
    const findings = (samples) => Object.keys(samples).filter((key) => key.startsWith("audit_mismatch{"));
    const samples = await scrape(worker);
    expect(samples).toMatchObject({
      'audit_mismatches{source="chain"}': 2,
      'state{source="chain",state="mismatch"}': 1,
    });
    expect(findings(samples)).toEqual(Array(2).fill(expect.stringContaining(`${new URL(node.url).host} says`)));
    await worker.command({ name: "reread", range });
    expect(findings(await scrape(worker))).toEqual([]);
  });

  test("answers with D1 down, and label text stays text", async () => {
    const { worker } = await everything();
    const odd = { name: 'a"} 1\ntidemark_ok{source="chain\\', run: async () => {} };
    await worker.redeploy(defineConfig({ ...worker.config, plugins: [{ steps: [odd] }] }));
    await worker.cycle();
    worker.d1.before = () => Promise.reject(new Error("D1 is down"));
    const samples = await scrape(worker);
    expect(samples).toMatchObject({
      database_up: 0,
      'ok{source="chain"}': 0,
      'object_up{source="chain"}': 1,
      'points_read_total{source="chain"}': 10,
      [`cycle_step_ok{step=${JSON.stringify(odd.name)}}`]: 1,
    });
    expect(samples).not.toHaveProperty("database_size_bytes");
  });
});
