import type { TypedResponse } from "hono";
import { z } from "zod";
import { nowSeconds } from "../core/time.ts";
import { type Published, readPublished, stamp } from "../exports/files/manifest.ts";
import type { ApiContext } from "./context.ts";
import { ApiError } from "./errors.ts";
import { stateFreshness } from "./freshness.ts";
import { time } from "./schemas.ts";

export const fileSchema = z
  .object({
    generatedAt: z.iso.datetime({ offset: true }),
    nextAt: time.nullable().meta({ description: "By when the next cycle will have begun" }),
    dueAt: time.nullable().meta({ description: "When the first work that the file lacks falls due" }),
    staleAt: time.meta({ description: "A copy of the file is stale after this" }),
  })
  .meta({ id: "File", description: "Every file begins with these fields and its freshness" });

/** Null for an unknown name. */
export async function openFile(c: ApiContext, name: string): Promise<Published | null> {
  const published = await readPublished(c.env.FILES, name);
  if (published !== "unpublished") return published;
  throw new ApiError(503, "not_published", "No files have been published yet. They follow the first sync.");
}

export function answerFile(c: ApiContext, published: Published, maxLag: number | undefined, more?: object) {
  const now = nowSeconds();
  const { lagSeconds } = stateFreshness(c, published.entry.mark, maxLag, now);
  // These decide the body, so it need not be hashed.
  c.header("ETag", `"${published.entry.object}-${published.manifest.publishedAtMs}-${lagSeconds}"`);
  const response = c.body(stamp(published, now, more), 200, { "Content-Type": "application/json" });
  return response as Response as Response & TypedResponse<z.infer<typeof fileSchema>, 200, "json">;
}
