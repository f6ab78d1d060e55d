import { withTimeout } from "es-toolkit";
import type { TypedResponse } from "hono";
import { z } from "zod";
import { freshnessAt } from "../core/freshness.ts";
import { nowSeconds } from "../core/time.ts";
import type { FileEntry } from "../exports/files/bucket.ts";
import { type Published, readPublished, stamp } from "../exports/files/manifest.ts";
import { byteStream } from "./byte-stream.ts";
import type { ApiContext } from "./context.ts";
import { simulatedField } from "./data-route.ts";
import { ApiError } from "./errors.ts";
import { SIMULATED_HEADER } from "./freshness.ts";
import { time } from "./schemas.ts";

export const fileSchema = z
  .object({
    generatedAt: z.iso.datetime({ offset: true }),
    nextAt: time.nullable().meta({ description: "By when the next cycle will have begun" }),
    dueAt: time.nullable().meta({ description: "When the first work that the file lacks falls due" }),
    staleAt: time.meta({ description: "A copy of the file is stale after this" }),
    ...simulatedField,
  })
  .meta({ id: "File", description: "Every file begins with these fields and its freshness" });

/** The files are there for when the database is not, so they wait only briefly for its word. */
const PROGRESS_TIMEOUT_MS = 2_000;

/** A file's mark is as of its publication. Whoever gives `maxLag` must also hear of a halt or a dispute since then. */
async function hasBecomeUntrusted({ var: { runtime } }: ApiContext, { sources = [] }: FileEntry): Promise<boolean> {
  const views = await withTimeout(() => runtime.views(), PROGRESS_TIMEOUT_MS).catch(() => []);
  return views
    .filter(({ source }) => (sources.length > 0 ? sources.includes(source.id) : !source.private))
    .some(({ halt, unconfigured, syncStatus }) => halt || unconfigured || syncStatus.fault);
}

/** Reads a published file, whose freshness the answer then has. Null for an unknown name. */
export async function openFile(c: ApiContext, name: string): Promise<Published | null> {
  const published = await readPublished(c.env.FILES, name);
  if (published === "unpublished") {
    throw new ApiError(503, "not_published", "No files have been published yet. They follow the first sync.");
  }
  if (!published) return null;
  const { entry, manifest } = published;
  const isUntrusted = c.req.query("maxLag") !== undefined && (await hasBecomeUntrusted(c, entry));
  c.var.reads.setMark(entry, isUntrusted ? { ...entry.mark, staleAt: 0 } : entry.mark);
  if (manifest.simulated) c.header(SIMULATED_HEADER, "true");
  return published;
}

export function answerFile(c: ApiContext, published: Published, more?: object) {
  const { entry, manifest } = published;
  const now = nowSeconds();
  const { lagSeconds } = freshnessAt(entry.mark, now);
  c.var.reads.isFile = true;
  // These decide all of the body but its age, so it need not be hashed.
  c.header("ETag", `W/"${entry.object}-${manifest.publishedAtMs}-${lagSeconds}"`);
  const response = c.body(byteStream(...stamp(published, now, more)), 200, { "Content-Type": "application/json" });
  return response as Response as Response & TypedResponse<z.infer<typeof fileSchema>, 200, "json">;
}
