import { type Env, Runtime, type RuntimeConfig } from "../runtime/runtime.ts";
import type { Source } from "../runtime/source.ts";
import type { Store } from "../store/store.ts";

/** What a call to an object is charged as. The Free plan allows 100,000 calls and 5 million rows read a day. */
export const ROWS_PER_OBJECT_CALL = 50;

/** Who pays for what a reader without a token takes of the quotas that indexing needs. */
export interface Payer {
  charge(rows: number): void;
  /** Thrown at any use of the database or an object. What needs neither, such as the published files, still answers. */
  refusal?: unknown;
}

/** The runtime of one request, or of one round of a WebSocket hub. */
export class RequestRuntime extends Runtime {
  usedStore = false;
  readonly payer: Payer | undefined;

  constructor(config: RuntimeConfig, env: Env, payer?: Payer) {
    super(config, env, payer && { onUsage: ({ rowsRead }) => payer.charge(rowsRead) });
    this.payer = payer;
  }

  override get store(): Store {
    this.#spend(0);
    this.usedStore = true;
    return super.store;
  }

  override get coordinator(): Runtime["coordinator"] {
    this.#spend(ROWS_PER_OBJECT_CALL);
    return super.coordinator;
  }

  override objectOf(source: Source): ReturnType<Runtime["objectOf"]> {
    this.#spend(ROWS_PER_OBJECT_CALL);
    return super.objectOf(source);
  }

  override hub(audience: string): ReturnType<Runtime["hub"]> {
    if (audience === "anonymous") this.#spend(ROWS_PER_OBJECT_CALL);
    return super.hub(audience);
  }

  #spend(rows: number): void {
    if (this.payer?.refusal) throw this.payer.refusal;
    this.payer?.charge(rows);
  }
}
