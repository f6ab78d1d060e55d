import { type Env, Runtime } from "../../runtime/runtime.ts";
import type { Source } from "../../runtime/source.ts";
import type { Store } from "../../store/store.ts";
import type { Allowance } from "./allowance.ts";

/** The Free plan has one call to an object for every 50 rows, and indexing needs both. */
export const ROWS_PER_OBJECT_CALL = 50;

/** The runtime of a reader without a token: whatever it takes of the quotas that indexing needs is charged. */
export class MeteredRuntime extends Runtime {
  /** Thrown at any use of D1 or an object. What needs neither, such as the published files, still answers. */
  refusal: unknown;
  /** Whether it has been. */
  refused = false;
  readonly #allowance: Allowance;

  constructor(sources: readonly Source[], env: Env, allowance: Allowance) {
    super(sources, env, { onUsage: ({ rowsRead }) => allowance.charge(rowsRead) });
    this.#allowance = allowance;
  }

  override get store(): Store {
    this.spend(0);
    return super.store;
  }

  override get coordinator(): Runtime["coordinator"] {
    this.spend(ROWS_PER_OBJECT_CALL);
    return super.coordinator;
  }

  override objectOf(source: Source): ReturnType<Runtime["objectOf"]> {
    this.spend(ROWS_PER_OBJECT_CALL);
    return super.objectOf(source);
  }

  spend(rows: number): void {
    this.refused = this.refusal !== undefined;
    if (this.refused) throw this.refusal;
    this.#allowance.charge(rows);
  }
}
