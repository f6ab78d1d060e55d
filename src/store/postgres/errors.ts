import { messageOf, PlatformLimitError } from "../../core/errors.ts";
import type { Redact } from "../../core/secrets.ts";
import { StoreError, type StoreFailure } from "../errors.ts";

/** By the start of the SQLSTATE: https://www.postgresql.org/docs/current/errcodes-appendix.html */
const KINDS: [StoreFailure, RegExp][] = [
  ["constraint", /^(22|23)/],
  ["schema", /^(42P01|42703|3F000)/],
  // 25006 is a server that has become a standby, 55P03 a lock that was not had in time, and 58000 Hyperdrive's own.
  ["transient", /^(08|40|53300|55P03|57P|58000|25006)/],
];

/** Out of memory, or a statement that took too long. A smaller step may get through. */
const TOO_HEAVY = /^(53200|57014)/;

const NO_TLS = "does not support SSL connections";

/** The SQLSTATE. Undefined for a failure that the server did not report, such as a lost connection. */
export const codeOf = (error: unknown): string | undefined => Object(Object(error).cause).code;

/** The driver's error is left behind, since it can hold parts of the URL. */
export function toStoreError(error: unknown, redact: Redact): StoreError | PlatformLimitError {
  const { severity, code, table, detail = "" } = Object(error);
  const cause = severity ? { code } : {};
  // These details name the columns, or the objects that are in the way. Those of other errors hold rows.
  const columns = /^Key \((.+?)\)=/.exec(detail)?.[1]?.split(", ");
  const about = columns?.map((column) => `${table}.${column}`).join(", ") ?? (code === "2BP01" ? detail : "");
  const words = (messageOf(error) || String(code)).replace(
    NO_TLS,
    "$&. On a network that you trust, add ?sslmode=disable to the URL",
  );
  const message = redact(`Postgres: ${words}${about && ` (${about})`}`);
  if (!severity) return new StoreError("transient", message, { cause });
  if (TOO_HEAVY.test(code)) return new PlatformLimitError("load", message, { cause });
  return new StoreError(KINDS.find(([, codes]) => codes.test(code))?.[0] ?? "other", message, { cause });
}
