import { describe, expect, it } from "vitest";
import { ledgerEnd } from "../../src/chains/soroban/event.ts";
import { checkReply } from "../../src/chains/soroban/get-events.ts";
import { readLedger } from "../../src/chains/soroban/get-ledgers.ts";
import { plain } from "../../src/chains/soroban/value.ts";
import { Chain } from "../../src/sim/stellar/chain.ts";
import { getEvents, getLedgers } from "../../src/sim/stellar/history.ts";
import { contractNamed, i128, symbol } from "../../src/sim/stellar/scval.ts";

const [XLM, OTHER] = ["XLM", "Other"].map(contractNamed);

const emitted = (name, amount, contract = XLM) => ({ contract, topics: [symbol(name)], data: i128(amount) });
const fee = (stage, amount, contract) => ({ ...emitted("fee", amount, contract), stage });

describe("the fee events of native XLM", () => {
  const chain = new Chain(6);
  chain.close(1_790_000_000, []);
  chain.close(1_790_000_005, [
    { events: [emitted("transfer", 1)], fees: [fee("before_all_txs", 100), fee("after_all_txs", -10)] },
    { events: [], fees: [fee("before_all_txs", 5, OTHER), fee("after_tx", 6, OTHER)] },
    {
      failed: true,
      events: [emitted("transfer", 2)],
      fees: [fee("before_all_txs", 200), fee("after_tx", -20), fee("after_all_txs", -30)],
    },
    { events: [emitted("transfer", 3)], fees: [fee("after_tx", -40)] },
  ]);

  function fromEvents() {
    const reply = JSON.parse(getEvents(chain, { startLedger: 7, filters: [{ contractIds: [XLM] }] }, {}));
    return checkReply(reply, ledgerEnd(6), [XLM]).events;
  }

  it("come at every stage and for failed transactions too, under the ids that a node gives them", () => {
    expect(fromEvents().map(({ id, value }) => [id, plain(value)])).toEqual([
      ["0000000030064771072-0000000000", "100"],
      ["0000000030064771072-0000000002", "200"],
      ["0000000030064775168-0000000000", "1"],
      ["0000000030064787455-0000000000", "-20"],
      ["0000000030064787456-0000000000", "3"],
      ["0000000030064791551-0000000000", "-40"],
      ["0000000034359734272-0000000000", "-10"],
      ["0000000034359734272-0000000001", "-30"],
    ]);
  });

  it("are the same from a whole ledger", () => {
    const [{ metadataXdr }] = getLedgers(chain, { startLedger: 7 }, {}).ledgers;
    const { events } = readLedger(metadataXdr, [XLM]);
    expect(events).toHaveLength(8);
    expect(events).toEqual(fromEvents());
  });
});
