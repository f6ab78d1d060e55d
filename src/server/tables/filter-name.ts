// This file imports nothing, so that `tidemark/client` and the dashboard can use it.

export const OPERATORS = ["eq", "in", "gte", "gt", "lte", "lt"] as const;

export type Operator = (typeof OPERATORS)[number];

/** The parameters of `/v1/tables/{name}` that are not filters. */
export const CONTROLS = ["limit", "cursor", "order", "format", "maxLag"];

/** The parameter that filters a column. One that is named like another parameter takes `.eq`. */
export const filterName = (field: string, operator: Operator): string =>
  operator === "eq" && !CONTROLS.includes(field) ? field : `${field}.${operator}`;
