import type { Source } from "../runtime/source.ts";
import { notFound } from "./errors.ts";

export function sourceNamed<Found extends Source>(sources: readonly Found[], id: string): Found {
  const source = sources.find((candidate) => candidate.id === id);
  if (source) return source;
  throw notFound(
    `There is no source ${id} here. The choices: ${sources.map((known) => known.id).join(", ") || "none"}.`,
  );
}
