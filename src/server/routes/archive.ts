import { createRoute } from "@hono/zod-openapi";
import { mapValues } from "es-toolkit";
import { z } from "zod";
import { type ArchivePart, isPrivatePart, listArchive, loadPart, partNames } from "../../exports/archive/listing.ts";
import { keysOf } from "../../store/archive/manifest.ts";
import type { ConfigWithSeries } from "../../sync/series/catalogue.ts";
import { READ_TOKENS, unauthorized } from "../auth.ts";
import type { Api, ApiContext } from "../context.ts";
import { dataJson, dataRoute } from "../data-route.ts";
import { ApiError, notFound } from "../errors.ts";
import { errors } from "../schemas.ts";
import { setStoredMark } from "../stored-mark.ts";

/** A file never changes, so it has no freshness of its own. */
export const ARCHIVE_FILES = "/archive/:source/:table/*";

const fileSchema = z.object({
  url: z.string().meta({ description: "Relative to the manifest's own" }),
  path: z.string().meta({ description: "Where `tidemark export parquet` puts it" }),
  rows: z.int(),
  bytes: z.int(),
  sha256: z.string(),
  private: z.literal(true).optional().meta({ description: "It needs the token" }),
});

const manifestSchema = z.object({
  tables: z.record(z.string(), z.object({ files: z.array(fileSchema) })),
  hasToken: z.boolean().meta({ description: "The request bore a token, so private sources' files are listed" }),
});

export type ArchiveManifest = z.infer<typeof manifestSchema>;

const manifestRoute = dataRoute({
  path: "/archive/manifest.json",
  summary: "The Parquet files of final history, from R2 alone. Those of private sources need the token.",
  responses: { 200: dataJson("The files of each table, oldest first for each source", manifestSchema) },
});

const PARQUET = "application/vnd.apache.parquet";
const parquetContent = { [PARQUET]: { schema: { type: "string", format: "binary" } } } as const;

const fileRoute = createRoute({
  method: "get",
  path: "/archive/{source}/{table}/{partition}/{file}",
  summary: "A file that the manifest lists. It also answers HEAD and Range.",
  request: { params: z.object({ source: z.string(), table: z.string(), partition: z.string(), file: z.string() }) },
  responses: {
    200: { description: "The file", content: parquetContent },
    206: { description: "The range asked for", content: parquetContent },
    416: { description: "The range begins past the file's end" },
    ...errors(401, 404),
  },
});

/** The end of a key: the partition, and the file's name. */
const lastParts = (key: string) => key.split("/").slice(-2) as [partition: string, name: string];

function describeFiles(part: ArchivePart) {
  const { source, table, manifest } = part;
  return manifest.files.map(({ key, rows, bytes, sha256 }) => {
    const [partition, name] = lastParts(key);
    const url = `/archive/${source}/${table}/${partition}/${name}`;
    return {
      url,
      path: `${table}/${partition}/${source}-${name}`,
      rows,
      bytes,
      sha256,
      private: isPrivatePart(part) || undefined,
    };
  });
}

/** Undefined for a header that is not one range of bytes, which HTTP lets a server pass over. */
function askedBytes(header: string | undefined, size: number): { offset: number; length: number } | undefined {
  const [, first, last] = /^bytes=(\d*)-(\d*)$/.exec(header ?? "") ?? [];
  if (!(first || last) || (first && last && Number(last) < Number(first))) return undefined;
  const offset = first ? Number(first) : Math.max(0, size - Number(last));
  return { offset, length: Math.min(size, first && last ? Number(last) + 1 : size) - offset };
}

async function answerObject(c: ApiContext, key: string, isPrivate: boolean): Promise<Response> {
  const lost = new ApiError(503, "unavailable", "The bucket has lost this file. The next cycle writes it again.");
  const head = await c.env.FILES.head(key);
  if (!head) throw lost;
  const range = askedBytes(c.req.header("Range"), head.size);
  if (range && range.length <= 0) return c.body(null, 416, { "Content-Range": `bytes */${head.size}` });

  const status = range ? 206 : 200;
  const headers = {
    "Content-Type": PARQUET,
    "Content-Length": String(range?.length ?? head.size),
    ...(range && { "Content-Range": `bytes ${range.offset}-${range.offset + range.length - 1}/${head.size}` }),
    "Accept-Ranges": "bytes",
    ETag: head.httpEtag,
    "Last-Modified": head.uploaded.toUTCString(),
  };
  c.header("Cache-Control", isPrivate ? "private, no-store" : "public, max-age=3600, immutable");
  if (c.req.method === "HEAD") return c.body(null, status, headers);
  const object = await c.env.FILES.get(key, { range });
  if (!object) throw lost;
  return c.body(object.body, status, headers);
}

export function archiveRoutes(api: Api, config: ConfigWithSeries): void {
  api.openapi(manifestRoute, async (c) => {
    const { hasToken, reads } = c.var;
    const { parts, mark } = await listArchive(c.env.FILES, config, hasToken);
    const sources = parts.flatMap((part) => part.sources);
    await setStoredMark(c, mark, sources);
    reads.isPrivate = parts.some(isPrivatePart);
    c.header("Cache-Control", "no-cache");
    const byTable = Object.groupBy(parts, ({ table }) => table);
    const tables = mapValues(byTable, (some = []) => ({ files: some.flatMap(describeFiles) }));
    return c.json({ tables, hasToken }, 200);
  });

  api.openapi(fileRoute, async (c) => {
    const { source, table, partition, file } = c.req.valid("param");
    const requireToken = (isPrivate: boolean | undefined) => {
      if (isPrivate && !c.var.hasToken) throw unauthorized(c.env, READ_TOKENS);
    };
    // Before anything else, so that an answer does not tell which tables a private source has.
    requireToken(config.sources.find(({ id }) => id === source)?.private);
    const name = partNames(config).find((one) => one.source === source && one.table === table);
    const part = name && (await loadPart(c.env.FILES, config.sources, name));
    const keys = part ? keysOf([...part.manifest.files, ...part.manifest.retired]) : [];
    const key = keys.find((one) => lastParts(one).join("/") === `${partition}/${file}`);
    if (!part || !key)
      throw notFound("The archive has no such file. It may have been replaced: see /archive/manifest.json.");
    requireToken(isPrivatePart(part));
    return answerObject(c, key, isPrivatePart(part));
  });
}
