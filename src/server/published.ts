import type { TypedResponse } from "hono";
import { z } from "zod";
import { freshnessAt } from "../core/freshness.ts";
import { nowSeconds } from "../core/time.ts";
import { type Published, readPublished, stamp } from "../exports/files/published-file.ts";
import { SERIES_FILE_PREFIX } from "../exports/files/series-files.ts";
import { byteStream } from "./byte-stream.ts";
import type { ApiContext } from "./context.ts";
import { simulatedField } from "./data-route.ts";
import { ApiError } from "./errors.ts";
import { SIMULATED_HEADER } from "./freshness.ts";
import { time } from "./schemas.ts";
import { setStoredMark } from "./stored-mark.ts";

export const fileSchema = z
  .object({
    generatedAt: z.iso.datetime({ offset: true }),
    nextAt: time.nullable().meta({ description: "By when the next cycle will have begun" }),
    dueAt: time.nullable().meta({ description: "When the first work that the file lacks falls due" }),
    staleAt: time.meta({ description: "A copy of the file is stale after this" }),
    ...simulatedField,
  })
  .meta({ id: "File", description: "Every file begins with these fields and its freshness" });

/** Reads a published file, whose freshness the answer then has. Null for an unknown name. */
export async function openFile(c: ApiContext, name: string): Promise<Published | null> {
  const published = await readPublished(c.env.FILES, name);
  if (published === "unpublished") {
    throw new ApiError(503, "not_published", "No files have been published yet. They follow the first sync.");
  }
  if (!published) return null;
  const { entry, manifest } = published;
  const sources = c.var.runtime.sources.filter((source) =>
    entry.sources?.length ? entry.sources.includes(source.id) : !source.private,
  );
  // The file of a series that has turned private stays in the manifest until the next publication.
  if (name.startsWith(SERIES_FILE_PREFIX) && sources.some((source) => source.private)) return null;
  await setStoredMark(c, entry.mark, sources);
  if (manifest.simulated) c.header(SIMULATED_HEADER, "true");
  return published;
}

export function answerFile(c: ApiContext, published: Published, more?: object) {
  const { entry, manifest } = published;
  const now = nowSeconds();
  const { lagSeconds } = freshnessAt(entry.mark, now);
  c.var.reads.isFile = true;
  // These three determine the whole body except its age, so the body need not be hashed.
  c.header("ETag", `W/"${entry.object}-${manifest.publishedAtMs}-${lagSeconds}"`);
  const response = c.body(byteStream(...stamp(published, now, more)), 200, { "Content-Type": "application/json" });
  return response as Response as Response & TypedResponse<z.infer<typeof fileSchema>, 200, "json">;
}
