// The errors by which a driver or a projection tells the engine what to do next.
import { HaltError } from "../../core/errors.ts";

/**
 * The event cannot be stored. The batches before it are committed, and the source then halts.
 *
 * @example
 * throw new EventError(event, "Its amount is not an integer.");
 */
export class EventError extends HaltError {
  override name = "EventError";
  readonly event: unknown;

  constructor(event: unknown, message: string) {
    super(message);
    this.event = event;
  }
}

/**
 * Upstream has dropped the history that was asked for.
 *
 * @example
 * throw new HistoryGoneError("The server keeps only seven days.", page.oldest);
 */
export class HistoryGoneError extends HaltError {
  override name = "HistoryGoneError";
  /** The first later position that it has. */
  readonly oldest: number;

  constructor(message: string, oldest: number) {
    super(message);
    this.oldest = oldest;
  }
}

/**
 * A range behind the cursor was read from a branch that lacks the cursor. It is left until the head has been followed.
 */
export class BranchChangedError extends Error {
  override name = "BranchChangedError";
}
