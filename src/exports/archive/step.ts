import type { CycleStep } from "../../runtime/cycle.ts";
import { type ConfigWithSeries, seriesCatalogue } from "../../sync/series/catalogue.ts";
import { type StoredMarks, takeMarks, writeMarks } from "./marks.ts";
import { ObservationsWriter, seriesByOwner } from "./observations.ts";

/** The most queries that opening a source's files, or reading one piece of its points, takes. */
const QUERIES_PER_TURN = 6;
const OBJECTS_PER_TURN = 30;

interface Checkpoint {
  /** How many sources' series have been archived. */
  done: number;
  /** Taken before any point is read, since the sources go on committing and the archive must not claim more than it holds. */
  marks: StoredMarks;
}

/**
 * Archives the series, and notes how fresh the whole archive is. Streams have archived their own events and tables in
 * the index step.
 */
export function archiveStep(config: ConfigWithSeries): CycleStep<Checkpoint> {
  return {
    name: "archive",
    async run(context, saved) {
      const { runtime, budget } = context;
      const { done, marks } = saved ?? { done: 0, marks: await takeMarks(runtime) };
      const untilMs = Date.now() + budget.seconds * 1000;
      let turnsLeft = Math.min(budget.queries / QUERIES_PER_TURN, budget.objects / OBJECTS_PER_TURN) - 1;
      const turns = { spend: () => --turnsLeft > 0 && Date.now() < untilMs };
      for (const [index, [owner, series]] of [...seriesByOwner(seriesCatalogue(config))].entries()) {
        if (index < done) continue;
        if (!turns.spend()) return { checkpoint: { done: index, marks } };
        const writer = await ObservationsWriter.open(context, owner, series);
        if (!(await writer.write(turns))) return { checkpoint: { done: index, marks } };
      }
      await writeMarks(runtime.env.FILES, marks);
      return undefined;
    },
  };
}
