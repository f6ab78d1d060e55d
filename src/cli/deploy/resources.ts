// Wrangler gives a named environment none of the top-level bindings, but does give it the top-level routes.
import { hash } from "node:crypto";
import { omit } from "es-toolkit";
import { UsageError } from "../errors.ts";

/** The keys of a wrangler config, or of one of its `env` sections, that matter here. */
export interface WranglerConfig {
  name?: string;
  account_id?: string;
  compatibility_flags?: string[];
  route?: unknown;
  routes?: unknown;
  vars?: Record<string, unknown>;
  d1_databases?: { binding: string; database_name?: string; database_id?: string; migrations_dir?: string }[];
  r2_buckets?: { binding: string; bucket_name?: string; jurisdiction?: string }[];
  hyperdrive?: { binding: string; id?: string }[];
  ratelimits?: { namespace_id: string }[];
  durable_objects?: unknown;
  version_metadata?: unknown;
  env?: Record<string, WranglerConfig>;
}

/** The top-level bindings, on resources whose names end in the environment's. Wrangler creates those that are new. */
function deriveBindings(top: WranglerConfig, environment: string): WranglerConfig {
  const rename = (name: string | undefined) => name && `${name}-${environment.toLowerCase().replaceAll("_", "-")}`;
  return {
    d1_databases: top.d1_databases?.map(({ binding, database_name, migrations_dir }) => ({
      binding,
      database_name: rename(database_name),
      migrations_dir,
    })),
    r2_buckets: top.r2_buckets?.map(({ binding, bucket_name, jurisdiction }) => ({
      binding,
      bucket_name: rename(bucket_name),
      jurisdiction,
    })),
    // Workers that use the same namespace share its counters.
    ratelimits: top.ratelimits?.map((limit) => ({
      ...limit,
      namespace_id: String(Number.parseInt(hash("sha256", `${limit.namespace_id} ${environment}`).slice(0, 7), 16)),
    })),
    // Each Worker has its own objects of a class.
    durable_objects: top.durable_objects,
    version_metadata: top.version_metadata,
  };
}

/** What two deployments must not have in common, as each would overwrite the other's. */
function listResources({ name, d1_databases = [], r2_buckets = [], hyperdrive = [] }: WranglerConfig): string[] {
  const database = d1_databases.find(({ binding }) => binding === "DB");
  const resources = [
    ["Worker", name],
    ["database", database?.database_id],
    ["database", database?.database_name],
    ...hyperdrive.map(({ id }) => ["Hyperdrive", id]),
    ["bucket", r2_buckets.find(({ binding }) => binding === "FILES")?.bucket_name],
  ];
  return resources.flatMap(([kind, id]) => (id ? [`${kind} ${id}`] : []));
}

/** The wrangler config with a complete section for the environment. What the user's own section sets is kept. */
export function withEnvironment(config: WranglerConfig, environment: string): WranglerConfig {
  const own = config.env?.[environment] ?? {};
  const isSameAccount = (own.account_id ?? config.account_id) === config.account_id;
  const shared = listResources(own).find((resource) => listResources(config).includes(resource));
  if (shared && isSameAccount) {
    throw new UsageError(`env.${environment} names production's ${shared}. Give it another, or leave it out.`);
  }
  const section = { ...deriveBindings(config, environment), ...own };
  // Inherited routes would move production's domain to this Worker.
  return { ...omit(config, ["route", "routes"]), env: { [environment]: section } };
}
