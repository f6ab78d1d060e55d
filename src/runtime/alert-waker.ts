import type { AlertsApi } from "./objects.ts";
import type { Runtime } from "./runtime.ts";

/** The object that watches the alerts is a second one of the coordinator's class. */
export const alertsObject = <Api = AlertsApi>({ env, placement }: Runtime): Api =>
  env.COORDINATOR.getByName("alerts", placement) as Api;

/** Tells the alerts of a source's commits. Most of a stream's complete no point, and cost no call. */
export class AlertWaker {
  readonly #runtime: Runtime;
  readonly #watched: ReadonlySet<string>;
  #wantsEveryCommit = true;

  /** @param watched The ids of the sources that alerts depend on. */
  constructor(runtime: Runtime, watched: ReadonlySet<string>) {
    this.#runtime = runtime;
    this.#watched = watched;
  }

  async committed(source: string, mayMatter: boolean): Promise<void> {
    if (!this.#watched.has(source) || !(mayMatter || this.#wantsEveryCommit)) return;
    this.#wantsEveryCommit = await alertsObject(this.#runtime).wakeAlerts();
  }
}
