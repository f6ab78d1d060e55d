// How a config's literal types reach `tidemark/client`.

/** On a source: its id, the ids of its series, and each table's row by name. */
export interface KnownTypes<Id extends string, SeriesId extends string, Rows> {
  readonly id: Id;
  /** Never set. */
  readonly known?: { series: SeriesId; rows: Rows };
}

/** In a parameter's type, infers the ids of a list whose items another type checks. */
// biome-ignore lint/suspicious/noExplicitAny: with `unknown`, no interface would fit the index signature
export type WithIds<Id> = readonly { id: Id; [option: string]: any }[];
