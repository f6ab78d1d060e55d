/** `eth_call`: plain calls, and Multicall3 with its gas rules. */
import { memoize } from "es-toolkit";
import { decodeAbiParameters, parseAbiParameters } from "viem";
import { bare, encodeOutputs, encodeRevert, type Output, word } from "./abi.ts";
import { balanceOf } from "./account.ts";
import { type Chain, MULTICALL3 } from "./chain.ts";
import { ERRORS } from "./faults.ts";
import type { Moment } from "./model.ts";
import { type Answer, hexResult } from "./rpc.ts";

/** What the code of a call can see. */
export interface Environment {
  moment: Moment;
  /** `block.number` and `block.timestamp`, which some chains bend. */
  number: number;
  timestamp: number;
  hasArbSys: boolean;
  gas: number;
  lying: boolean;
  maxSubCalls: number;
}

export type Executor = (to: string, calldata: string, environment: Environment) => Answer;

interface Result {
  success: boolean;
  data: string;
  reason?: string | null;
}

interface Step {
  gas: number;
  allowFailure: boolean;
  run(environment: Environment): Result;
}

const AGGREGATE3 = "82ad56cb";
const AGGREGATE3_INPUT = parseAbiParameters("(address target, bool allowFailure, bytes callData)[]");
const GET_BLOCK_NUMBER = `${MULTICALL3}42cbb15c`;
const GET_CURRENT_BLOCK_TIMESTAMP = `${MULTICALL3}0f28c97d`;
const GET_ETH_BALANCE = `${MULTICALL3}4d2301cc`;
const ARB_BLOCK_NUMBER = `${"64".padStart(40, "0")}a3b1b31d`;

/** What Multicall3 itself spends on each sub-call. */
const GAS_PER_SUB_CALL = 5000;
const MAX_CACHED_PLANS = 500;
const NO_CODE: Result = { success: true, data: "" };
const OUT_OF_GAS: Result = { success: false, data: "" };

const revertData = memoize(encodeRevert);
const cachedWord = memoize((value: number) => word(value));

export function isMulticall(to: string, calldata: string): boolean {
  return to === MULTICALL3 && calldata.startsWith(AGGREGATE3);
}

/** `to` is lower-case hex and `calldata` hex of any case, both without a prefix. */
export function createExecutor(chain: Chain, onSubCalls: (count: number) => void): Executor {
  // An indexer sends the same calldata for block after block, and decoding costs more than running.
  const plans = new Map<string, Step[]>();

  function planOf(calldata: string): Step[] {
    const cached = plans.get(calldata);
    if (cached) return cached;
    const [calls] = decodeAbiParameters(AGGREGATE3_INPUT, `0x${calldata.slice(AGGREGATE3.length)}`);
    const plan = calls.map((call) => compile(chain, bare(call.target), bare(call.callData), call.allowFailure));
    if (plans.size >= MAX_CACHED_PLANS) plans.clear();
    plans.set(calldata, plan);
    return plan;
  }

  return (to, calldata, environment) => {
    if (isMulticall(to, calldata) && chain.hasCode(to, environment.moment.block)) {
      const plan = planOf(calldata);
      if (plan.length > environment.maxSubCalls) return ERRORS.executionTimedOut;
      onSubCalls(plan.length);
      return aggregate3(plan, environment);
    }
    const step = compile(chain, to, calldata.toLowerCase(), false);
    const result = step.run(environment);
    if (result !== NO_CODE && step.gas > environment.gas) return ERRORS.outOfGas;
    return result.success ? hexResult(result.data) : revertError(result.reason ?? null);
  };
}

function compile(chain: Chain, to: string, calldata: string, allowFailure: boolean): Step {
  const { gas, encode = encodeOutputs, at } = chain.resolve(to, calldata);
  const builtIn = (read: (environment: Environment) => Output | number): Step => ({
    gas: 300,
    allowFailure,
    run(environment) {
      const value = read(environment);
      return value === false ? NO_CODE : { success: true, data: word(value) };
    },
  });

  if ((to + calldata).startsWith(GET_ETH_BALANCE)) {
    return builtIn(({ moment, lying }) => {
      const balance = balanceOf(chain, calldata.slice(-40), moment);
      return chain.hasCode(to, moment.block) && (lying ? shave(balance) : balance);
    });
  }
  switch (to + calldata) {
    case GET_BLOCK_NUMBER:
      return builtIn(({ moment, number }) => chain.hasCode(to, moment.block) && number);
    case GET_CURRENT_BLOCK_TIMESTAMP:
      return builtIn(({ moment, timestamp }) => chain.hasCode(to, moment.block) && timestamp);
    case ARB_BLOCK_NUMBER:
      return builtIn(({ moment, hasArbSys }) => hasArbSys && moment.block);
  }

  function run({ moment, lying }: Environment): Result {
    const truth = at(moment);
    switch (truth.status) {
      case "ok":
        return { success: true, data: encode(lying ? truth.outputs.map(shave) : truth.outputs) };
      case "fixed":
        return { success: true, data: truth.data };
      case "reverted":
        return { success: false, data: revertData(truth.reason), reason: truth.reason };
      case "undecodable":
        return { success: true, data: "deadbeef" };
      case "no-code":
        return NO_CODE;
    }
  }
  return { gas, allowFailure, run };
}

/** What a node that lies makes of a number. */
export function shave(output: Output): Output {
  return typeof output === "bigint" ? output - output / 200n : output;
}

function aggregate3(plan: Step[], environment: Environment): Answer {
  const results: Result[] = [];
  let gasLeft = environment.gas;
  for (const step of plan) {
    // A callee gets 63/64 of what is left (EIP-150). If that starves it, the caller lives on
    // the last 64th: enough for a few cheap calls, or too little, and then everything fails.
    const offered = gasLeft - Math.floor(gasLeft / 64);
    const unhindered = step.run(environment);
    const needed = unhindered === NO_CODE ? 0 : step.gas;
    const result = needed > offered ? OUT_OF_GAS : unhindered;
    gasLeft -= Math.min(needed, offered) + GAS_PER_SUB_CALL;
    if (gasLeft < 0) return ERRORS.outOfGas;
    if (!result.success && !step.allowFailure) return revertError("Multicall3: call failed");
    results.push(result);
  }
  return hexResult(encodeResults(results));
}

const successHead = memoize((bytes: number) => tupleHead(true, bytes));

/** The ABI encoding of `(bool success, bytes data)[]`. */
function encodeResults(results: Result[]): string {
  const head = [cachedWord(32), cachedWord(results.length)];
  const tail: string[] = [];
  let offset = results.length * 32;
  for (const { success, data } of results) {
    head.push(cachedWord(offset));
    const padded = data.padEnd(Math.ceil(data.length / 64) * 64, "0");
    tail.push(success ? successHead(data.length / 2) : tupleHead(false, data.length / 2), padded);
    offset += 96 + padded.length / 2;
  }
  return head.join("") + tail.join("");
}

function tupleHead(success: boolean, bytes: number): string {
  return [word(success), word(64), word(bytes)].join("");
}

function revertError(reason: string | null): Answer {
  if (reason === null) return ERRORS.reverted;
  return { code: 3, message: `execution reverted: ${reason}`, data: `0x${revertData(reason)}` };
}
