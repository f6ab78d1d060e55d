// The parameters of /v1/tables/{name}.
import { intersection, uniq } from "es-toolkit";
import { z } from "zod";
import { suggest } from "../../core/nearest.ts";
import type { Comparison } from "../../store/page.ts";
import { type Cell, COLUMN_TYPES, type ColumnType, type ColumnTypeName } from "../../store/user-tables/column-types.ts";
import { badParameter, parseInput } from "../errors.ts";
import { checkNames } from "../lookup.ts";
import { pageQuery } from "../paging.ts";
import { formatParameter } from "../schemas.ts";
import { filterName, OPERATORS, type Operator } from "./filter-name.ts";
import type { ServedTable } from "./served.ts";

const COMPARISONS = { gte: ">=", gt: ">", lte: "<=", lt: "<" } as const;

const MAX_VALUES = 200;

/** Each takes one or more of the 100 parameters that a query of D1 may have. */
const MAX_FILTERS = 20;

export const controls = pageQuery.extend({
  // It holds a row's key, which can be long.
  cursor: z.string().optional().meta({ description: "The `next` of the previous page." }),
  order: z.string().optional().meta({ description: "A column, with `-` before it for descending order." }),
  format: formatParameter,
});

export interface FilterParameter {
  name: string;
  field: string;
  operator: Operator;
}

/** Every filter that the table's columns allow, whether or not an index serves it. */
export function filterParameters({ columns, isShared }: ServedTable): FilterParameter[] {
  const named = (field: string, operator: Operator) => ({ name: filterName(field, operator), field, operator });
  return [
    ...Object.keys(columns).flatMap((field) => OPERATORS.map((operator) => named(field, operator))),
    ...(isShared ? [named("source", "eq"), named("source", "in")] : []),
  ];
}

const wholeNumber = (text: string) => (/^[-+]?\d{1,100}$/.test(text) ? BigInt(text) : undefined);

const PARSERS: Record<ColumnTypeName, [parse: (text: string) => unknown, expected: string]> = {
  text: [String, "text"],
  integer: [wholeNumber, "a whole number within ±(2^53 - 1)"],
  bigint: [wholeNumber, "a whole number from -(2^255) to 2^256 - 1, in decimal digits"],
  real: [(text) => (text ? Number(text) : undefined), "a number"],
  boolean: [(text) => (/^(true|false)$/i.test(text) ? text.length === 4 : undefined), "true or false"],
  hex: [String, COLUMN_TYPES.hex.expected],
  json: [() => undefined, "another column, since one of JSON cannot be filtered"],
};

function readCell(parameter: string, typeName: ColumnTypeName, text: string): Cell {
  const [parse, expected] = PARSERS[typeName];
  const type: ColumnType = COLUMN_TYPES[typeName];
  const parsed = parse(typeName === "text" ? text : text.trim());
  const value = parsed === undefined ? undefined : type.accept(parsed);
  if (value === undefined) throw badParameter(parameter, `expected ${expected}`);
  return type.encode(value);
}

/** A request, by field and with values as they are stored. */
export interface TableQuery extends Omit<z.output<typeof controls>, "order"> {
  sources: string[];
  filters: Map<string, Cell[]>;
  comparisons: (Omit<Comparison, "column"> & { field: string })[];
  orderBy: string | undefined;
  order: "asc" | "desc";
}

function readOrder({ columns }: ServedTable, order: string | undefined): Pick<TableQuery, "orderBy" | "order"> {
  // A plus sign in a URL arrives as a space.
  const orderBy = order?.replace(/^[-+ ]/, "");
  const sortable = Object.keys(columns).filter((field) => columns[field]?.type !== "json");
  if (orderBy !== undefined && !sortable.includes(orderBy)) {
    throw badParameter("order", `expected one column that is not JSON. ${suggest(orderBy, sortable)}`);
  }
  return { orderBy, order: order?.startsWith("-") ? "desc" : "asc" };
}

export function readQuery(table: ServedTable, given: URLSearchParams): TableQuery {
  const { order, ...rest } = parseInput(controls, Object.fromEntries(given));
  const sources = table.parts.map(({ source }) => source.id);
  const query: TableQuery = { ...rest, ...readOrder(table, order), sources, filters: new Map(), comparisons: [] };

  const filters = filterParameters(table).filter(({ name }) => given.has(name));
  const surplus = filters[MAX_FILTERS];
  if (surplus) throw badParameter(surplus.name, `expected at most ${MAX_FILTERS} filters in all`);
  for (const { name, field, operator } of filters) {
    const text = given.get(name) as string;
    const texts = operator === "in" ? text.split(",") : [text];
    if (texts.length > MAX_VALUES) throw badParameter(name, `expected at most ${MAX_VALUES} values`);
    const column = table.columns[field];
    if (!column) {
      checkNames(name, texts, query.sources);
      query.sources = intersection(query.sources, texts);
      continue;
    }
    const cells = uniq(texts.map((one) => readCell(name, column.type, one)));
    if (operator === "eq" || operator === "in") {
      query.filters.set(field, intersection(query.filters.get(field) ?? cells, cells));
    } else {
      query.comparisons.push({ field, operator: COMPARISONS[operator], value: cells[0] as Cell });
    }
  }
  return query;
}
