/** Damage to a reply of history, of the kinds that a client can tell from the reply alone. */
import { eventId } from "./chain.ts";

type Fields = Record<string, unknown>;
type Pick = <Item>(items: readonly Item[]) => Item;

const WRONG_TYPES = [undefined, null, true, 1.5, {}, [7]];

const broken =
  (...names: string[]) =>
  (_: Fields, pick: Pick) => ({ [pick(names)]: pick(WRONG_TYPES) });

const OF_REPLIES = [
  broken("latestLedger", "latestLedgerCloseTime"),
  ({ latestLedgerCloseTime }: Fields) => ({ latestLedgerCloseTime: `${latestLedgerCloseTime}000` }),
];

const OF_PAGES = [
  broken("events", "cursor", "oldestLedger"),
  ({ latestLedger }: Fields) => ({ cursor: eventId(Number(latestLedger) + 1, 2 ** 20 - 1, 4095, 2 ** 32 - 1) }),
];

const OF_EVENTS = [
  broken("id", "ledger", "ledgerClosedAt", "txHash", "contractId", "value"),
  ({ ledger }: Fields) => ({ ledger: Number(ledger) + 1 }),
  ({ value }: Fields) => ({ value: String(value).slice(0, -4) }),
  () => ({ topic: ["not XDR"] }),
  () => ({ ledgerClosedAt: "7" }),
];

const OF_LEDGERS = [
  broken("metadataXdr"),
  ({ metadataXdr }: Fields) => ({ metadataXdr: String(metadataXdr).slice(0, -8) }),
];

export function mutated(result: string, luck: () => number): string {
  const pick: Pick = (items) => items[Math.floor(luck() * items.length)] as never;
  const reply = JSON.parse(result);
  const item = pick<Fields>(reply.events ?? reply.ledgers);
  const [whole, part] = reply.events ? [[...OF_REPLIES, ...OF_PAGES], OF_EVENTS] : [OF_REPLIES, OF_LEDGERS];
  const [target, mutations] = item && luck() < 0.6 ? [item, part] : [reply, whole];
  Object.assign(target, pick(mutations)(target, pick));
  return JSON.stringify(reply);
}
