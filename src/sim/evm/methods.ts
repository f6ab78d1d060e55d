/** The `eth_` methods, as a node with the given options answers them. */
import { textReply } from "../kind.ts";
import { derive, randomHex } from "../random.ts";
import { bare, word } from "./abi.ts";
import { type AccountReader, balanceOf, nonceOf, slotReader } from "./account.ts";
import type { Chain } from "./chain.ts";
import { createExecutor, type Environment, isMulticall, shave } from "./executor.ts";
import { ERRORS, missingStateError } from "./faults.ts";
import { BRANCHES, headerWriter, parseHash } from "./header.ts";
import { bloom } from "./logs/bloom.ts";
import type { Ledger, MinedTransaction } from "./logs/ledger.ts";
import { findLogs, hasReceipts, type LogQuery, transactionFields, writeReceipt } from "./logs/methods.ts";
import type { Moment } from "./model.ts";
import { networkOf } from "./networks.ts";
import type { FlakyKind, NodeOptions, PrunedStyle } from "./options.ts";
import { type Answer, hexResult, quantity, RequestFailure, type RpcCall, type RpcError } from "./rpc.ts";
import { type ChainSpec, covers } from "./spec.ts";

/** The node as one request finds it. */
export interface View {
  options: NodeOptions;
  head: number;
  /** Whether a passing fault strikes this time. */
  strikes(kind: FlakyKind): boolean;
}

/** How a state read answers, and how it answers when missing state is passed off as an answer. */
interface StateReader {
  read(block: number, branch: number): Answer;
  blank: Answer;
  reverted?: Answer;
}

const EMPTY = hexResult("");
const NULL_ROUND = { code: 12, message: "requested epoch was a null round" };
const UNHEARD_OF = { code: -32077, message: "the shard has left the building" };
const UNKNOWN_BLOCK = { code: -32000, message: "unknown block" };
const HASH_LENGTH = 66;
const GAS_CAP = 50_000_000;
/** Far enough that the timestamp differs even on the fastest chain. */
const WRONG_BLOCK_DISTANCE = 7;
/** The one piece of creation code that this node can run. It returns the block's number and time. */
const CLOCK_CODE = "0x436000524260205260406000f3";
const BEACON_GENESIS = 1_606_824_023;

export function createMethods(
  spec: ChainSpec,
  chain: Chain,
  ledger: Ledger | undefined,
  onSubCalls: (count: number) => void,
): (call: RpcCall, view: View) => Answer {
  const execute = createExecutor(chain, onSubCalls);
  const writeHeader = headerWriter(spec, ledger?.seedAt.bind(ledger));
  const { finalityDepth } = networkOf(spec.chainId);

  const isAbandoned = (tag: unknown): boolean =>
    ledger !== undefined && isByHash(tag) && ledger.hashOf(parseHash(tag.blockHash).block) !== tag.blockHash;

  function blockOf(tag: unknown, { head, options: { finality, callsByHash } }: View): number | RpcError {
    if (isAbandoned(tag)) return ERRORS.headerNotFound;
    if (isByHash(tag) && parseHash(tag.blockHash).branch === BRANCHES.unknown) return ERRORS.headerNotFound;
    if (isByHash(tag) && callsByHash === "refused") return ERRORS.invalidParams;
    if (isByHash(tag)) return callsByHash === "ignored" ? head : parseHash(tag.blockHash).block;
    if (tag === undefined || tag === "latest" || tag === "pending") return head;
    if (tag === "earliest") return 0;
    if (tag === "finalized" || tag === "safe") {
      if (typeof finality === "string") return ERRORS[finality];
      const depth = tag === "safe" ? Math.ceil(finalityDepth / 2) : finalityDepth;
      return chain.blockUpTo(Math.max(0, Math.min(head - depth, finality?.stalledAt ?? Infinity)));
    }
    return typeof tag === "string" && /^0x(0|[1-9a-f][0-9a-f]*)$/i.test(tag) ? Number(tag) : ERRORS.invalidParams;
  }

  function momentOn(block: number, branch: number, { options }: View): Moment {
    const shiftSeconds = branch === BRANCHES.stray ? (options.stray?.shiftSeconds ?? 0) : 0;
    return { block, ms: chain.millisOf(block) + shiftSeconds * 1000 };
  }

  function header(tag: unknown, wholeTransactions: boolean, view: View): Answer {
    if (isAbandoned(tag)) return "null";
    const block = blockOf(tag, view);
    if (typeof block !== "number") return block;
    if (block > view.head || view.strikes("nullHeader")) return "null";
    if (prunedStyle(block, view) === "history-unavailable") return ERRORS.historyUnavailable;
    if (!chain.hasBlock(block)) return NULL_ROUND;
    const { omitMilliTimestamp, millisecondTimestamps } = view.options;
    const [branch, parent] = [branchServed(tag, block, view), chain.blockUpTo(block - 1)];
    return writeHeader(momentOn(perhapsWrong(block, view), branch, view), {
      branch,
      parent: { block: parent, branch: view.options.unlinkedHashes ? BRANCHES.unknown : canonicalBranch(parent, view) },
      omitMilliTimestamp,
      millisecondTimestamps,
      wholeTransactions,
      contents: ledger && contents(ledger, block, wholeTransactions, view),
    });
  }

  function contents(mined: Ledger, block: number, whole: boolean, { options }: View) {
    return {
      logsBloom: bloom(
        mined.transactionsIn(block - (options.bloomLagBlocks ?? 0)).flatMap(({ logs }) => logs),
        options.blooms,
      ),
      transactions: mined.transactionsIn(block).map((one) => (whole ? transactionFields(one, spec.chainId) : one.hash)),
    };
  }

  function logs(query: LogQuery, view: View): Answer {
    const { blockHash, fromBlock, toBlock } = query;
    const { head, options } = view;
    const named = blockHash === undefined ? undefined : parseHash(blockHash).block;
    if (named !== undefined && (named > head || isAbandoned(query))) return UNKNOWN_BLOCK;
    const [from, to] = [named ?? blockOf(fromBlock, view), named ?? blockOf(toBlock, view)];
    if (typeof from !== "number") return from;
    if (typeof to !== "number") return to;
    if (prunedStyle(from, view) === "history-unavailable") return ERRORS.historyUnavailable;
    return !ledger || view.strikes("emptyLogs") ? "[]" : findLogs(ledger, query, { from, to, head }, options);
  }

  function blockReceipts(given: unknown, view: View): Answer {
    const tag = typeof given === "string" && given.length === HASH_LENGTH ? { blockHash: given } : given;
    if (isAbandoned(tag)) return "null";
    const block = isByHash(tag) ? parseHash(tag.blockHash).block : blockOf(tag, view);
    if (typeof block !== "number") return block;
    if (prunedStyle(block, view) === "history-unavailable") return ERRORS.historyUnavailable;
    if (block > view.head || !hasReceipts(block, view.options)) return "null";
    return `[${(ledger?.transactionsIn(block) ?? []).map((one) => writeReceipt(one, view.options)).join(",")}]`;
  }

  function transaction(hash: unknown, view: View, write: (found: MinedTransaction) => string): Answer {
    const { block } = parseHash(String(hash));
    const found = ledger?.transactionsIn(block).find((one) => one.hash === hash);
    return found && block <= view.head && hasReceipts(block, view.options) ? write(found) : "null";
  }

  function state(tag: unknown, view: View, { read, blank, reverted = blank }: StateReader): Answer {
    const { options, head } = view;
    const block = options.answersFromLatest ? head : blockOf(tag, view);
    if (typeof block !== "number") return block;
    if (block > head || view.strikes("headerNotFound")) return ERRORS.headerNotFound;
    if (!chain.hasBlock(block)) return NULL_ROUND;
    if (block > head - (options.stateLagBlocks ?? 0)) return blank;

    const broken = options.brokenBlocks?.find((range) => covers(range, block))?.style;
    if (broken === "hang") throw new RequestFailure("hang");
    if (broken === "http-500") throw new RequestFailure(textReply(500, "Internal Server Error"));
    const scattered = block % (options.prunedEvery ?? Infinity) === 0 && block > 0;
    if (broken || scattered || view.strikes("missingTrieNode")) return missingStateError("missing-trie-node", block);

    const pruned = prunedStyle(block, view);
    if (pruned === "empty-result") return blank;
    if (pruned === "execution-reverted") return reverted;
    if (pruned === "unheard-of") return UNHEARD_OF;
    return pruned ? missingStateError(pruned, block) : read(block, branchServed(tag, block, view));
  }

  function environment(block: number, branch: number, gas: number, view: View): Environment {
    const { options, head } = view;
    const { lying = false, timestampSkewSeconds = 0 } = options;
    const moment = momentOn(block, branch, view);
    const time = options.millisecondTimestamps ? moment.ms : Math.floor(moment.ms / 1000);
    return {
      moment,
      number: options.l1BlockNumbers ? Math.max(0, Math.floor((time - BEACON_GENESIS) / 12)) : block,
      timestamp: (options.latestTimestampInCalls ? chain.timeOf(head) : time) + timestampSkewSeconds,
      hasArbSys: options.l1BlockNumbers ?? false,
      gas: Math.min(gas, options.gasCap ?? GAS_CAP),
      lying: branch !== BRANCHES.first || (typeof lying === "boolean" ? lying : covers(lying, block)),
      maxSubCalls: options.timeoutAfterSubCalls ?? Infinity,
    };
  }

  function clock(block: number, branch: number, view: View): Answer {
    const { number, timestamp } = environment(block, branch, GAS_CAP, view);
    return hexResult(word(number) + word(timestamp));
  }

  function call(transaction: unknown, tag: unknown, view: View): Answer {
    const { to, input, data = input ?? "0x", gas } = (transaction ?? {}) as Record<string, string | undefined>;
    if (to === undefined && data === CLOCK_CODE && !view.options.noCreationCalls)
      return state(tag, view, { blank: EMPTY, read: (block, branch) => clock(block, branch, view) });
    if (!isAddress(to)) return ERRORS.invalidParams;
    const [target, calldata] = [bare(to), data.slice(2)];
    return state(tag, view, {
      blank: EMPTY,
      reverted: ERRORS.reverted,
      read(asked, branch) {
        if (view.strikes("emptyResult")) return EMPTY;
        const relayed = isMulticall(target, calldata);
        const seen = environment(relayed ? perhapsWrong(asked, view) : asked, branch, Number(gas ?? Infinity), view);
        const { multicallLies, revertsAsResults, resultLimit } = view.options;
        const answer = execute(target, calldata, relayed && multicallLies ? { ...seen, lying: true } : seen);
        if (typeof answer !== "string") return revertsAsResults && answer.data ? `"${answer.data}"` : answer;
        const bytes = (answer.length - EMPTY.toString().length) / 2;
        if (!resultLimit || bytes <= resultLimit.bytes) return answer;
        if (resultLimit.style === "http-502") throw new RequestFailure(textReply(502, "Bad Gateway"));
        if (resultLimit.style === "reverted") return ERRORS.reverted;
        if (resultLimit.style === "null") return "null";
        const message = `call returned result on length ${bytes} exceeding limit ${resultLimit.bytes}`;
        return resultLimit.style === "erigon" ? { code: -32000, message } : UNHEARD_OF;
      },
    });
  }

  function code(address: unknown, tag: unknown, view: View): Answer {
    if (!isAddress(address)) return ERRORS.invalidParams;
    const bytecode = hexResult(`6080604052${randomHex(derive(0, bare(address)), 512)}`);
    return state(tag, view, {
      blank: EMPTY,
      read: (block) => (chain.hasCode(bare(address), block) && !view.strikes("emptyCode") ? bytecode : EMPTY),
    });
  }

  /** A balance, a nonce or a slot. */
  function account(address: unknown, tag: unknown, view: View, read: AccountReader, write = quantity): Answer {
    if (!isAddress(address)) return ERRORS.invalidParams;
    return state(tag, view, {
      blank: write(0n),
      read(block, branch) {
        const { moment, lying } = environment(block, branch, GAS_CAP, view);
        const value = read(chain, bare(address), moment);
        return write(lying ? BigInt(shave(value)) : value);
      },
    });
  }

  return ({ method, params: [first, second, third] = [] }, view) => {
    switch (view.options.missingMethods?.includes(method) ? undefined : method) {
      case "eth_chainId":
        return quantity(view.options.chainId ?? spec.chainId);
      case "eth_blockNumber":
        return quantity(view.head);
      case "eth_getBlockByNumber":
        return header(first, second === true, view);
      case "eth_getBlockByHash":
        return header({ blockHash: first }, second === true, {
          ...view,
          options: { ...view.options, callsByHash: undefined },
        });
      case "eth_getLogs":
        return logs(first as LogQuery, view);
      case "eth_getBlockReceipts":
        return blockReceipts(first, view);
      case "eth_getTransactionReceipt":
        return transaction(first, view, (found) => writeReceipt(found, view.options));
      case "eth_getTransactionByHash":
        return transaction(first, view, (found) => JSON.stringify(transactionFields(found, spec.chainId)));
      case "eth_call":
        return call(first, second, view);
      case "eth_getCode":
        return code(first, second, view);
      case "eth_getBalance":
        return account(first, second, view, balanceOf);
      case "eth_getTransactionCount":
        return account(first, second, view, nonceOf);
      case "eth_getStorageAt":
        return account(first, third, view, slotReader(BigInt(String(second))), (value) => hexResult(word(value)));
      default:
        return { code: -32601, message: `the method ${method} does not exist/is not available` };
    }
  };
}

function prunedStyle(block: number, { head, options: { prunedBelow } }: View): PrunedStyle | "unheard-of" | undefined {
  if (!prunedBelow) return undefined;
  const oldest = prunedBelow.block < 0 ? head + prunedBelow.block : prunedBelow.block;
  return block < oldest ? prunedBelow.style : undefined;
}

function isByHash(tag: unknown): tag is { blockHash: string } {
  return typeof tag === "object" && tag !== null && "blockHash" in tag;
}

function canonicalBranch(block: number, { options }: View): number {
  return block >= (options.reorgedFrom ?? Infinity) ? BRANCHES.reorged : BRANCHES.first;
}

function branchServed(tag: unknown, block: number, view: View): number {
  if (isByHash(tag)) return parseHash(tag.blockHash).branch;
  return block === view.options.stray?.block ? BRANCHES.stray : canonicalBranch(block, view);
}

function perhapsWrong(block: number, view: View): number {
  return view.strikes("wrongBlock") ? Math.max(0, block - WRONG_BLOCK_DISTANCE) : block;
}

function isAddress(value: unknown): value is string {
  return typeof value === "string" && /^0x[0-9a-f]{40}$/i.test(value);
}
