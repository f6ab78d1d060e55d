// What `tidemark restore` writes through. `cli/backup/restore.ts` drives it.
import { z } from "zod";
import { contentsSchema, opaque, type Value } from "../../exports/backup/format.ts";
import { beginRestore, finishRestore, requireRestore, restorePage } from "../../exports/backup/restore.ts";
import type { TableShape } from "../../store/shape.ts";
import type { Api } from "../context.ts";
import { transferRoute } from "./transfer.ts";

const ofBackup = z.object({ id: z.string().min(1) });

const ROUTES = {
  begin: {
    method: "post",
    path: "/admin/restore/begin",
    summary: "Begin or resume a restore. Nothing is indexed or served until it is finished",
    input: ofBackup.extend({ contents: contentsSchema, otherFiles: z.int(), replace: z.boolean() }),
  },
  rows: {
    method: "post",
    path: "/admin/restore/rows",
    summary: "Restore a page of a table",
    input: ofBackup.extend({
      page: z.int().min(0),
      shape: opaque<TableShape>(),
      rows: z.custom<Value[][]>(Array.isArray),
    }),
  },
  put: {
    method: "put",
    path: "/admin/restore/object",
    summary: "Restore an object",
    input: ofBackup.extend({ key: z.string(), sha256: z.string(), metadata: z.string() }),
  },
  delete: {
    method: "delete",
    path: "/admin/restore/object",
    summary: "Delete an object that the backup replaces",
    input: ofBackup.extend({ key: z.string() }),
  },
  finish: {
    method: "post",
    path: "/admin/restore/finish",
    summary: "Finish a restore",
    input: ofBackup.extend({ contents: contentsSchema, pages: z.int() }),
  },
} as const;

export function restoreRoutes(api: Api): void {
  transferRoute(api, ROUTES.begin, (c, request) => beginRestore(c.var.runtime, request));

  transferRoute(api, ROUTES.rows, async (c, { id, page, shape, rows }) => {
    await restorePage(c.var.runtime, id, page, shape, rows);
    return {};
  });

  transferRoute(api, ROUTES.put, async (c, { id, key, sha256, metadata }) => {
    // Whole, since R2 refuses a stream of unknown length, which a proxy can make of any.
    const body = await c.req.arrayBuffer();
    await requireRestore(c.var.runtime, id);
    const { httpMetadata, customMetadata } = JSON.parse(metadata);
    httpMetadata.cacheExpiry &&= new Date(httpMetadata.cacheExpiry);
    await c.env.FILES.put(key, body, { sha256, httpMetadata, customMetadata });
    return {};
  });

  transferRoute(api, ROUTES.delete, async (c, { id, key }) => {
    await requireRestore(c.var.runtime, id);
    await c.env.FILES.delete(key);
    return {};
  });

  transferRoute(api, ROUTES.finish, async (c, { id, pages, contents }) => {
    await finishRestore(c.var.runtime, id, pages, contents);
    return {};
  });
}
