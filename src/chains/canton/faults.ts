import { z } from "zod";
import { HaltError } from "../../core/errors.ts";
import { Fault, statusFault } from "../../net/fault.ts";
import { jsonOf } from "../../net/upstream.ts";

export class PrunedError extends HaltError {
  override name = "PrunedError";

  constructor(upTo: number | undefined) {
    super(
      `The participant has pruned its history${upTo ? ` up to offset ${upTo}` : ""}, and part of that was not read. ` +
        "Use a participant that has it, or bootstrap from the active contracts.",
    );
  }
}

/** The participant refused the request, in a way that a new token or a change on its side may mend. */
export class ParticipantError extends Error {
  override name = "ParticipantError";
  readonly status: number;
  /** The token ran out, or was refused. */
  readonly wantsToken: boolean;

  constructor(status: number, code: string | undefined) {
    super(`The participant answered ${describe(status, code)}${HINTS[status] ? `: ${HINTS[status]}` : ""}.`);
    this.status = status;
    this.wantsToken = status === 401 || code === "ACCESS_TOKEN_EXPIRED" || code === "STALE_STREAM_AUTHORIZATION";
  }
}

const describe = (status: number, code: string | undefined): string =>
  [status && `HTTP ${status}`, code !== "NA" && code].filter(Boolean).join(" ");

const HINTS: Record<number, string> = {
  401: "the token is missing or refused. By default a participant refuses one with over 5 minutes left to live",
  403: "the token's user cannot read as CANTON_PARTY",
  404: "check CANTON_URL and the templates' names, and that their package is uploaded",
};

// Never the `cause`: it is prose that may name parties and contracts, and these errors are public.
const errorSchema = z
  .object({
    code: z.string().regex(/^\w{1,80}$/),
    context: z.object({ earliest_offset: z.coerce.number().optional() }).catch({}),
  })
  .partial()
  .catch({});

/** `status` is 0 for a WebSocket frame. */
export function readError({
  status,
  text,
  retryAfterMs,
}: {
  status: number;
  text: string;
  retryAfterMs?: number;
}): Error {
  const { code, context } = errorSchema.parse(jsonOf(text));
  if (code === "PARTICIPANT_PRUNED_DATA_ACCESSED") return new PrunedError(context?.earliest_offset);
  if (status === 413) return new Fault("oversized", describe(status, code), { status });
  if (status === 429 || status >= 500) return statusFault({ status, retryAfterMs }, describe(status, code));
  // Behind a load balancer the end can seem to recede. If it really has, the next look at it halts.
  if (status !== 400 || code?.endsWith("AFTER_LEDGER_END")) return new ParticipantError(status, code);
  return new HaltError(
    `The participant refused the request (${code ?? "HTTP 400"}): check CANTON_PARTY and the templates.`,
  );
}
