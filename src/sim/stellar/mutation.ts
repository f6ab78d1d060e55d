/** Damage to a reply, of the kinds that a client can tell without another. */
import { ScVal } from "@stellar/stellar-sdk/xdr";
import { eventId } from "./chain.ts";
import { type Json, toXdr } from "./scval.ts";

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

const OF_ANSWERS = [
  broken("latestLedger", "results", "error"),
  ({ latestLedger }: Fields) => ({ latestLedger: Number(latestLedger) * 1000 }),
  () => ({ latestLedger: 0 }),
  ({ results, error }: Fields) => ({ results: results ?? [], error: error ? "" : "HostError: Error(Contract, #13)" }),
];

const OF_VALUES = [
  broken("xdr"),
  ({ xdr }: Fields) => ({ xdr: String(xdr).slice(0, -4) }),
  ({ xdr }: Fields) => {
    const { vec } = ScVal.fromXdr(String(xdr), "base64").toJson() as { vec?: Json[] };
    return { xdr: toXdr(vec ? { vec: vec.slice(1) } : "void") };
  },
];

function mutationsFor({ events, ledgers }: Fields) {
  if (events) return { whole: [...OF_REPLIES, ...OF_PAGES], part: OF_EVENTS };
  return ledgers ? { whole: OF_REPLIES, part: OF_LEDGERS } : { whole: OF_ANSWERS, part: OF_VALUES };
}

export function mutated(result: string, luck: () => number): string {
  const pick: Pick = (items) => items[Math.floor(luck() * items.length)] as never;
  const reply = JSON.parse(result);
  const item = pick<Fields>(reply.events ?? reply.ledgers ?? reply.results ?? []);
  const { whole, part } = mutationsFor(reply);
  const [target, mutations] = item && luck() < 0.6 ? [item, part] : [reply, whole];
  Object.assign(target, pick<(fields: Fields, pick: Pick) => object>(mutations)(target, pick));
  return JSON.stringify(reply);
}
