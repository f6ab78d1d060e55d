import type { RpcClient } from "../rpc/client.ts";
import type { Endpoint } from "../rpc/endpoint.ts";
import { Fault } from "../rpc/faults.ts";
import { fetchHeader, type Header } from "./chain.ts";
import type { Clock } from "./multicall.ts";
import type { EvmSource } from "./source.ts";
import type { Timeline } from "./timeline.ts";

/** No chain puts this many blocks into one second, so a number this far off is another chain's, as on Arbitrum. */
const FOREIGN_NUMBER = 1_000;

/** A time this close to the head's may be the head's, from a node that runs old blocks on the present clock. */
const NEAR_HEAD_SECONDS = 600;

/** On some chains a call sees a time that is slightly off. This many matches with a header rule that out. */
const CHECKS_TO_TRUST = 3;

/** Holds the block number and time that a call saw against the block that it was meant to run in. */
export class BlockCheck {
  readonly #rpc: RpcClient;
  readonly #mode: EvmSource["blockCheck"];
  readonly #timeline: Timeline;
  readonly #head: Header;
  #numberIsForeign = false;

  constructor(rpc: RpcClient, mode: EvmSource["blockCheck"], timeline: Timeline, head: Header) {
    this.#rpc = rpc;
    this.#mode = mode;
    this.#timeline = timeline;
    this.#head = head;
  }

  /** Whether a call's own clock can stand in for a header. */
  get sparesHeaders(): boolean {
    return this.#mode === "number-and-time" && !this.#numberIsForeign;
  }

  async header(block: number): Promise<Header> {
    const add = (header: Header) => {
      if (!this.#timeline.add(header)) throw new Fault("flaky", `the time of block ${block} contradicts other blocks'`);
    };
    return this.#timeline.get(block) ?? fetchHeader(this.#rpc, block, add);
  }

  /** Throws a fault unless the call ran in the block. Afterwards the timeline holds the block. */
  async confirm(block: number, seen: Clock, endpoint: Endpoint): Promise<void> {
    const rightNumber = seen.block === block;
    const trusted = this.#mode === "number-and-time" && endpoint.clockChecks >= CHECKS_TO_TRUST;
    const plainlyOld = seen.time < this.#head.time - NEAR_HEAD_SECONDS;
    if (trusted && rightNumber && plainlyOld && this.#timeline.add({ block, time: seen.time })) return;

    const { time } = await this.header(block);
    const rightTime = time === seen.time;
    if (rightNumber) endpoint.clockChecks = rightTime ? Math.min(CHECKS_TO_TRUST, endpoint.clockChecks + 1) : 0;
    const foreignNumber = rightTime && Math.abs(seen.block - block) > FOREIGN_NUMBER;
    this.#numberIsForeign ||= foreignNumber;
    if (this.#mode === "none" || foreignNumber || (rightNumber && (rightTime || this.#mode === "number"))) return;

    throw new Fault(
      "no-state",
      rightNumber
        ? `the call saw a time that is not its block's. If all calls on this chain are slightly off, set blockCheck: "number"`
        : "it answered from another block, so it cannot be trusted with history",
    );
  }
}
