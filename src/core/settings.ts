import { z } from "zod";
import { ConfigError } from "./errors.ts";
import { isSecretName, splitList } from "./secrets.ts";
import { delay, duration, HOUR, MINUTE } from "./time.ts";

export function wholeNumber(min: number, max: number) {
  const hint = `expected a whole number from ${min} to ${max}`;
  return z.coerce.number(hint).int(hint).min(min, hint).max(max, hint);
}

function choice<const Options extends readonly string[]>(...options: Options) {
  return z
    .string()
    .toLowerCase()
    .pipe(z.enum(options, `expected one of ${options.join(", ")}`));
}

const flag = z.stringbool("expected true or false");

export const httpUrl = z.url({ protocol: /^https?$/, error: "expected an http or https URL" });

/** For an option that names a variable. Whatever else is given may be a URL with a key, so a refusal must not quote it. */
export const isVariableName = (name: unknown): boolean => typeof name === "string" && /^[A-Za-z_]\w*$/.test(name);

export const locationHint = choice("wnam", "enam", "sam", "weur", "eeur", "apac", "oc", "afr", "me");

const schema = z
  .object({
    ADMIN_TOKEN: z.string().optional(),
    MAX_LAG: duration.optional(),
    FINALITY_SECONDS: wholeNumber(0, 30 * 24 * HOUR).default(900),
    RPC_TIMEOUT: z.coerce.number("expected seconds").positive("expected seconds above zero").default(30),
    RPC_MAX_RETRIES: wholeNumber(0, 100).default(6),
    RPC_MAX_BATCH_SIZE: wholeNumber(1, 1_000).default(100),
    RPC_CONCURRENCY: wholeNumber(1, 1_000).default(6),
    AUDIT_POINTS: wholeNumber(0, 1_000).default(3),
    CYCLE_EVERY: duration.default(HOUR),
    CYCLE_OFFSET: delay.optional(),
    SELF_MIGRATE: flag.default(true),
    CLOUDFLARE_PLAN: choice("paid", "free").default("paid"),
    PRUNE_ABOVE_MB: z.coerce.number("expected megabytes").nonnegative("expected megabytes, zero or more").optional(),
    LOCATION_HINT: locationHint.optional(),
    LOG_LEVEL: choice("debug", "info", "warn", "warning", "error", "critical").default("info"),
    LOG_FORMAT: choice("auto", "json", "console").default("auto"),
    SIMULATED: flag.default(false),
  })
  .refine(({ CYCLE_EVERY, CYCLE_OFFSET = 0 }) => CYCLE_OFFSET < CYCLE_EVERY, {
    path: ["CYCLE_OFFSET"],
    error: "expected a duration shorter than CYCLE_EVERY",
  })
  .transform(({ CYCLE_OFFSET, ...rest }) => ({
    ...rest,
    CYCLE_OFFSET: CYCLE_OFFSET ?? (17 * MINUTE) % rest.CYCLE_EVERY,
  }));

export type Settings = z.output<typeof schema>;

export type Variables = Readonly<Record<string, unknown>>;

/** The variables that have a value, as text. `wrangler.toml` also allows numbers and booleans. */
export function textVariables(env: Variables): Record<string, string> {
  const entries = Object.entries(env)
    .filter(([, value]) => ["string", "number", "boolean"].includes(typeof value))
    .map(([name, value]) => [name, String(value).trim()]);
  return Object.fromEntries(entries.filter(([, value]) => value));
}

/**
 * Reads variables by a schema. A refusal names each bad one, and shows its value unless that may be a secret.
 *
 * @example
 * const { PRICES_URL } = parseVariables(z.object({ PRICES_URL: httpUrl }), host.env);
 */
export function parseVariables<Schema extends z.ZodType>(variablesSchema: Schema, env: Variables): z.output<Schema> {
  const variables = textVariables(env);
  const result = variablesSchema.safeParse(variables);
  if (result.success) return result.data;
  const lines = result.error.issues.map(({ path, message }) => {
    const name = String(path[0]);
    const value = variables[name];
    if (value === undefined) return `${name} is not set.`;
    return `${name} is ${isSecretName(name) ? "not usable" : JSON.stringify(value)}: ${message}.`;
  });
  throw new ConfigError(lines.join(" "));
}

/**
 * The endpoints that a variable lists. With `required`, which says what they are, it must list one.
 *
 * @example
 * const urls = readUrls("PRICES_URLS", host.env, "price server");
 */
export function readUrls(name: string, env: Variables, required?: string): string[] {
  const urls = splitList(env[name]);
  if (required && urls.length === 0) throw new ConfigError(`${name} is not set. Give it one or more ${required} URLs.`);
  const bad = urls.findIndex((url) => !httpUrl.safeParse(url).success);
  if (bad >= 0) throw new ConfigError(`Entry ${bad + 1} of ${name} is not an http or https URL.`);
  return [...new Set(urls)];
}

export const readSettings = (env: Variables): Settings => parseVariables(schema, env);

/** For the rare flag that must be readable while some other setting is wrong. */
export const readFlag = (value: unknown): boolean => flag.safeParse(String(value)).data === true;
