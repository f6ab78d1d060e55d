import { expect } from "vitest";
import { seconds } from "../support/clock.ts";
import { duneNode, storedObservations } from "../support/dune.ts";
import { hoursAgo, indexer, NEWEST } from "../support/evm.ts";

const STEPS = ["index", "export-dune"];

export async function cycle(worker, request = {}) {
  const { steps } = await worker.cycle({ steps: STEPS, ...request });
  return steps.find(({ name }) => name === "export-dune");
}

/** Three series and twenty hours, with nothing run yet. */
export async function setUp({ dune: options, variables, ...rest } = {}) {
  const dune = await duneNode(options);
  const made = await indexer({ hours: 20, variables: { ...dune.variables, ...variables }, ...rest });
  const expectLevel = async () => expect(await dune.latest()).toEqual(await storedObservations(made.worker));
  return { ...made, dune, expectLevel };
}

/** The same, with everything sent. */
export async function drained(options) {
  const made = await setUp(options);
  expect(await cycle(made.worker)).toMatchObject({ ok: true });
  await made.dune.resetStats();
  return made;
}

export const lastHoursRange = (count) => [seconds(hoursAgo(count - 1)), seconds(NEWEST) + 1];
