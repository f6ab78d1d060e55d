/** Controls a running simulator. Uses only `fetch`, so it works in workerd as in Node. */
import type { Source } from "../runtime/source.ts";
import type { NodeOptions, NodeStats } from "./evm/options.ts";
import type { ChainSpec } from "./evm/spec.ts";
import type { Patch } from "./kind.ts";

export interface NodeHandle<Options, Stats> {
  /** Ends in a secret, as a provider's URL does. */
  url: string;
  /** Changes the options named; null clears one. */
  set(patch: Patch<Options>): Promise<void>;
  stats(): Promise<Stats>;
  resetStats(): Promise<void>;
  /** Runs one of the node's own actions, such as giving its books. */
  act<Reply>(action: string, input?: unknown): Promise<Reply>;
}

export type EvmNode = NodeHandle<NodeOptions, NodeStats>;

/**
 * Mounts nodes for the sources that it knows, and gives the variables that point a Worker at them.
 * What must outlast a restart goes in `directory`.
 */
export type Demo = (
  networks: SimulatorClient,
  sources: readonly Source[],
  directory: string,
) => Promise<Record<string, string>>;

export interface SimulatorClient {
  /** `kind` names a folder of `src/sim`. */
  mount<Options, Stats>(kind: string, spec: unknown, options?: Options): Promise<NodeHandle<Options, Stats>>;
  evmNode(spec: ChainSpec, options?: NodeOptions): Promise<EvmNode>;
}

export function simulator(url: string): SimulatorClient {
  async function send<Reply>(method: string, path: string, body?: unknown): Promise<Reply> {
    const response = await fetch(url + path, {
      method,
      body: body === undefined ? null : JSON.stringify(body, bigintsAsStrings),
    });
    if (!response.ok) throw new Error(`Simulator refused ${method} ${path}: ${await response.text()}`);
    return (await response.json()) as Reply;
  }

  async function mount<Options, Stats>(
    kind: string,
    spec: unknown,
    options?: Options,
  ): Promise<NodeHandle<Options, Stats>> {
    const { key } = await send<{ key: string }>("POST", "/nodes", { kind, spec, options });
    return {
      url: `${url}/v2/${key}`,
      set: (patch) => send("PATCH", `/nodes/${key}/options`, patch),
      stats: () => send("GET", `/nodes/${key}/stats`),
      resetStats: () => send("DELETE", `/nodes/${key}/stats`),
      act: (action, input) => send("POST", `/nodes/${key}/${action}`, input ?? null),
    };
  }

  return { mount, evmNode: (spec, options) => mount("evm", spec, options) };
}

function bigintsAsStrings(_key: string, value: unknown): unknown {
  return typeof value === "bigint" ? value.toString() : value;
}
