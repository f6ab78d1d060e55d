import { sumBy } from "es-toolkit";

/** The database rows that readers without a token have had read for them on one UTC day. */
export interface Spending {
  day: number;
  rows: number;
  /** Of those, by client, for the clients that have spent most. */
  clients: ReadonlyMap<string, number>;
}

export const NOTHING_SPENT: Spending = { day: 0, rows: 0, clients: new Map() };

/** The meter keeps its count in one stored value, which must not grow with the number of visitors. */
const MAX_CLIENTS = 200;

export function addSpending(earlier: Spending, more: Spending): Spending {
  // An isolate whose clock is a little behind must not bring back yesterday.
  const base = more.day > earlier.day ? { ...NOTHING_SPENT, day: more.day } : earlier;
  // A client that is not listed may have been dropped, so it starts from the lowest count that is. Were it to start
  // from zero, it could stay off the list for ever by spending a little at a time.
  const unlisted = base.clients.size < MAX_CLIENTS ? 0 : Math.min(...base.clients.values());
  const clients = new Map(base.clients);
  for (const [client, rows] of more.clients) clients.set(client, (clients.get(client) ?? unlisted) + rows);
  const heaviest = [...clients].sort(([, a], [, b]) => b - a).slice(0, MAX_CLIENTS);
  return { day: base.day, rows: base.rows + more.rows, clients: new Map(heaviest) };
}

/** How many more rows a client may have: it must leave the others at least as many as it has had itself. */
export function rowsLeft({ rows, clients }: Spending, allowed: number, client: string): number {
  // A client's last request can take it past its half. That is at most one page, and is not held against the others.
  const overdrawn = sumBy([...clients.values()], (own) => Math.max(0, own - allowed / 2));
  return (allowed - rows + overdrawn - (clients.get(client) ?? 0)) / 2;
}
