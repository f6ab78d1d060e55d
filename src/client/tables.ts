import { filterName, type Operator } from "../server/tables/filter-name.ts";
import { TidemarkError } from "./error.ts";
import type { Http, Listing, ListOptions, Page, QueryParameters } from "./http.ts";

type Scalar = string | number | bigint | boolean;
type Cells = Record<string, unknown>;

type Filter<Value> = Value | ({ [Name in Exclude<Operator, "in">]?: Value } & { in?: readonly Value[] });

export interface TableOptions<Row = Cells> extends ListOptions {
  /** An index of the table has to serve the filters and the order. */
  where?: { [Field in keyof Row]?: Filter<unknown extends Row[Field] ? Scalar : Row[Field] & Scalar> };
  /** A column, with `-` before it for descending order. */
  order?: `${"" | "-"}${keyof Row & string}`;
}

export interface TablePage extends Page {
  items: Cells[];
  block: number | null;
}

interface TableList {
  tables: { name: string; columns: { name: string; type: string }[] }[];
}

/** A filter without a value is refused, since leaving it out would answer with every row. */
function filterValue(name: string, value: Scalar | readonly Scalar[] | null | undefined): Scalar {
  const refusal = (hint: string) => new TidemarkError({ code: "bad_parameter", message: `${name}: expected ${hint}` });
  if (value === null || value === undefined) throw refusal(`a value, not ${value}`);
  if (typeof value !== "object") return value;
  if (value.length > 0 && !value.some((one) => String(one).includes(","))) return value.join(",");
  throw refusal("one value or more, without commas");
}

function toParameters({ where = {}, order }: TableOptions): QueryParameters {
  const filters = Object.entries(where).flatMap(([field, filter]) => {
    const conditions = Object.entries(filter && typeof filter === "object" ? filter : { eq: filter });
    return conditions.map(([operator, value]) => [filterName(field, operator as Operator), value] as const);
  });
  const given = filters.map(([name, value]) => [name, filterValue(name, value as Scalar)]);
  return { ...Object.fromEntries(given), order };
}

/** Reads users' tables. JSON has no bigints, so it asks the server once which columns hold them. */
export class Tables {
  readonly #http: Http;
  #bigintFields = new Map<string, string[]>();

  constructor(http: Http) {
    this.#http = http;
  }

  /** Call it before `withBigints`. */
  async describe(signal: AbortSignal | undefined): Promise<void> {
    const { tables } = await this.#http.json<TableList>("/v1/tables", {}, signal);
    this.#bigintFields = new Map(
      tables.map(({ name, columns }) => [
        name,
        columns.filter(({ type }) => type === "bigint").map(({ name }) => name),
      ]),
    );
  }

  /** Changes the row, or the key, in place. */
  withBigints(table: string, row: Cells): Cells {
    for (const field of this.#bigintFields.get(table) ?? []) {
      if (typeof row[field] === "string") row[field] = BigInt(row[field]);
    }
    return row;
  }

  async listing(table: string, options: TableOptions): Promise<Listing<TablePage, Cells>> {
    if (!this.#bigintFields.has(table)) await this.describe(options.signal);
    return {
      path: `/v1/tables/${encodeURIComponent(table)}`,
      parameters: toParameters(options),
      pageSize: 1_000,
      items: ({ items }) => items.map((row) => this.withBigints(table, row)),
    };
  }
}
