import { z } from "zod";
import { ConfigError } from "../../core/errors.ts";
import { parseConfig } from "../../core/parse-config.ts";
import { redactor } from "../../core/secrets.ts";
import { isVariableName, type Variables } from "../../core/settings.ts";
import type { StoreDefinition } from "../store.ts";
import { Connections } from "./connections.ts";
import { postgresStore } from "./store.ts";

export type PostgresOptions = (
  | {
      /** The name of the variable that holds the database's URL. */
      urlVar: string;
      hyperdrive?: never;
    }
  | {
      /** The name of a Hyperdrive binding in `wrangler.toml`. */
      hyperdrive: string;
      urlVar?: never;
    }
) & {
  /** The schema that holds everything. By default `tidemark`. */
  schema?: string;
};

export const DEFAULT_SCHEMA = "tidemark";

const postgresOptions = z.strictObject({
  urlVar: z.string().optional(),
  hyperdrive: z.string().optional(),
  schema: z
    .string()
    .regex(
      /^(?!pg_)[A-Za-z_][\w-]{0,62}$/,
      "expected up to 63 letters, digits, hyphens and underscores, and no pg_ first",
    )
    .default(DEFAULT_SCHEMA),
});

/** Postgres has neither a fixed size nor a daily quota. */
const UNLIMITED = { bytes: Number.POSITIVE_INFINITY, rowsWrittenPerDay: Number.POSITIVE_INFINITY };

const isLoopback = (url: string): boolean => /^(localhost|127[.\d]+|\[::1\])$/i.test(new URL(url).hostname);

/** The URL, and its password however short and however it is encoded. */
function secretsOf(url: string): string[] {
  const password = URL.parse(url)?.password ?? "";
  return [url, password, URL.parse(`x:?p=${password}`)?.searchParams.get("p") ?? ""].filter(Boolean);
}

/**
 * Keeps everything in Postgres, in place of D1. See docs/postgres.md.
 *
 * @example
 * export default defineConfig({ sources, store: postgres({ urlVar: "DATABASE_URL" }) });
 */
export function postgres(options: PostgresOptions): StoreDefinition {
  const { urlVar, hyperdrive, schema } = parseConfig(postgresOptions, options, "postgres(…)");
  const name = urlVar ?? hyperdrive ?? "";
  // The value is not repeated, since it may be the URL itself.
  if (!isVariableName(name) || (urlVar && hyperdrive)) {
    throw new ConfigError(
      'postgres(…) takes either the name of a variable, such as { urlVar: "DATABASE_URL" }, ' +
        'or that of a binding, such as { hyperdrive: "HYPERDRIVE" }.',
    );
  }

  function findUrl(env: Variables): string {
    const value = hyperdrive ? (env[name] as Hyperdrive | undefined)?.connectionString : env[name];
    return typeof value === "string" ? value.trim() : "";
  }

  function requireUrl(env: Variables): string {
    const url = findUrl(env);
    if (!url) throw new ConfigError(hyperdrive ? `No Hyperdrive is bound as ${name}.` : `${name} is not set.`);
    if (/^postgres(ql)?:\/\/[^/]/.test(url) && URL.canParse(url)) return url;
    throw new ConfigError(
      `${name} is not a URL like postgres://user:password@host:5432/database. Write a #, / or ? in the password as %23, %2F or %3F.`,
    );
  }

  const size = { bytes: 0, measuredAtMs: 0 };
  return {
    urlVariable: urlVar,
    hyperdrive,
    limits: UNLIMITED,
    secrets: (env) => secretsOf(findUrl(env)),
    open(env, storeOptions) {
      const url = requireUrl(env);
      const place = env.SELF_HOSTED ? "local" : env.DEPLOYED ? "deployed" : undefined;
      // The way to another machine may be the open internet. The URL's own `sslmode` overrides this.
      const ssl = !hyperdrive && !isLoopback(url);
      const connections = new Connections({ connectionString: url, ssl }, redactor(secretsOf(url)));
      return postgresStore(connections, { name: schema, place, size }, storeOptions);
    },
  };
}
