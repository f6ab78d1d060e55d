// The values at a chain's head, which are read when they are asked for.
import { isRecent, type Latest } from "../runtime/latest.ts";
import type { Env, Runtime } from "../runtime/runtime.ts";
import type { Source } from "../runtime/source.ts";
import type { Reading } from "../sync/grid/reading.ts";
import type { Series } from "../sync/grid/series.ts";
import { isActive } from "../sync/grid/state.ts";
import { applyFormula } from "../sync/series/evaluate.ts";
import type { AnySeries, Sample } from "../sync/series/model.ts";
import { withInputs } from "../sync/series/reader.ts";
import type { ApiContext } from "./context.ts";
import { ApiError } from "./errors.ts";

/** Undefined for a series that is not read at the block. */
export type ReadingOf = (series: Series) => Reading | undefined;

/** The objects' last answers to this isolate, so that many readers do not keep an object from its indexing. */
const answers = new WeakMap<Env, Map<Source, Latest>>();

async function ask(runtime: Runtime, source: Source): Promise<Latest> {
  const known = answers.get(runtime.env) ?? new Map<Source, Latest>();
  answers.set(runtime.env, known);
  const last = known.get(source);
  if (isRecent(last)) return last;
  await runtime.locateDatabase();
  const latest = await runtime.objectOf(source).latest(source.id);
  known.set(source, latest);
  return latest;
}

/** The answer's freshness is that of the head's block, so a frozen node's is stale. */
export async function readLatest(c: ApiContext, source: Source) {
  const latest = await ask(c.var.runtime, source);
  if ("problem" in latest) {
    throw new ApiError(503, "upstream_failed", `The head of ${source.id} could not be read. ${latest.problem}`);
  }
  const { block, blockTime, staleAt, readings } = latest.point;
  c.var.reads.setMark(source, { through: blockTime, dueAt: blockTime, staleAt, complete: true });
  c.header("Cache-Control", "no-store");
  // A series that has ended may share its key with one that has not.
  const readingOf: ReadingOf = (series) =>
    isActive(series, null, block) ? (readings[series.key] as Reading) : undefined;
  return { block, blockTime, readingOf };
}

/** Those of the derived series that follow from one block of the source alone, each with its outcome. */
export function deriveFromBlock(derived: readonly AnySeries[], source: Source, readingOf: ReadingOf) {
  const known = new Map<AnySeries, Sample["reading"]>();
  for (const one of withInputs(derived)) {
    if (one.kind === "sampled" && one.source === source.id) known.set(one, readingOf(one) ?? "no-value");
    if (one.kind !== "derived") continue;
    const inputs = one.inputs.map(({ series, ago }) => (ago === 0 ? known.get(series) : undefined));
    if (inputs.every((input) => input !== undefined)) known.set(one, applyFormula(one, inputs));
  }
  return derived.filter((one) => known.has(one)).map((one) => ({ one, reading: known.get(one) }));
}
