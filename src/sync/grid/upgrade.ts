import { mapValues } from "es-toolkit";
import { emptyState, type GridState, type SeriesGroup, type Span } from "./state.ts";

export const STATE_VERSION = 2;

interface StateVersion1 extends Pick<GridState, "interval"> {
  cohorts: (Pick<SeriesGroup, "addedAt" | "lost"> & {
    held: SeriesGroup["stored"];
    spans: Record<string, (Span & { doubt?: Span["provisional"] }) | null>;
  })[];
}

export function upgradeGridState(old: unknown): GridState {
  const { cohorts, ...unchanged } = old as StateVersion1;
  const groups = cohorts.map(({ addedAt, held, lost, spans }) => ({
    addedAt,
    stored: held,
    lost,
    spans: mapValues(spans, (span) => {
      // No code was found up to the end block. Placing the series again reports that.
      if (span?.firstBlock === null && span.until !== null && span.until <= span.from) return null;
      if (!span?.doubt) return span;
      return { firstBlock: span.firstBlock, from: span.from, until: span.until, provisional: span.doubt };
    }),
  }));
  return { ...emptyState(unchanged.interval), ...unchanged, groups };
}
