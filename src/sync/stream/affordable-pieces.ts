import type { Meter } from "../../core/meter.ts";

/**
 * Yields once for each piece of work that a step can afford, and at least once. The next piece is expected to cost as
 * much as the most expensive so far, and room is kept for two, since a read may run ahead of a commit.
 *
 * @param share Of the requests and queries that the step has left.
 */
export function* affordablePieces(meter: Meter, share = 1, maxMs = meter.msLeft): Generator<void> {
  const deadlineMs = Date.now() + maxMs;
  const lastRequest = meter.requests + meter.requestsLeft * share;
  const lastQuery = meter.queries + meter.queriesLeft * share;
  let requestsPerPiece = 1;
  let queriesPerPiece = 3;
  do {
    const { requests, queries } = meter;
    yield;
    requestsPerPiece = Math.max(requestsPerPiece, meter.requests - requests);
    queriesPerPiece = Math.max(queriesPerPiece, meter.queries - queries);
  } while (
    meter.requests + 2 * requestsPerPiece <= lastRequest &&
    meter.queries + 2 * queriesPerPiece <= lastQuery &&
    Date.now() < deadlineMs
  );
}
