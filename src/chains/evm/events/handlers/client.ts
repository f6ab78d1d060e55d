// `context.client`: viem's `readContract` and `multicall`, on answers that come from elsewhere.
import {
  type Abi,
  type Address,
  type BaseError,
  decodeFunctionResult,
  encodeFunctionData,
  getContractError,
  type Hex,
  isAddress,
  RawContractError,
} from "viem";
import type { Client } from "../types.ts";

/** In lower case. */
export interface CallRequest {
  target: Address;
  data: Hex;
  from?: Address;
}

/** What the chain made of a call. A failed request is none of these. */
export interface CallOutcome {
  kind: "returned" | "reverted" | "no-code" | "out-of-gas";
  data: Hex;
}

export interface ContractRead {
  abi: Abi;
  address: Address;
  functionName: string;
  args?: readonly unknown[];
  account?: Address;
}

/** @param together The caller has asked for one multicall. */
export type AnswerCalls = (requests: CallRequest[], together: boolean, reads: ContractRead[]) => Promise<CallOutcome[]>;

function refuseOtherBlock(options: object): void {
  const option = ["blockNumber", "blockTag", "blockHash"].find((name) => Reflect.get(options, name) !== undefined);
  if (option) throw new Error(`Calls run at the event's block, so leave out ${option}`);
}

function encode(read: ContractRead): CallRequest {
  const { abi, address, functionName, args, account } = read;
  refuseOtherBlock(read);
  for (const given of account === undefined ? [address] : [address, account]) {
    if (!isAddress(given, { strict: false }))
      throw new Error(`${functionName} cannot be called: ${given} is no address`);
  }
  const data = encodeFunctionData({ abi, functionName, args });
  return {
    target: address.toLowerCase() as Address,
    data: data.toLowerCase() as Hex,
    from: account?.toLowerCase() as Address | undefined,
  };
}

/** Throws what viem's own `readContract` would. */
function decode({ abi, address, functionName, args }: ContractRead, { kind, data }: CallOutcome): unknown {
  try {
    if (kind === "reverted") throw new RawContractError({ data, message: "execution reverted" });
    if (kind === "out-of-gas") throw new RawContractError({ message: "out of gas" });
    return decodeFunctionResult({ abi, functionName, args, data });
  } catch (error) {
    throw getContractError(error as BaseError, { abi, address, functionName, args });
  }
}

/** @param run Wraps each action, as a handler's `Invocation` does to keep track of it. */
export function contractClient(
  answer: AnswerCalls,
  run: (action: () => Promise<unknown>) => Promise<unknown> = (action) => action(),
): Client {
  const client = {
    readContract(read: ContractRead) {
      const request = encode(read);
      return run(async () => decode(read, (await answer([request], false, [read]))[0] as CallOutcome));
    },

    multicall(options: { contracts: ContractRead[]; allowFailure?: boolean }) {
      const { contracts, allowFailure = true } = options;
      refuseOtherBlock(options);
      const requests = contracts.map(encode);
      return run(async () => {
        const outcomes = await answer(requests, true, contracts);
        return contracts.map((read, index) => {
          try {
            const result = decode(read, outcomes[index] as CallOutcome);
            return allowFailure ? { status: "success", result } : result;
          } catch (error) {
            if (!allowFailure) throw error;
            return { status: "failure", error, result: undefined };
          }
        });
      });
    },
  };
  return client as unknown as Client;
}
