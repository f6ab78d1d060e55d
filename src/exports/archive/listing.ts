// What the archive holds of today's config, from R2 alone.
import { type Mark, worstMark } from "../../core/freshness.ts";
import type { Source } from "../../runtime/source.ts";
import { type ListingNote, loadManifest, type Manifest, type ManifestName } from "../../store/archive/manifest.ts";
import { type ConfigWithSeries, seriesCatalogue } from "../../sync/series/catalogue.ts";
import { NEVER_ARCHIVED, readMarks } from "./marks.ts";
import { OBSERVATIONS, seriesByOwner } from "./observations.ts";

/** One source's part of a table. */
export interface ArchivePart extends ManifestName {
  manifest: Manifest<ListingNote>;
  /** All that its rows are made from. */
  sources: Source[];
}

export function partNames(config: ConfigWithSeries): ManifestName[] {
  const owners = [...seriesByOwner(seriesCatalogue(config)).keys()];
  return [
    ...config.sources.flatMap(({ id, archived = [] }) => archived.map((table) => ({ source: id, table }))),
    ...owners.map((source) => ({ source, table: OBSERVATIONS.name })),
  ];
}

export async function loadPart(bucket: R2Bucket, all: readonly Source[], name: ManifestName): Promise<ArchivePart> {
  const { manifest } = await loadManifest<ListingNote>(bucket, name);
  const sources = all.filter(({ id }) => id === name.source || manifest.note?.sources?.includes(id));
  return { ...name, manifest, sources };
}

export const isPrivatePart = ({ sources }: ArchivePart): boolean => sources.some((source) => source.private);

function partMark({ manifest, sources }: ArchivePart, marks: Record<string, Mark>): Mark {
  const { note, generation, toRewrite = [] } = manifest;
  if (generation === 0) return NEVER_ARCHIVED;
  const mark = worstMark(sources.map(({ id }) => marks[id] ?? NEVER_ARCHIVED));
  if (!note?.rebuilding && toRewrite.length === 0) return mark;
  return { ...mark, through: mark.through && (note?.through ?? null), complete: false, rebuilding: true };
}

/** The parts that a reader may see, and the mark of them all. */
export async function listArchive(bucket: R2Bucket, config: ConfigWithSeries, withPrivate: boolean) {
  const [marks, all] = await Promise.all([
    readMarks(bucket, config.sources),
    Promise.all(partNames(config).map((name) => loadPart(bucket, config.sources, name))),
  ]);
  const visible = all.filter((part) => withPrivate || !isPrivatePart(part));
  // A table that one source updates is not whole without that source's rows.
  const unlisted = new Set(visible.filter(({ manifest }) => manifest.note?.unlisted).map(({ table }) => table));
  const parts = visible.filter(({ table }) => !unlisted.has(table));
  return {
    parts: parts.filter(({ manifest }) => manifest.generation > 0),
    mark: worstMark(parts.map((part) => partMark(part, marks))),
  };
}
