import { minBy, uniqBy } from "es-toolkit";
import { messageOf } from "../../../core/errors.ts";
import { endpointName } from "../../../core/secrets.ts";
import type { Variables } from "../../../core/settings.ts";
import { RpcError } from "../../../net/fault.ts";
import { type Check, type Checklist, fail, note } from "../../../runtime/verify.ts";
import { isValue } from "../../../sync/grid/reading.ts";
import { fitsMulticall, MULTICALL3 } from "../calls/multicall.ts";
import { headCheck } from "../checklist.ts";
import type { EvmSource } from "./evm-source.ts";
import { checklistOf, describeRevert, type Probe } from "./probe.ts";
import type { EvmSeries } from "./series.ts";

/** Where between its first and last block a call that reverts now is looked for. */
const EARLIER = [0, 0.25, 0.5, 0.75];

const CONTRACTS_TO_RELAY = 3;

/** One series for each contract and start block. */
const starts = ({ series }: EvmSource) => uniqBy(series, ({ contract, startBlock }) => `${contract} ${startBlock}`);

function depthCheck(endpoint: string, series: EvmSeries): Check<Probe> {
  return {
    subject: `${endpoint} archive depth`,
    async run(probe) {
      try {
        const first = await probe.firstBlock(series);
        if (first !== null && first <= probe.head.block) await probe.read(series, Math.max(1, first));
        return [];
      } catch (error) {
        if (!(error instanceof RpcError)) throw error;
        return [fail(`it cannot read ${series.id} from its start, as an archive node can: ${messageOf(error)}`)];
      }
    },
  };
}

/** Multicall3's deployer key is compromised, so a chain can have other code at its address. */
function multicallCheck({ multicall, series }: EvmSource): Check<Probe> {
  const remark = multicall === MULTICALL3 ? note : fail;
  const tried = uniqBy(
    series.filter(({ request }) => fitsMulticall(request)),
    ({ contract }) => contract,
  ).slice(0, CONTRACTS_TO_RELAY);
  return {
    subject: "Multicall3",
    async run(probe) {
      if (!(await probe.hasCode(multicall)))
        return [
          remark(
            `there is no code at ${multicall}, so each series costs a call. If Multicall3 lies elsewhere, set \`multicall\``,
          ),
        ];
      const relayed = await Promise.all(tried.map((one) => probe.isRelayedTruly(one, multicall)));
      const altered = tried[relayed.indexOf(false)];
      return altered ? [fail(`${altered.id} answers otherwise through ${multicall}, so that is not Multicall3`)] : [];
    },
  };
}

function startCheck(series: EvmSeries, startBlock: number): Check<Probe> {
  const { id, contract } = series;
  return {
    subject: `${id} startBlock`,
    async run(probe) {
      if (startBlock > probe.head.block) return [fail(`${startBlock} lies beyond the head, ${probe.head.block}`)];
      if (await probe.hasCode(contract, startBlock)) return [];
      // A precompile answers without having code.
      if ((await probe.read(series, Math.max(1, startBlock))) !== "no-code") return [];
      const deployed = await probe.deployment(contract);
      const hint = deployed === null ? "nor has it now" : `it was deployed in ${deployed}`;
      return [fail(`${contract} has no code at block ${startBlock}; ${hint}`)];
    },
  };
}

function callCheck(series: EvmSeries): Check<Probe> {
  const { id, call, contract, endBlock, signature } = series;
  return {
    subject: id,
    async run(probe) {
      const last = Math.min(probe.head.block, endBlock ?? probe.head.block);
      const reading = await probe.read(series, last);
      if (reading === "0" && series.request.reads === "balance" && (await probe.firstBlock(series)) === null) {
        return [note(`${contract} has never been used on this chain: look for a typo`)];
      }
      if (isValue(reading)) return [];
      if (reading === "no-code") return [fail(`there is no contract at ${contract}`)];
      if (reading === "undecodable") return [fail(`the answer does not decode as ${signature}`)];

      // A wrong signature reverts at every block, and an oracle that has died only of late.
      const first = Math.min(last, (await probe.firstBlock(series)) ?? last);
      const blocks = EARLIER.map((share) => Math.max(1, Math.floor(first + share * (last - first))));
      const earlier = await Promise.all(blocks.map((block) => probe.read(series, block)));
      const answered = blocks[earlier.findLastIndex(isValue)];
      const now = `${call} ${describeRevert(reading)} at block ${last}`;
      return [
        answered ? note(`${now}, and gave a value at ${answered}`) : fail(`${now}, and at every earlier one tried`),
      ];
    },
  };
}

/** What holds for any config: each endpoint's chain id and archive depth, the start blocks, and each call's decoding. */
export function evmChecklists(source: EvmSource, env: Variables): Checklist<Probe>[] {
  const urls = source.rpcUrls(env);
  const stated = starts(source).filter(({ startBlock }) => startBlock !== null);
  const oldest = minBy(stated, ({ startBlock }) => startBlock ?? 0);
  const deepest = [...(oldest ? [oldest] : []), ...starts(source).filter(({ startBlock }) => startBlock === null)];

  const ofEndpoints = urls.map((url) => {
    const host = endpointName(url);
    const checks = [headCheck(host, source.maxLagSeconds), ...deepest.map((series) => depthCheck(host, series))];
    return checklistOf(source, [url], source.id, checks);
  });
  const ofSeries = [
    multicallCheck(source),
    ...stated.map((series) => startCheck(series, series.startBlock ?? 0)),
    ...source.series.map(callCheck),
  ];
  return [...ofEndpoints, checklistOf(source, urls, source.id, ofSeries)];
}
