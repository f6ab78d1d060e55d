import { findMissing } from "../../store/d1/missing.ts";
import { LISTS } from "./lists.ts";

/** The last migration that touches the exported tables. */
export const SCHEMA_VERSION = "0002_exchange.sql";

/** The code that asked was deployed ahead of the database's migrations. */
export class SchemaVersionError extends Error {
  override name = "SchemaVersionError";
  /** Tables, columns as `table.column`, or else the migration. */
  readonly missing: readonly string[];

  constructor(missing: readonly string[]) {
    super(`The database lacks ${missing.join(", ")}. Deploy Tidemark before this Worker, and let it migrate.`);
    this.missing = missing;
  }
}

/**
 * For another Worker that reads the same database: throws unless every column of the exported tables exists, and their last
 * migration, which may have changed only rows, is applied. Later migrations and those of other tables do not matter.
 *
 * @example
 * await assertSchemaVersion(env.DB);
 */
export async function assertSchemaVersion(db: Parameters<typeof findMissing>[0]): Promise<void> {
  const missing = await findMissing(
    db,
    LISTS.map(({ table }) => table),
    SCHEMA_VERSION,
  );
  if (missing.length > 0) throw new SchemaVersionError(missing);
}
