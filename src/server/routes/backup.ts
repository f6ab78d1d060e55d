// What `tidemark backup` reads. `cli/backup/take.ts` makes a consistent copy of it.
import { z } from "zod";
import { digest } from "../../core/digest.ts";
import { nowSeconds } from "../../core/time.ts";
import type { AlertsObject } from "../../exports/alerts/api.ts";
import type { Contents, ListedObject, Value } from "../../exports/backup/format.ts";
import { type Cursor, pageRequestSchema, readPage } from "../../exports/backup/read-rows.ts";
import { openTables } from "../../exports/backup/restore.ts";
import { alertsObject } from "../../runtime/alert-waker.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { type HeldTable, readCatalogue } from "../../store/catalogue.ts";
import { isFenced } from "../../store/errors.ts";
import { refuseWhileRestoring } from "../../store/restoring.ts";
import { progress } from "../../store/schema.ts";
import type { Api } from "../context.ts";
import { transferRoute } from "./transfer.ts";

/** What lies in Durable Objects. */
export type Memory = Pick<Contents, "memory" | "alerts">;

export type Survey = Omit<Contents, "tables" | keyof Memory> & { tables: HeldTable[] };

/** `rows` is left out if the caller has them. Null means that a source has committed since the caller's survey. */
export type PageReply = { digest: string; count: number; rows?: Value[][]; next: Cursor | null } | null;

export type ObjectList = { objects: ListedObject[]; next: string | null };

/** The Free plan gives a request 10 ms of CPU. */
const PAGE_BYTES = { paid: 1_000_000, free: 100_000 };

const ROUTES = {
  survey: { method: "get", path: "/admin/backup", summary: "The tables to copy, and the sources' progress" },
  memory: { method: "get", path: "/admin/backup/memory", summary: "What the cycle and the alerts keep" },
  hold: {
    method: "post",
    path: "/admin/backup/hold",
    summary: "Have sources, or the cycle, wait for so many seconds",
    input: z.object({ sources: z.array(z.string()), cycle: z.boolean(), seconds: z.int().min(0).max(120) }),
  },
  rows: { method: "post", path: "/admin/backup/rows", summary: "A page of a table", input: pageRequestSchema },
  objects: {
    method: "get",
    path: "/admin/backup/objects",
    summary: "A page of the bucket's list",
    input: z.object({ cursor: z.string().optional() }),
  },
  object: {
    method: "get",
    path: "/admin/backup/object",
    summary: "An object, or 204 if it has changed",
    input: z.object({ key: z.string(), etag: z.string() }),
  },
} as const;

async function survey(runtime: Runtime): Promise<Survey> {
  await openTables(runtime);
  refuseWhileRestoring(await runtime.store.inspect());
  return {
    simulated: runtime.settings.SIMULATED,
    configured: runtime.sources.map(({ id }) => id),
    progress: await runtime.db.select().from(progress).orderBy(progress.number),
    ...(await readCatalogue(runtime.store)),
  };
}

export function backupRoutes(api: Api): void {
  transferRoute(api, ROUTES.survey, (c) => survey(c.var.runtime));

  transferRoute(
    api,
    ROUTES.memory,
    async ({ var: { runtime } }): Promise<Memory> => ({
      memory: JSON.parse(await runtime.coordinator.exportMemory()),
      alerts: await alertsObject<AlertsObject>(runtime).exportAlerts(),
    }),
  );

  transferRoute(api, ROUTES.hold, async ({ var: { runtime } }, { sources, cycle, seconds }) => {
    const until = seconds && nowSeconds() + seconds;
    const objects = runtime.sources.filter(({ id }) => sources.includes(id)).map((one) => runtime.objectOf(one));
    await Promise.all([...objects.map((object) => object.hold(until)), cycle && runtime.coordinator.hold(until)]);
    return {};
  });

  transferRoute(api, ROUTES.rows, async ({ var: { runtime } }, request): Promise<PageReply> => {
    try {
      const { rows, next } = await readPage(runtime.store, request, PAGE_BYTES[runtime.settings.CLOUDFLARE_PLAN]);
      const page = { digest: await digest(rows), count: rows.length, next };
      return page.digest === request.known ? page : { ...page, rows };
    } catch (error) {
      if (isFenced(error)) return null;
      throw error;
    }
  });

  transferRoute(api, ROUTES.objects, async (c, { cursor }) => {
    const page = await c.env.FILES.list({ cursor, include: ["httpMetadata", "customMetadata"] });
    const objects = page.objects.map(({ key, size, etag, httpMetadata = {}, customMetadata = {} }) => ({
      key,
      size,
      etag,
      metadata: { httpMetadata, customMetadata },
    }));
    return { objects, next: page.truncated ? page.cursor : null };
  });

  transferRoute(api, ROUTES.object, async (c, { key, etag }) => {
    const object = await c.env.FILES.get(key, { onlyIf: { etagMatches: etag } });
    if (!object || !("body" in object)) return c.body(null, 204);
    return c.body(object.body, 200, { "Content-Type": "application/octet-stream" });
  });
}
