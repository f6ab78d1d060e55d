import { suggest } from "../core/nearest.ts";
import type { Source } from "../runtime/source.ts";
import { notFound } from "./errors.ts";

export function sourceNamed<Found extends Source>(sources: readonly Found[], id: string): Found {
  const source = sources.find((candidate) => candidate.id === id);
  if (source) return source;
  const known = sources.map((candidate) => candidate.id);
  throw notFound(`There is no source ${id} here. ${suggest(id, known)}`);
}
