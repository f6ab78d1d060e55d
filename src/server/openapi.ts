import { omit, once } from "es-toolkit";
import type { Api } from "./context.ts";

type Document = ReturnType<Api["getOpenAPI31Document"]>;

/**
 * A client that is generated from the document takes all of an answer's media types for one union, in which no field
 * of the JSON can be read. So CSV, which `format=csv` chooses and `Accept` does not, is left to the description.
 */
function describeCsvInWords(document: Document): Document {
  for (const { get } of Object.values(document.paths ?? {})) {
    const answer = get?.responses?.[200];
    if (!answer?.content?.["application/json"] || !answer.content["text/csv"]) continue;
    answer.content = { "application/json": answer.content["application/json"] };
    answer.description += ". With `format=csv` it is text/csv, with a header row.";
  }
  return document;
}

/** `hiddenPaths` are described only to a request with a token. */
export function openApiRoute(api: Api, hiddenPaths: readonly string[]): void {
  api.openAPIRegistry.registerComponent("securitySchemes", "bearer", { type: "http", scheme: "bearer" });
  const info = { title: "Tidemark", version: "1" };
  const document = once(() => describeCsvInWords(api.getOpenAPI31Document({ openapi: "3.1.0", info })));
  api.get("/openapi.json", (c) => {
    if (c.var.hasToken) return c.json(document());
    const paths = omit(document().paths ?? {}, hiddenPaths);
    return c.json({ ...document(), paths }, 200, { "Cache-Control": "public, max-age=300", Vary: "Authorization" });
  });
}
