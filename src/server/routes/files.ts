import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { readManifest } from "../../exports/files/bucket.ts";
import { BEARER } from "../auth.ts";
import type { Api } from "../context.ts";
import { dataRoute } from "../data-route.ts";
import { notFound } from "../errors.ts";
import { answerFile, fileSchema, openFile } from "../published.ts";
import { errors, json } from "../schemas.ts";

const route = dataRoute({
  path: "/data/{file}",
  summary: "An end-of-day file, from R2 alone",
  request: {
    params: z.object({ file: z.string().meta({ examples: ["catalogue.json"] }) }),
  },
  responses: {
    200: json("The file", fileSchema),
    204: { description: "With `Prefer: optional`: no files have been published yet" },
    ...errors(404),
  },
});

const listRoute = createRoute({
  method: "get",
  path: "/admin/files",
  summary: "The names of the published files, without `.json`",
  security: BEARER,
  responses: {
    200: json("None before the first publication", z.object({ files: z.array(z.string()) })),
    ...errors(401),
  },
});

export function fileRoutes(api: Api): void {
  api.openapi(listRoute, async (c) => {
    const published = await readManifest(c.env.FILES);
    return c.json({ files: Object.keys(published?.manifest.files ?? {}) }, 200);
  });

  api.openapi(route, async (c) => {
    const { file } = c.req.valid("param");
    if (c.req.header("Prefer") === "optional" && !(await readManifest(c.env.FILES))) return c.body(null, 204);
    const published = file.endsWith(".json") ? await openFile(c, file.slice(0, -".json".length)) : null;
    if (!published) throw notFound(`There is no file ${file}.`);
    return answerFile(c, published);
  });
}
