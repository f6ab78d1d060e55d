import type { Variables } from "../../core/settings.ts";
import type { StoreDefinition } from "../../store/store.ts";
import { UsageError } from "../errors.ts";
import { wranglerFile } from "../local/project.ts";
import { printError } from "../output.ts";
import type { WranglerConfig } from "./resources.ts";

/** The server and the database, whoever signs in. */
function databaseOf(url: unknown): string | undefined {
  const parsed = URL.parse(String(url));
  return parsed ? `${parsed.hostname}:${parsed.port || 5432}${parsed.pathname}` : undefined;
}

/** @param production The variables of the top-level Worker, if this deploy is of a named environment. */
export function checkStore(
  store: StoreDefinition,
  section: WranglerConfig,
  deployed: Variables,
  production?: Variables,
): void {
  const { hyperdrive, urlVariable: name } = store;
  if (hyperdrive && !section.hyperdrive?.some(({ binding }) => binding === hyperdrive)) {
    throw new UsageError(
      `${wranglerFile()} binds no Hyperdrive as ${hyperdrive}${production ? " in this environment" : ""}. See docs/postgres.md.`,
    );
  }
  if (!name) return;
  if (!(name in deployed)) {
    printError(`note: ${name} is not set here. The Worker has no database unless an earlier deploy gave it one.`);
    return;
  }
  // This checks the URL, and does not connect.
  store.open(deployed);
  if (production && databaseOf(production[name]) === databaseOf(deployed[name])) {
    throw new UsageError(`${name} names production's database. Give this environment another.`);
  }
}
