import { getTableName } from "drizzle-orm";
import { ConfigError } from "../../core/errors.ts";
import { storeFailure } from "../errors.ts";
import { CORE_TABLES, schemaVersion } from "../schema.ts";
import { describeTable } from "../shape.ts";
import { quote } from "../statements.ts";
import type { Inspection } from "../store.ts";
import { OWN_SCHEMA } from "./catalog.ts";
import { createTable } from "./ddl.ts";
import { render } from "./dialect.ts";
import { failIf } from "./statements.ts";
import type { Transactions } from "./transactions.ts";
import { literal } from "./values.ts";

/** The schema, as one Worker knows it. */
export interface Schema {
  name: string;
  /** Where the Worker runs, if `tidemark` has started or deployed it. */
  place?: "local" | "deployed";
  /** As last measured by any request of the isolate. */
  size: { bytes: number; measuredAtMs: number };
}

/** Stands where D1 has its migration files. */
const FIRST_MIGRATION = "Tidemark's tables";

const VERSION_TABLE = getTableName(schemaVersion);

/** Measuring opens every table, which is too slow for each request. */
const SIZE_MAX_AGE_MS = 30_000;

const SIZE = `SELECT coalesce(sum(pg_total_relation_size(oid)), 0) FROM pg_class
  WHERE relkind = 'r' AND relnamespace = ${OWN_SCHEMA}`;

export const DEPLOYED = "Used by a deployed Worker";

const COMMENT = `obj_description('${VERSION_TABLE}'::regclass, 'pg_class')`;

/** Fails a local Worker's write in a deployed one's schema, since not every write follows an inspection. */
export const placeCheck = ({ place }: Schema): string[] =>
  place === "local" ? [failIf(`${COMMENT} = ${literal(DEPLOYED)}`, DEPLOYED)] : [];

/**
 * A deploy uploads the URL in `.env`, which a local Worker reads too. That one has a bucket of its own, so it would
 * store rows that name files which the deployed one lacks, and rebuild the tables with each edit of a handler.
 */
async function keepLocalWorkersOut(db: Transactions, { name, place }: Schema, comment: unknown): Promise<void> {
  if (place === "deployed" && comment !== DEPLOYED) {
    await db.write([`COMMENT ON TABLE ${VERSION_TABLE} IS ${literal(DEPLOYED)}`], true);
  } else if (place === "local" && comment === DEPLOYED) {
    throw new ConfigError(
      `The schema ${name} belongs to a deployed Worker. Give commands its --url, and develop on another database. ` +
        `If that Worker is gone, run: COMMENT ON TABLE ${quote(name)}.${VERSION_TABLE} IS NULL`,
    );
  }
}

export async function inspect(db: Transactions, schema: Schema): Promise<Inspection> {
  const { size } = schema;
  const isSizeOld = Math.abs(Date.now() - size.measuredAtMs) > SIZE_MAX_AGE_MS;
  try {
    const [rows] = await db.read([
      `SELECT (SELECT max(fingerprint) FROM ${VERSION_TABLE}), ${COMMENT}, (${isSizeOld ? SIZE : "NULL"})`,
    ]);
    const [fingerprint, comment, bytes] = rows?.[0] ?? [];
    if (isSizeOld) Object.assign(size, { bytes, measuredAtMs: Date.now() });
    await keepLocalWorkersOut(db, schema, comment);
    return { pending: [], fingerprint: fingerprint as string | null, bytes: size.bytes };
  } catch (error) {
    if (storeFailure(error) !== "schema") throw error;
    return { pending: [FIRST_MIGRATION], fingerprint: null, bytes: 0 };
  }
}

/** Whether the schema is there already. Throws if Tidemark could not work in it. */
async function checkDatabase(db: Transactions, { name }: Schema): Promise<boolean> {
  const [outcome] = await db.create([
    `SELECT current_setting('server_encoding'),
      (SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = ${literal(name)})`,
  ]);
  const [encoding, mayUse] = outcome?.rows[0] ?? [];
  // SQL_ASCII stores whatever bytes it is given.
  if (encoding !== "UTF8" && encoding !== "SQL_ASCII") {
    throw new ConfigError(`The database's encoding is ${encoding}, which cannot hold every text. Use one in UTF8.`);
  }
  if (mayUse === 0) throw new ConfigError(`The database's role may not use the schema ${name}. Make it its owner.`);
  return mayUse !== null;
}

export async function migrate(db: Transactions, schema: Schema): Promise<string[]> {
  const { pending } = await inspect(db, schema);
  if (pending.length === 0) return [];
  // `IF NOT EXISTS` would need the right to create schemas, also of a role that was given one.
  const exists = await checkDatabase(db, schema);
  try {
    await db.create([
      ...(exists ? [] : [`CREATE SCHEMA ${quote(schema.name)}`]),
      ...CORE_TABLES.flatMap((table) => createTable(describeTable(table))).map((sql) => render({ sql, params: [] })),
    ]);
    return pending;
  } catch (error) {
    // Another writer may have got there first.
    if ((await inspect(db, schema)).pending.length > 0) throw error;
    return [];
  }
}
