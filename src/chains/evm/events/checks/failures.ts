import { BudgetSpentError, PlatformLimitError } from "../../../../core/errors.ts";
import { FencedError, StoreError } from "../../../../store/errors.ts";
import { LostEventsError } from "../../../../sync/stream/event-log.ts";

/** A failure of our own side says nothing of the chain. It ends the step, and the next one repeats the piece. */
export const isOurFailure = (error: unknown): boolean =>
  [BudgetSpentError, PlatformLimitError, FencedError, StoreError, LostEventsError].some(
    (type) => error instanceof type,
  );
