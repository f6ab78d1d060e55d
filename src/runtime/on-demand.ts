import type { Variables } from "../core/settings.ts";

export const ON_DEMAND_KEY = "onDemand";

export const isOnDemand = (env: Variables): boolean => env.ON_DEMAND !== undefined;

/**
 * The command line starts a Worker for a single command with `ON_DEMAND` set to something random. The state folder may
 * hold the alarms of an earlier Worker, so an object works only once it has been asked to under the present value.
 */
export class OnDemand {
  readonly isOn: boolean;
  readonly #token: unknown;
  readonly #storage: SyncKvStorage;

  constructor(env: Variables, storage: SyncKvStorage) {
    this.isOn = isOnDemand(env);
    this.#token = env.ON_DEMAND;
    this.#storage = storage;
  }

  /** Whether all the work that the object has stored is an earlier Worker's. */
  get isLeftOver(): boolean {
    return this.isOn && this.#storage.get(ON_DEMAND_KEY) !== this.#token;
  }

  noteRequest(): void {
    if (this.isLeftOver) this.#storage.put(ON_DEMAND_KEY, this.#token);
  }
}
