/** JSON in which each bigint is a decimal string. */
export const toJson = (value: unknown): string =>
  JSON.stringify(value, (_, member) => (typeof member === "bigint" ? String(member) : member));
