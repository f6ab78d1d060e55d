// `tidemark/postgres`. It is an entry of its own, so that a Worker on D1 holds no driver.
export { type PostgresOptions, postgres } from "./store/postgres/definition.ts";
export { type PgTableOf, toPgTable } from "./store/postgres/tables.ts";
