import { sumBy } from "es-toolkit";
import type { WalEntry } from "../../chains/wal/writer.ts";
import type { Contract, Draft } from "./ledger.ts";
import type { Venue } from "./venue.ts";

/** What a test or a benchmark can have the exchange do. Most answer with where the log and the ledger then end. */
export function actionsOf(venue: Venue, now: () => number) {
  const { engine, log, ledger } = venue;
  const heads = () => ({ seq: log.tip.seq, offset: ledger.end });
  const then =
    <Input>(work: (input: Input) => unknown) =>
    async (input: Input) => {
      ledger.nowMicros = now();
      await work(input ?? ({} as Input));
      return heads();
    };
  const contract = (id: string) => ledger.contracts.find(({ contractId }) => contractId === id) as Contract;

  return {
    heads,
    books: () => ({ ...engine.books(), contracts: ledger.contracts, ...heads() }),
    batchOf: ({ seq }: { seq: number }) => log.batchesFrom(seq).next().value,
    useKey: ({ keyId }: { keyId: string }) => log.useKey(keyId),

    /** Everything at once, a simulated second to a tick. */
    run: then(async ({ ticks }: { ticks: number }) => {
      const start = now() - ticks * 1e6;
      for (let tick = 1; tick <= ticks; tick++) await venue.tick(start + tick * 1e6);
    }),
    trade: then(async ({ records, movesPerBatch = 5 }: { records: number; movesPerBatch?: number }) => {
      for (const goal = log.tip.seq + records; log.tip.seq < goal; ) await venue.trade(movesPerBatch, now());
    }),
    moveMoney: then(({ events }: { events: number }) => {
      for (let made = 0; made < events; ) {
        const before = ledger.updates.length;
        venue.moveMoney(now());
        made += sumBy(ledger.updates.slice(before), (update) => update.events.length);
      }
    }),
    settle: then(({ walHash }: { walHash?: string }) => venue.settle(now(), walHash)),

    /** Past the matching engine, so its books know nothing of them. */
    append: then(({ entries }: { entries: WalEntry[] }) => log.append(entries, now())),
    truncate: then(({ upTo }: { upTo: number }) => log.truncate(upTo)),
    loseLastBatch: then(() => log.loseLastBatch()),

    transact: then(({ archive = [], create = [] }: { archive?: string[]; create?: Draft[] }) =>
      ledger.transact(archive.map(contract), create),
    ),
    assign: then((arriving: Draft | { contractId: string }) =>
      ledger.assign("contractId" in arriving ? contract(arriving.contractId) : arriving),
    ),
    unassign: then(({ contractId }: { contractId: string }) => ledger.unassign(contract(contractId))),
    upgradePackage: then(() => ledger.packageVersion++),
    /** Other parties' updates. */
    skipOffsets: then(({ count }: { count: number }) => Object.assign(ledger, { end: ledger.end + count })),
    prune: then(({ upTo }: { upTo: number }) => Object.assign(ledger, { prunedUpTo: upTo })),
    rollBack: then(({ offset }: { offset: number }) => ledger.rollBack(offset)),
  };
}
