import { suggest } from "../core/nearest.ts";
import type { Source } from "../runtime/source.ts";
import { badParameter, notFound } from "./errors.ts";

export function sourceNamed<Found extends Source>(sources: readonly Found[], id: string): Found {
  const source = sources.find((candidate) => candidate.id === id);
  if (source) return source;
  const known = sources.map((candidate) => candidate.id);
  throw notFound(`There is no source ${id} here. ${suggest(id, known)}`);
}

/** Refuses a name that is not one of `known`, such as a step or a source. */
export function checkNames(field: string, names: readonly string[] | undefined, known: readonly string[]): void {
  const unknown = names?.find((name) => !known.includes(name));
  if (unknown !== undefined) throw badParameter(field, `there is no ${unknown}. ${suggest(unknown, known)}`);
}
