import { z } from "zod";

const position = z.int().nonnegative();

/** From the first position up to, but not including, the second: Unix seconds for a grid. */
const range = z
  .tuple([position, position])
  .refine(([from, to]) => from < to, "expected the start to lie before the end")
  .readonly();

const reason = z.string().trim().min(1, "expected a reason, which is logged").max(500);

/** What an operator can tell a source. Each one that is accepted leaves a row in `tidemark_commands`. */
export const commandSchema = z.discriminatedUnion("name", [
  /** Read the range again, or everything, and replace what is stored. */
  z.strictObject({ name: z.literal("reread"), range: range.optional() }),
  /** Compare what is stored with upstream: all of the range, or `sample` positions of it. */
  z.strictObject({ name: z.literal("audit"), range: range.optional(), sample: z.int().positive().optional() }),
  /** Give up on what is missing in the range. */
  z.strictObject({ name: z.literal("accept"), range, reason }),
  z.strictObject({ name: z.literal("unaccept"), range }),
  /** Project the stored events anew, without the network. */
  z.strictObject({ name: z.literal("rebuild") }),
  /** Start from upstream's current state, giving up on the history that cannot be read. */
  z.strictObject({ name: z.literal("bootstrap"), reason }),
  /** Delete the events of these filters of a stream, such as contracts, which the config no longer names. */
  z.strictObject({ name: z.literal("drop"), filters: z.array(z.string().trim().max(200)).min(1).max(100) }),
]);

export type Command = z.infer<typeof commandSchema>;

/** The part of the missing work that one run is about. The rest stays missing, and `/health` says so. */
export const runScopeSchema = z.strictObject({
  range: range.optional(),
  /** Only the points at multiples of this many seconds, which must be a multiple of the source's interval. */
  interval: z.int().positive().optional(),
  maxPoints: z.int().positive().optional(),
  /** Requests in flight at once. */
  concurrency: z.int().positive().optional(),
});

export type RunScope = z.infer<typeof runScopeSchema>;

export const cycleRequestSchema = z.strictObject({
  /** The steps to run, by name; by default all. */
  steps: z.array(z.string()).optional(),
  /** The sources that the index step runs and waits for; by default all. */
  sources: z.array(z.string()).optional(),
  scope: runScopeSchema.optional(),
  /** Exports start over, where they would have carried on. */
  full: z.boolean().optional(),
  /** The most rows in one request of an export. */
  batchSize: z.int().min(1).max(500_000).optional(),
  /** False leaves an export's catalogues as they are. */
  catalogue: z.boolean().optional(),
});

export type CycleRequest = z.infer<typeof cycleRequestSchema>;
