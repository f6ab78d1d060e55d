/** A column, as the `c` of `table` has it. An index is read in both directions, so `asc` and `desc` change nothing. */
export interface ColumnRef<Field extends string = string> {
  readonly field: Field;
  asc(): ColumnRef<Field>;
  desc(): ColumnRef<Field>;
}

export interface IndexDefinition {
  readonly kind: "index";
  readonly columns: readonly ColumnRef[];
}

export interface KeyDefinition<Field extends string = string> {
  readonly kind: "key";
  readonly columns: readonly ColumnRef<Field>[];
}

export function columnRef(field: string): ColumnRef {
  const ref: ColumnRef = { field, asc: () => ref, desc: () => ref };
  return ref;
}

/**
 * Lets readers filter and order by these columns. Its name is made from them, so one that is given is not used.
 *
 * @example (c) => ({ byOwner: index().on(c.owner, c.block) })
 */
export function index(_name?: string) {
  return { on: (...columns: [ColumnRef, ...ColumnRef[]]): IndexDefinition => ({ kind: "index", columns }) };
}

/**
 * A primary key of several columns.
 *
 * @example (c) => ({ pk: primaryKey({ columns: [c.owner, c.spender] }) })
 */
export function primaryKey<Field extends string>(key: {
  name?: string;
  columns: readonly [ColumnRef<Field>, ...ColumnRef<Field>[]];
}): KeyDefinition<Field> {
  return { kind: "key", columns: key.columns };
}
