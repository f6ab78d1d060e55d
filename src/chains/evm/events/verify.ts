// What `tidemark registry verify` compares with the chain: each endpoint's history, and each contract's address and start.

import { uniq } from "es-toolkit";
import type { Address } from "viem";
import { messageOf } from "../../../core/errors.ts";
import { endpointName } from "../../../core/secrets.ts";
import { readUrls, type Variables } from "../../../core/settings.ts";
import { RpcError } from "../../../net/fault.ts";
import { type Check, type Checklist, fail, note } from "../../../runtime/verify.ts";
import { hasCode } from "../accounts.ts";
import { type Header, nullIfFailed } from "../chain.ts";
import { headCheck, nodeChecklist } from "../checklist.ts";
import type { RpcClient } from "../rpc/client.ts";
import { KnownChildren } from "./children.ts";
import type { EventsConfig } from "./config.ts";
import { type Filter, NO_END } from "./filters.ts";
import { MAX_BLOCKS_TO_START } from "./follower.ts";
import { TooMuchError } from "./log-call.ts";
import type { LogFilter } from "./model.ts";
import { readRange } from "./range-reader.ts";
import { isChildren } from "./subscriptions.ts";

interface Probe {
  rpc: RpcClient;
  head: Header;
}

const SAMPLE = { blocks: 5, bytes: 2_000_000 };

/** The filter itself, or else that of the first factory that it descends from. */
const root = (filter: LogFilter): LogFilter => (isChildren(filter.addresses) ? root(filter.addresses.filter) : filter);

function historyCheck(endpoint: string, filters: readonly Filter[]): Check<Probe> {
  return {
    subject: `${endpoint} logs`,
    async run({ rpc, head }) {
      const from = Math.min(head.block, ...filters.map(({ startBlock }) => startBlock ?? NO_END));
      const request = {
        from,
        to: Math.min(head.block, from + SAMPLE.blocks - 1),
        filters: filters.map((filter) => ({ filter, first: from, last: NO_END })),
        children: new KnownChildren(),
        isFinal: from < head.block,
        maxBytes: SAMPLE.bytes,
        logsPerBlock: Number.POSITIVE_INFINITY,
        callsForChildren: 1,
      };
      try {
        await readRange(rpc, request);
        return [];
      } catch (error) {
        if (error instanceof TooMuchError) return [];
        if (error instanceof RpcError) return [fail(`it cannot give logs from block ${from} on: ${messageOf(error)}`)];
        throw error;
      }
    },
  };
}

function addressCheck(contract: string, address: Address, { startBlock, endBlock }: LogFilter): Check<Probe> {
  return {
    subject: `${contract} ${address}`,
    async run({ rpc, head }) {
      if (await hasCode(rpc, address, head.block)) {
        const before = Math.min(head.block, (startBlock ?? 0) - 1);
        const isOlder = before >= 0 && (await hasCode(rpc, address, before).catch(nullIfFailed));
        return isOlder ? [note(`it is older than its startBlock, ${startBlock}, so its first logs are left out`)] : [];
      }
      // It may have been destroyed since, or be deployed soon.
      const mayBeRight = endBlock !== null || (startBlock ?? 0) > head.block;
      return [(mayBeRight ? note : fail)(`there is no contract at ${address}`)];
    },
  };
}

function startCheck(contract: string, startBlock: number): Check<Probe> {
  return {
    subject: `${contract} startBlock`,
    async run({ head }) {
      const remark = startBlock > head.block + MAX_BLOCKS_TO_START ? fail : note;
      return startBlock > head.block ? [remark(`${startBlock} lies beyond the head, ${head.block}`)] : [];
    },
  };
}

export function eventsChecklists(
  config: EventsConfig,
  filters: readonly Filter[],
  maxLagSeconds: number,
  env: Variables,
): Checklist<Probe>[] {
  const checklist = (urls: string[], checks: Check<Probe>[]) =>
    nodeChecklist({ urls, chainId: config.chainId }, config.id, checks, (rpc, head) => ({ rpc, head }));

  const ofContracts = [...Map.groupBy(config.subscriptions, ({ contract }) => contract)].flatMap(([contract, own]) => {
    const all = own.flatMap((subscription) => subscription.filters);
    const [first] = all as [LogFilter];
    const addresses = uniq(all.flatMap((filter) => (root(filter).addresses as Address[] | null) ?? []));
    return [
      ...(first.startBlock === null ? [] : [startCheck(contract, first.startBlock)]),
      ...addresses.map((address) => addressCheck(contract, address, root(first))),
    ];
  });
  const urls = readUrls(config.rpcUrlsVar, env, "node");
  const ofEndpoints = urls.map((url) =>
    checklist([url], [headCheck(endpointName(url), maxLagSeconds), historyCheck(endpointName(url), filters)]),
  );
  return [...ofEndpoints, checklist(urls, ofContracts)];
}
