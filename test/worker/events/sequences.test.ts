// Edits, reorgs and evictions in random order, many of them in the midst of the work that the one before has caused.
import { toEventSelector } from "viem";
import { test } from "vitest";
import { defineConfig, factory } from "../../../src/index.ts";
import { expectLive, expectSeen, isTransfer, NO_AUDIT, recorder, sync, Token } from "./logs-support.ts";
import { eventChain, FACTORY, pairAbi, pairCreated, START, TOKEN } from "./support.ts";

const OTHER = "0x70c0000000000000000000000000000000000002";
const [SYNC, SWAP] = [pairAbi[1], pairAbi[0]].map((event) => toEventSelector(event));
const pairs = factory({ address: FACTORY, event: pairCreated, parameter: "pair" });
const Pair = { abi: pairAbi, address: pairs, startBlock: START };
const { address: _, startBlock: __, ...Bare } = Token;

/** Each with the logs that it wants. */
const CONFIGS = [
  [recorder(), isTransfer],
  [recorder({ Token: { ...Bare, address: TOKEN } }), isTransfer],
  [recorder({ Token: { ...Token, startBlock: START + 90 } }), (log) => isTransfer(log) && log.block >= START + 90],
  [recorder({ Token: { ...Token, address: [TOKEN, OTHER] } }), ({ address }) => [TOKEN, OTHER].includes(address)],
  [recorder({ Pair }, ["Pair:Sync"]), ({ topics }) => topics[0] === SYNC],
  [
    recorder({ Token: { ...Token, endBlock: START + 60 }, Pair }, ["Token:Transfer", "Pair:Sync", "Pair:Swap"]),
    (log) => (isTransfer(log) && log.block <= START + 60) || [SYNC, SWAP].includes(log.topics[0]),
  ],
];

test.each([1, 4])("sequence %i leaves the tables equal to the chain", { tags: "slow" }, async (seed) => {
  let state = seed * 7919;
  const below = (count) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % count;
  };
  const stretch = (blocks) => ({
    blocks,
    transfers: below(3),
    pools: below(2),
    swaps: below(3),
    constructorLogs: true,
    also: [{ token: OTHER, transfers: below(3) }],
  });
  const history = { ...stretch(250), transfers: 40, pools: 3, swaps: 20 };
  const chain = await eventChain({ history: [{ pools: 1 }, history] });
  let [source, wanted] = CONFIGS[seed % CONFIGS.length];
  const worker = await chain.deploy(source, NO_AUDIT);
  const reorg = (depth) => chain.reorg(depth, stretch(depth + 1));
  const moves = [
    () => chain.mine(stretch(1 + below(3))),
    () => reorg(1 + below(6)),
    () => reorg(below(4) === 0 ? 100 : 2),
    () => worker.kill(),
    () => sync(worker),
    () => {
      [source, wanted] = CONFIGS[below(CONFIGS.length)];
      return worker.redeploy(defineConfig({ sources: [source] }));
    },
  ];

  for (let round = 0; round < 6; round++) {
    for (let move = 0; move < 6; move++) {
      await moves[below(moves.length)]();
      await worker.post("/admin/run", { steps: ["index"] });
      await scheduler.wait(below(60));
    }
    await sync(worker);
    await worker.cycleUntilHealthy();
    await expectLive(worker, chain);
    await expectSeen(chain, wanted);
  }
});
